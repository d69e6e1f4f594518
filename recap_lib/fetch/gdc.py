"""The NCI Genomic Data Commons: which diagnostic slides there are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.ids import bare_name
from recap_lib.core.errors import RecapError
from recap_lib.fetch.transfer import post_json

PAGE = 500


@dataclass(frozen=True)
class Listed:
    id: str
    size: int
    md5: str


def base_url() -> str:
    return os.environ.get("RECAP_GDC_URL", "https://api.gdc.cancer.gov").rstrip("/")


def data_url(file_id: str) -> str:
    return f"{base_url()}/data/{quote(file_id, safe='')}"


def query_slides(projects: Sequence[str]) -> dict[str, Listed]:
    """By `slide_id`. Pages are sorted, or a file could fall between two of them."""
    wanted = {
        "cases.project.project_id": list(projects),
        "data_type": ["Slide Image"],
        "experimental_strategy": ["Diagnostic Slide"],
        "data_format": ["SVS"],
    }
    filters = [
        {"op": "in", "content": {"field": field, "value": values}}
        for field, values in wanted.items()
    ]
    query = {
        "filters": {"op": "and", "content": filters},
        "fields": "file_id,file_name,file_size,md5sum",
        "sort": "file_id:asc",
        "format": "JSON",
        "size": PAGE,
    }
    url, slides, file_ids = f"{base_url()}/files", {}, set[str]()
    while True:
        reply, before = post_json(url, query | {"from": len(file_ids)}), len(file_ids)
        try:
            total = int(reply["data"]["pagination"]["total"])
            for hit in reply["data"]["hits"]:
                file_ids.add(hit["id"])
                slides[bare_name(hit["file_name"])] = Listed(
                    hit["id"], int(hit["file_size"]), hit["md5sum"]
                )
        except (KeyError, TypeError, ValueError) as error:
            raise RecapError(
                f"{url} answered in an unknown form ({error!r}). Make a manifest at the GDC's "
                "portal, and give it with --manifest."
            ) from error
        if len(file_ids) >= total:
            return slides
        if len(file_ids) == before:
            raise RecapError(
                f"{url} listed {len(file_ids)} of its {total} slides. Try again, or use --manifest."
            )


def read_manifest(path: Path) -> dict[str, Listed]:
    """By `slide_id`. It may list slides of other projects: only the cohort's are downloaded."""
    table = read_delimited(path, ["id", "filename", "md5", "size"])
    valid = table["size"].str.fullmatch(r"[0-9]+") & table["md5"].str.fullmatch(r"[0-9a-fA-F]{32}")
    if not valid.all():
        raise RecapError(
            f"{path}, line {table.index[~valid][0]}: the size or md5 is invalid. A spreadsheet "
            "may have rounded it: download the manifest again."
        )
    return {
        bare_name(row.filename): Listed(row.id, int(row.size), row.md5)
        for row in table.itertuples()
    }
