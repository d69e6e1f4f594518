"""`recap fetch` on a params file, against the local server."""

from collections import Counter
from types import SimpleNamespace

import pipeline
from making import read_csv
from serving import BODY, CASES, SLIDES

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.fetch import batch, tcga


def test_a_trial_and_then_the_whole_cohort(server, here, capsys):
    assert main(["run", "params/tcga_rcc.yaml"]) == 1
    assert "`recap fetch params/tcga_rcc.yaml`" in capsys.readouterr().err
    server.faults["id1"] = ["drop"]
    assert main(["fetch", "params/tcga_rcc.yaml", "--limit", "3"]) == 0
    printed = capsys.readouterr().out
    assert "3 slides, 768kB" in printed
    assert "Downloading: 768k/768k, 3 of 3 files in" in printed and "\r" not in printed
    assert [query["from"] for query in server.queries] == [0, 5, 10] and "sort" in server.queries[0]
    assert {"field": "experimental_strategy", "value": ["Diagnostic Slide"]} in [
        condition["content"] for condition in server.queries[0]["filters"]["content"]
    ]
    table = read_csv(here / "data/tcga/rcc_slides.csv")
    assert table["label"].tolist() == ["CCRCC", "PRCC", "CRCC"]
    assert list(table.iloc[1])[1:] == [CASES[1], "PRCC", 51, "female", "South", "10", 1]

    assert main(["fetch", "params/tcga_rcc.yaml"]) == 0
    assert sorted(file.name for file in (here / "data/tcga/rcc").iterdir()) == [
        f"{slide}.svs" for slide in SLIDES
    ]
    assert all(
        (here / f"data/tcga/rcc/{slide}.svs").read_bytes() == BODY + bytes([i])
        for i, slide in enumerate(SLIDES)
    )
    assert (
        Counter(name for name, _ in server.asked).most_common(2)[1][1] == 1
    )  # only the dropped one twice
    assert pipeline.patients(rl.open_study("params/tcga_rcc.yaml")).reports == dict.fromkeys(
        CASES, "Nests of cells."
    )
    asked = len(server.asked), len(server.queries)
    assert (
        main(["fetch", "params/tcga_rcc.yaml"]) == 0
        and (len(server.asked), len(server.queries)) == asked
    )


def test_hipts_features_and_splits_come_with_their_licence(server, here, capsys):
    del server.files[f"{SLIDES[3]}.pt"]
    file = here / "params/tcga_rcc_hipt_splits.yaml"
    file.write_text(file.read_text().replace("workers: 2", "workers: 1"))  # each would load torch
    assert main(["fetch", "params/tcga_rcc_hipt_splits.yaml"]) == 1
    printed = capsys.readouterr()
    assert (
        "non-commercial academic" in printed.out and "1 of 12 files did not arrive" in printed.err
    )
    study = rl.open_study("params/tcga_rcc_hipt_splits.yaml")
    assert pipeline.features(study).table["status"].value_counts().to_dict() == {
        "ok": 11,
        "failed": 1,
    }
    assert (
        pipeline.drawn_folds(study).table.query("role == 'test'")["case_id"].tolist() == CASES[:10]
    )
    assert not server.queries


def test_a_manifest_replaces_the_api_and_an_edited_table_is_kept(server, here, capsys):
    rows = [
        f"{hit['id']}\t{hit['file_name']}\t{hit['md5sum']}\t{hit['file_size']}\treleased"
        for hit in server.hits[1:]
    ]
    (here / "m.txt").write_text("\n".join(["id\tfilename\tmd5\tsize\tstate", *rows]))
    assert (
        main(["fetch", "params/tcga_rcc.yaml", "--limit", "2", "--dry-run", "--manifest", "m.txt"])
        == 0
    )
    assert not (here / "data/tcga/rcc").exists()
    (table := here / "data/tcga/rcc_slides.csv").write_text(
        edited := table.read_text().replace("PRCC", "mine")
    )
    assert main(["fetch", "params/tcga_rcc.yaml", "--manifest", "m.txt"]) == 0
    assert table.read_text() == edited and not server.queries
    assert [file.stem for file in (here / "data/tcga/rcc").iterdir()] == [SLIDES[1]]
    assert "1 slides of the table are not in the manifest" in capsys.readouterr().out


def test_what_cannot_fit_is_refused_first(server, here, capsys, monkeypatch):
    monkeypatch.setattr(batch.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert main(["fetch", "params/tcga_rcc.yaml"]) == 1
    assert "does not fit" in capsys.readouterr().err and not (here / "data/tcga/rcc").exists()


def test_the_clinical_table_is_fetched_and_can_select(server, here):
    file = "params/tcga_rcc_hipt.yaml"
    clinical = "data/clinical/TCGA-CDR-SupplementalTableS1.xlsx"
    keys = f"  clinical: {clinical}\n  select: {{OS.time: 10}}\n  table:"
    (here / file).write_text((here / file).read_text().replace("  table:", keys))
    assert main(["fetch", file]) == 0
    assert (here / clinical).read_bytes() == server.files[tcga.CDR]
    assert [path.stem for path in here.glob("data/tcga/rcc_features/*")] == [SLIDES[1]]


def test_the_archive_is_fetched_though_the_source_lacks_a_slide(server, here, capsys):
    for split, slide, case in zip(("train", "val", "test"), SLIDES, CASES, strict=False):
        listed = f"slide_id,case_id,OncoTreeCode\n{slide},{case},CCRCC\n"
        server.files[f"tcga-ot_{split}.csv"] = listed.encode()
    del server.files[f"{SLIDES[1]}.pt"]
    assert main(["fetch", "params/tcga_archive.yaml"]) == 0
    printed = capsys.readouterr().out
    assert "CC BY-NC-ND" in printed and "lacks 1 of" in printed
    study = rl.open_study("params/tcga_archive.yaml")
    assert study.slides["ot_split"].tolist() == ["train", "val", "test"]
    assert study.slides["hospital"].all() and len(pipeline.patients(study).reports) == 3
    assert [*pipeline.features(study).usable.index] == [SLIDES[0], SLIDES[2]]
