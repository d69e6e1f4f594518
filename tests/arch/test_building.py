"""New bags from figures, and the table in which they are reviewed."""

import json
import shutil

import pytest
from captioned import checked, encoded, figure_page, study_of

from recap_lib import arch
from recap_lib.arch.steps.bags import panel_review


@pytest.mark.slow
def test_the_splitter_on_real_textbook_figures(here, real_data):
    review = study_of(figures=str(real_data / "captions/openstax_histology"))[panel_review]
    kept = review.panels.query("keep == 'yes'")["bag"].str[:-7].value_counts()
    assert review.skipped.empty and review.panels["bag"].nunique() == 51
    assert kept["01-01ab-Gross-and-Microscopic-Anatomy"] == 1  # beside a photograph of a brain
    assert kept["1021-Smooth-Muscle-new"] == 1  # under two drawings
    assert 55 <= kept.sum() <= 75  # they hold 61 light micrographs


@pytest.fixture
def table(here):
    """review/panels.csv, from one figure of PDFFigures."""
    (here / "out/figures").mkdir(parents=True)
    (here / "out/figures/b-Figure1-1.png").write_bytes(encoded(figure_page()))
    entry = {
        "figType": "Figure",
        "caption": "Fig. 2.1 =Nests",
        "renderURL": "/far/figures/b-Figure1-1.png",
    }
    (here / "out/b.json").write_text(json.dumps([entry, entry | {"figType": "Table"}]))
    panel_review(study_of(figures="out/b.json"))
    return here / "runs/s/review/panels.csv"


def test_an_unedited_table_follows_the_figures(table, here):
    assert table.read_text().count(",'=Nests,") == 4
    (here / "out/figures/b-Figure1-1.png").write_bytes(encoded(figure_page()[:170]))
    panel_review(study_of(figures="out/b.json"))
    assert table.read_text().count(",'=Nests,") == 3


@pytest.mark.slow
def test_a_reviewed_table_outlives_its_figures_and_becomes_bags(table, here):
    table.write_text(edited := table.read_text().replace(",yes,", ",No,", 1))
    (here / "out/figures/b-Figure1-1.png").write_bytes(encoded(figure_page()[:170]))
    arch.caption_bags(study_of(figures="out"))
    assert table.with_name("suggested.csv").read_text().count("Nests") == 3
    shutil.rmtree("out")
    shutil.rmtree("runs/_store")
    study = study_of(captions={"mine": str(table)})
    assert study.remove_stale() and panel_review(study) is None
    (bag,) = checked(study)["mine"].data.examples
    assert table.read_text() == edited and (bag.captions, len(bag.pictures)) == (("=Nests",), 2)
