"""Asking the GDC's API which slides there are."""

import json

import pytest

from recap_lib.core.errors import RecapError
from recap_lib.fetch import gdc


def test_a_query_outlasts_an_error_and_a_login_page(server):
    server.faults["query"] = [503, 200]
    assert len(gdc.query_slides(["x"])) == len(server.hits)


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
