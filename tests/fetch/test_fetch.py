"""`recap fetch` against a local server that answers as the GDC and GitHub document, and worse."""

import hashlib
import io
import json
import shutil
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
import torch
from conftest import ROOT
from making import read_csv

from recap_lib import steps
from recap_lib.cli import main
from recap_lib.cohort.joining import read_cohort
from recap_lib.errors import RecapError
from recap_lib.fetch import batch, gdc, regions, tcga, transfer
from recap_lib.fetch.transfer import Remote, download

CODES = ["CCRCC", "PRCC", "CHRCC"] * 4
CASES = [f"TCGA-{'NA' if i else '05'}-{i:04d}" for i in range(len(CODES))]
SLIDES = [f"{case}-01Z-00-DX1.ab{i}" for i, case in enumerate(CASES)]
BODY = bytes(range(256)) * 1000


def md5(data):
    return hashlib.md5(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=(), cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.faults.get("query"):
            return self.answer(self.server.faults["query"].pop(0), b"<html>")
        self.server.queries.append(query)
        hits = self.server.hits[query["from"] :][: min(5, query["size"])]  # fewer than were asked
        page = {"count": len(hits), "total": len(self.server.hits), "from": query["from"]}
        return self.answer(
            200, json.dumps({"data": {"hits": hits, "pagination": page}, "warnings": {}}).encode()
        )

    def do_GET(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.asked.append((name, self.headers["Range"]))
        fault = server.faults[name].pop(0) if server.faults.get(name) else None
        if fault == "hang up":
            return None
        if name not in server.files or isinstance(fault, int):
            return self.answer(fault or 404, b"")
        body, cut = server.files[name], 70_000 if fault == "drop" else None
        body = body[::-1] if fault == "garble" else body
        if self.headers["Range"] and server.ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            span = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            return self.answer(206, body[start:], span, cut)
        return self.answer(200, body, {"Content-Type": "text/html"} if fault == "page" else {}, cut)


def zipped(name, text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return data.getvalue()


def cdr():
    book = openpyxl.Workbook()
    book.active.append(
        [
            None,
            "bcr_patient_barcode",
            "age_at_initial_pathologic_diagnosis",
            "gender",
            "OS",
            "OS.time",
        ]
    )
    for i, case in enumerate(CASES):
        book.active.append([i, case, 50 + i, "FEMALE", i % 2, 10 * i or "#N/A"])
    sites = book.create_sheet("TSS_Info")
    for row in (["Weblink"], [], ["TSS Code", "Source Site"], [5, "North"], ["NA", "South"]):
        sites.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def server(here, monkeypatch):
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.asked, httpd.queries, httpd.faults, httpd.ranges, httpd.hits = [], [], {}, True, []
    listed = "".join(
        f"{case},{slide}.svs,{code}\n"
        for case, slide, code in zip(CASES, SLIDES, CODES, strict=True)
    )
    texts = "".join(f"{case}.UUID,-Nests of cells.\n" for case in [*CASES, "TCGA-ZZ-9999"])
    httpd.files = {
        "file": BODY,
        tcga.CDR: cdr(),
        "tcga_kidney_subset.csv.zip": zipped(
            "../t.csv.zip", f"case_id,slide_id,oncotree_code\n{listed}x,y,RCC\n"
        ),
        "TCGA_Reports.csv.zip": zipped("TCGA_Reports.csv", f"patient_filename,text\n{texts}"),
    }
    for i in range(10):
        validation, test = SLIDES[i - 1], SLIDES[i]
        train = [slide for slide in SLIDES if slide not in (validation, test)]
        rows = "".join(
            f"{row},{slide},,\n" if row else f"0,{slide},{validation},{test}\n"
            for row, slide in enumerate(train)
        )
        httpd.files[f"splits_{i}.csv"] = f",train,val,test\n{rows}".encode()
    for i, slide in enumerate([*SLIDES, "TCGA-XX-0000-01Z-00-DX1.other"]):
        torch.save(torch.full((2, 4), float(i)), data := io.BytesIO())
        httpd.files |= {f"id{i}": BODY + bytes([i]), f"{slide}.pt": data.getvalue()}
        httpd.hits.append(
            {
                "id": f"id{i}",
                "file_name": f"{slide}.svs",
                "file_size": len(BODY) + 1,
                "md5sum": md5(httpd.files[f"id{i}"]),
            }
        )
    httpd.url = f"http://127.0.0.1:{httpd.server_port}"
    for name in ("RECAP_GDC_URL", "RECAP_GITHUB_URL"):
        monkeypatch.setenv(name, httpd.url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY", transfer.RETRY.new(total=3, backoff_factor=0))
    shutil.copytree(ROOT / "params", here / "params")
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.fixture
def remote(server, here):
    return Remote(f"{server.url}/file", here / "a.svs", len(BODY), md5(BODY))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_outlasts_drops_errors_and_a_login_page(server, remote, ranges):
    server.ranges, server.faults["file"] = ranges, ["page", "drop", 503, "drop", 429]
    download(remote)
    assert remote.path.read_bytes() == BODY and not remote.part.exists()
    assert server.asked[-1] == ("file", f"bytes={65536 * (1 + ranges)}-")


def test_a_download_that_gives_up_is_resumed_later(server, remote):
    server.faults["file"] = ["drop", *[500] * 4]
    with pytest.raises(RecapError, match=r"HTTP 500.*resumes where it stopped"):
        download(remote)
    assert remote.held == 65536 and not remote.path.exists()
    download(remote)
    assert remote.path.read_bytes() == BODY and server.asked[-1][1] == "bytes=65536-"


@pytest.mark.parametrize(
    ("fault", "cause"), [("page", "log in"), ("hang up", "ConnectionError"), (503, "HTTP 503")]
)
def test_a_lasting_fault_is_named_after_the_last_retry(server, remote, fault, cause):
    server.faults["file"] = [fault] * 99
    with pytest.raises(RecapError, match=f"could not be downloaded.*{cause}"):
        download(remote)
    assert len(server.asked) == 1 + transfer.RETRY.total and not remote.path.exists()


def test_drops_do_not_use_up_the_retries_while_bytes_arrive(server, remote, monkeypatch):
    monkeypatch.setattr(transfer, "RETRY", transfer.RETRY.new(total=1))
    server.faults["file"] = ["drop"] * 3
    download(remote)
    assert remote.path.read_bytes() == BODY


def test_a_query_outlasts_an_error_and_a_login_page(server):
    server.faults["query"] = [503, 200]
    assert len(gdc.query_slides(["x"])) == len(server.hits)


def test_a_wrong_checksum_is_tried_once_more_and_never_kept(server, remote):
    server.faults["file"] = ["garble"] * 3
    with pytest.raises(RecapError, match="wrong md5"):
        download(remote)
    assert not remote.path.exists() and not remote.part.exists()
    download(remote)
    assert remote.path.read_bytes() == BODY


def test_a_trial_and_then_the_whole_cohort(server, here, capsys):
    assert main(["run", "params/tcga_rcc.yaml"]) == 1
    assert "`recap fetch params/tcga_rcc.yaml`" in capsys.readouterr().err
    server.faults["id1"] = ["drop"]
    assert main(["fetch", "params/tcga_rcc.yaml", "--limit", "3"]) == 0
    printed = capsys.readouterr().out
    assert "To download: 3 slides, 768.0 kB. Free in" in printed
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
    assert steps.reports(steps.open_study("params/tcga_rcc.yaml")) == dict.fromkeys(
        CASES, "Nests of cells."
    )
    asked = len(server.asked), len(server.queries)
    assert (
        main(["fetch", "params/tcga_rcc.yaml"]) == 0
        and (len(server.asked), len(server.queries)) == asked
    )


@pytest.mark.slow
def test_hipts_features_and_splits_come_with_their_licence(server, here, capsys):
    del server.files[f"{SLIDES[3]}.pt"]
    assert main(["fetch", "params/tcga_rcc_hipt_splits.yaml"]) == 1
    printed = capsys.readouterr()
    assert (
        "non-commercial academic" in printed.out and "1 of 12 files did not arrive" in printed.err
    )
    study = steps.open_study("params/tcga_rcc_hipt_splits.yaml")
    assert steps.embed_slides(study)["status"].value_counts().to_dict() == {"ok": 11, "failed": 1}
    assert steps.folds(study).query("role == 'test'")["case_id"].tolist() == CASES[:10]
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


def serve_regions(server, cells):
    """As the source has them: three lists of images, and a file of `y x class` for each."""
    names = []
    for slide, rows in cells.groupby("slide_id"):
        names.append(name := f"{slide}_1000_1000_0.93")
        codes = rows["cell"].map({"lymphocyte": 1, "epithelial": 2, "stromal": 3})
        lines = rows.assign(cell=codes)[["y", "x", "cell"]].to_csv(
            sep=" ", header=False, index=False
        )
        server.files[f"{name}_gt_class_coords.txt"] = lines.encode()
        server.files[f"{name}.png"] = slide.encode()
    for i, part in enumerate(("train", "val", "test")):
        server.files[f"brca_ds_{part}.txt"] = "".join(f"{n}.png\n" for n in names[i::3]).encode()
    server.files["LICENSE"] = b"BSD"


def test_the_regions_come_with_their_cells_and_share_the_table_of_reports(server, here):
    slides = [f"{case}-01Z-00-DX1_{i}_9" for i, case in enumerate([CASES[0], *CASES[:4]])]
    rows = [(slide, 7, y, "stromal") for slide in slides for y in range(9)]
    rows += [(slide, 1, 2, "lymphocyte") for slide in slides[1:4]]
    serve_regions(server, cells := pd.DataFrame(rows, columns=["slide_id", "x", "y", "cell"]))
    folder = here / "data/brca_regions"
    assert main(["fetch", "params/brca_regions.yaml", "--limit", "2"]) == 0
    assert read_csv(folder / "slides.csv")["label"].tolist() == ["poor", "poor", "rich"]
    assert main(["fetch", "params/brca_regions.yaml"]) == 0
    table = read_csv(folder / "slides.csv")
    assert table["lymphocyte_share"].tolist() == [0.053, 0.053, 0.1, 0.1, 0]  # of the patient
    assert sorted(map(tuple, read_csv(folder / "cells.csv").values)) == sorted(
        map(tuple, cells.values)
    )
    assert [(folder / f"images/{slide}.png").read_text() for slide in slides] == slides
    assert (folder / "LICENSE.txt").exists()
    assert [*steps.reports(steps.open_study("params/brca_regions.yaml"))] == CASES[:4]


@pytest.mark.slow
def test_the_real_cell_marks_rebuild_the_real_table_of_regions(real_data):
    folder = real_data / "brca_regions"
    expected = read_csv(folder / "slides.csv").sort_values("slide_id", ignore_index=True)
    table = regions.slide_table(read_csv(folder / "cells.csv"))
    pd.testing.assert_frame_equal(table, expected[list(table)], check_dtype=False)


@pytest.mark.slow
def test_the_replies_in_the_api_guide(server, real_data):
    """They were not asked for an md5, so each lacks it."""
    server.hits = json.loads((real_data / "gdc/api/files_fields_cases.json").read_text())["data"][
        "hits"
    ]
    with pytest.raises(RecapError, match=r"unknown form.*--manifest"):
        gdc.query_slides(["x"])
    server.hits = [hit | {"md5sum": "0" * 32} for hit in server.hits]
    slide = gdc.query_slides(["x"])["TCGA-AN-A0FL-01Z-00-DX1.20A041C6-A306-4599-A7D1-65032A252AA9"]
    assert (slide.id, slide.size) == ("d570eccc-3c1c-4c4f-ae04-96be71fbe016", 1055798681)


@pytest.mark.slow
def test_the_real_sources_rebuild_the_real_lung_table(real_data, tmp_path):
    sources = (
        real_data / "clinical" / name
        for name in ("clam_style_tcga_lung.csv.zip", "TCGA-CDR-SupplementalTableS1.xlsx")
    )
    tcga.slide_table(tcga.ORGANS["nsclc"], *sources).to_csv(tmp_path / "t.csv", index=False)
    ours, clean = (
        read_cohort(table, survival=True).slides
        for table in (tmp_path / "t.csv", real_data / "tcga/nsclc_slides.csv")
    )
    pd.testing.assert_frame_equal(ours, clean)
    listed = {
        slide
        for manifest in real_data.glob("gdc/gdc_manifest.*LU*.txt")
        for slide in gdc.read_manifest(manifest)
    }
    assert len({*ours["slide_id"]} & listed) == 957  # those manifests lack one
