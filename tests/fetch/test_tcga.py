"""The table of slides that is made of TCGA's public files."""

import pandas as pd
import pytest

from recap_lib.cohort.joining import read_cohort
from recap_lib.fetch import gdc, tcga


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
