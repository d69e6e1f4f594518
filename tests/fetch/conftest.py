"""The local server, holding a small kidney cohort, in place of every source."""

import io
import shutil
import threading
from http.server import ThreadingHTTPServer

import pytest
import torch
from serving import BODY, CASES, CODES, PARAMS, SLIDES, Handler, cdr, md5, zipped

from recap_lib.fetch import tcga, transfer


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
    shutil.copytree(PARAMS, here / "params")
    threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()
