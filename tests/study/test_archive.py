"""A space that an invented archive's reports teach."""

import h5py
import nbformat
import numpy as np
import pandas as pd
import pipeline
import pytest
import yaml
from commands import RECAP, run

import recap_lib as rl
from recap_lib.steps.analysis.widgets import search_results
from recap_lib.steps.data.slides import pixels

KINDS = {
    "a": "Kidney, nephrectomy: Papillary renal cell carcinoma. There is necrosis.",
    "b": "Kidney, nephrectomy: Chromophobe renal cell carcinoma. No keratin is seen.",
    "c": "Lung, lobectomy: Squamous cell carcinoma.",
}


def write(folder, count=150, *, told=True, seed=0, noise=0):
    """The first quarter of a slide's patches show its kind. Its hospital shows far more."""
    random, rows = np.random.default_rng(seed), []
    stains = np.random.default_rng(99).normal(0, 2, (5, 4))
    (folder / "f").mkdir(parents=True)
    for i in range(count):
        kind, case = i % 3, f"s{seed}p{i // 2 if i in (0, 1) else i}"
        kind = 0 if i < 2 else kind
        patches = random.normal(0, 1, (16, 8))
        patches[:, 4:] += stains[i % 5] + random.normal(0, 2, 4)
        patches[:4, kind] += 5
        patches = np.hstack([patches, random.normal(0, 1, (16, noise))])
        with h5py.File(folder / f"f/slide{seed}_{i}.h5", "w") as file:
            file["features"], file["coords"] = patches, 256 * np.indices((4, 4)).reshape(2, -1).T
        said = [*KINDS.values()][kind if told else random.integers(3)]
        text = f"DIAGNOSIS: {said} Quill{'x' * i} cells." * (i % 10 != 9)
        rows.append((f"slide{seed}_{i}", case, f"H{i % 5 if i > 1 else 0}", [*KINDS][kind], text))
    table = pd.DataFrame(rows, columns=["slide_id", "case_id", "hospital", "kind", "text"])
    table.drop(columns="text").to_csv(folder / "t.csv", index=False)
    table.drop_duplicates("case_id")[["case_id", "text"]].to_csv(folder / "r.csv", index=False)
    paths = {"table": "t.csv", "features": "f", "reports": "r.csv"}
    return {"name": "n"} | {key: str(folder / name) for key, name in paths.items()}


def opened(cohort, **settings):
    return rl.open_study(cohort, {"output": f"{cohort['features']}_runs"} | settings)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return rl.fit_archive(opened(write(tmp_path_factory.mktemp("archive"))))


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return opened(write(tmp_path_factory.mktemp("other"), 30, seed=1) | {"reports": None})


def kinds(study, slide_ids):
    return study.slides.set_index("slide_id")["kind"][slide_ids].tolist()


def test_reports_teach_what_the_raw_features_and_shuffled_reports_do_not(archive):
    scores = archive.scores.set_index("space")
    assert {*scores["held_out"]} == {"hospitals"}
    assert scores.at["taught by reports", "value"] > 0.9
    assert (scores["low"].filter(like="minus") > 0).sum() == 2
    assert {"papillary", "kidney", "necrosis"} <= {*archive.words}
    assert "keratin" not in archive.words  # it is only denied


def test_a_slide_finds_its_kind_and_never_its_own_patient_or_hospital(archive):
    study, file = archive.study, f"{archive.study.cohort.features}/slide0_0.h5"
    for query in ("slide0_0", file, study.bag("s0p0", "linear")):
        found = archive.search(query, k=1000)
        assert len(found) == 148 and "s0p0" not in {*found["case_id"]}
        assert kinds(study, found["slide_id"][:10]) == ["a"] * 10
        assert found["score"].is_monotonic_decreasing
    found = archive.search("slide0_0", 1000, exclude="hospital")
    assert {*found["hospital"]} == {"H1", "H2", "H3", "H4"}
    assert "papillary renal cell carcinoma" in {*found["diagnosis"][:5]}


def test_words_find_slides_also_without_a_report_and_say_where(archive):
    found = archive.search("Pulmonary squamous carcinoma", k=45)
    assert {*kinds(archive.study, found["slide_id"])} == {"c"} and "" in {*found["diagnosis"]}
    drawn = archive.heatmap("slide0_2", "squamous")
    assert {*np.argsort(-drawn.scores)[:4]} == {0, 1, 2, 3}
    assert "squamous" in drawn.plot().axes[0].get_title()
    markup = search_results(found.assign(diagnosis="<b>"), archive.study[pixels])
    assert "&lt;b&gt;" in markup and found["slide_id"][0] in markup


def test_words_that_were_never_taught_get_an_answer(archive, capsys):
    with pytest.raises(rl.RecapError, match=r"never taught.*Did you mean 'chromophobe'"):
        archive.search("chromofobic")
    with pytest.raises(rl.RecapError, match="denies"):
        archive.search("carcinoma without necrosis")
    archive.search("papillary angiosarcoma")
    assert "never taught angiosarcoma" in capsys.readouterr().out
    for wrong in ({"exclude": "hospital"}, {"exclude": "site"}, {"k": 0}):
        with pytest.raises(rl.RecapError):
            archive.search("papillary", **wrong)


def test_a_saved_archive_holds_no_patient_and_classifies_another_study(
    archive, other, here, capsys
):
    loaded = rl.load_archive(archive.save("saved"))
    stored = b"".join(file.read_bytes() for file in (here / "saved").iterdir()).lower()
    assert not [word for word in (b"s0p", b"slide0", b"quill", b"/tmp") if word in stored]
    pd.testing.assert_frame_equal(loaded.embed(other), archive.embed(other))
    classes = {
        "a": "papillary RCC",
        "b": ["chromophobe", "ChRCC"],
        "c": "lung cancer",
        "d": "glioma",
    }
    scores = loaded.classify(other, classes)
    assert scores.idxmax(axis=1).tolist() == kinds(other, scores.index)
    assert (scores["d"] == -1).all() and "words of d" in capsys.readouterr().out
    with pytest.raises(rl.RecapError, match="with_slides"):
        loaded.search("lung")
    assert kinds(other, loaded.with_slides(other).search("lung", 5)["slide_id"]) == ["c"] * 5
    with pytest.raises(rl.RecapError, match="3 wide"):
        archive.search(rl.Bag.of(np.ones((2, 3))))


@pytest.mark.parametrize(
    ("count", "told", "cause"), [(30, True, "only 26"), (150, False, "shuffled")]
)
def test_an_archive_that_teaches_nothing_says_so_and_gives_the_raw_features(
    here, count, told, cause
):
    archive = rl.fit_archive(study := opened(write(here, count, told=told)))
    means = pipeline.features(study).means()
    centred = means - means.mean()
    expected = centred.div(np.linalg.norm(centred, axis=1), axis=0)
    np.testing.assert_allclose(archive.embed(study), expected, atol=1e-4)
    with pytest.raises(rl.RecapError, match=f"taught nothing.*{cause}"):
        archive.search("papillary")
    assert len(archive.search("slide0_5", 3)) == 3


def test_as_a_model_it_makes_few_labels_go_further_and_no_test_patient_teaches(here):
    cohort = write(here, noise=24)
    table = pd.read_csv(cohort["table"])
    table.assign(label=table["kind"].where(table.index < 20)).to_csv(cohort["table"], index=False)
    study = opened(cohort, folds={"k": 2, "group_by": "hospital"})
    taught, plain = (rl.cross_validate(study, name) for name in ("archive", "linear"))
    auc = [result.resampled.estimates["auc"].value for result in (taught, plain)]
    assert auc[0] > 0.95 and auc[0] > auc[1]
    hospital = table.groupby("case_id")["hospital"].first()
    for job in taught.jobs:
        teachers, tested = ([p.case_id for p in people] for people in (job.teachers, job.test))
        assert len(teachers) > 40 and {*hospital[teachers]}.isdisjoint(hospital[tested])
    assert taught.save("model").predict("f/slide0_101.h5")["predicted"].item() == "c"


@pytest.mark.slow
def test_the_notebook_runs_without_labels_and_publishes_no_rare_word(here):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": write(here)}))
    assert "134 patients' reports taught" in run(here, *RECAP, "run", "p.yaml", "archive")
    page = (here / "runs/n/report.html").read_text()
    assert "shuffled reports" in page and "quill" not in page.lower()
    cells = nbformat.read(here / "runs/n/notebooks/16_archive.ipynb", 4).cells
    assert sum("image/png" in o.get("data", ()) for c in cells for o in c.get("outputs", ())) == 2


def test_with_labels_by_slide_a_patient_is_still_one(here):
    cohort = write(here) | {"labels_by": "slide"}
    table = pd.read_csv(cohort["table"])
    table.loc[table.index % 15 == 0, "case_id"] = "s0p0"
    table.assign(label=table["kind"].mask(table.index == 1, "b")).to_csv(cohort["table"])
    reports = pd.read_csv(cohort["reports"])
    reports.loc[0, "text"] += " Pleomorphic quaggaform nuclei."
    reports.to_csv(cohort["reports"], index=False)
    archive = rl.fit_archive(opened(cohort))
    assert len(archive.search("slide0_15", 1000)) == 150 - 11
    assert "quaggaform" not in str(archive.space.terms)


@pytest.mark.slow
def test_words_are_learned_where_raw_features_already_find_like_cases(here, real_data):
    table = pd.read_csv(real_data / "tcga/rcc_slides.csv")
    cases = table["case_id"].drop_duplicates().sample(300, random_state=0)[:240]
    table[table["case_id"].isin(cases)].to_csv("t.csv", index=False)
    paths = {"features": "rcc_features", "reports": "rcc_reports.csv"}
    cohort = {key: str(real_data / "tcga" / name) for key, name in paths.items()}
    archive = rl.fit_archive(study := rl.open_study(cohort | {"name": "n", "table": "t.csv"}))
    assert archive.scores.set_index("space").loc["taught minus shuffled reports", "low"].max() <= 0
    found = study.patients["label"][archive.search("papillary", 20)["case_id"]]
    assert (found == "PRCC").sum() >= 17
