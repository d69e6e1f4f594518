"""The BRCA-M2C regions and the tables made of their cell marks."""

import pandas as pd
import pipeline
import pytest
from making import read_csv
from serving import CASES

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.fetch import regions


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
    assert [*pipeline.patients(rl.open_study("params/brca_regions.yaml")).reports] == CASES[:4]


@pytest.mark.slow
def test_the_real_cell_marks_rebuild_the_real_table_of_regions(real_data):
    folder = real_data / "brca_regions"
    expected = read_csv(folder / "slides.csv").sort_values("slide_id", ignore_index=True)
    table = regions.slide_table(read_csv(folder / "cells.csv"))
    pd.testing.assert_frame_equal(table, expected[list(table)], check_dtype=False)
