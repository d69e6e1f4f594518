"""A local server that answers as the GDC and GitHub document, and worse."""

import hashlib
import io
import json
import zipfile
from http.server import BaseHTTPRequestHandler

import openpyxl
from conftest import ROOT

PARAMS = ROOT / "params"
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
            start = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0])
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
