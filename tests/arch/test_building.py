"""New bags from figures, and the table in which they are reviewed."""

import json

import pytest
from captioned import encoded, figure_page, study_of

from recap_lib import arch
from recap_lib.arch.data import checked


@pytest.mark.slow
def test_the_splitter_on_real_textbook_figures(here, real_data):
    review = arch.build_bags(study_of(figures=str(real_data / "captions/openstax_histology")))
    kept = review.panels.query("keep == 'yes'")["bag"].str[:-7].value_counts()
    assert review.problems == [] and review.panels["bag"].nunique() == 51
    assert kept["01-01ab-Gross-and-Microscopic-Anatomy"] == 1  # beside a photograph of a brain
    assert kept["1021-Smooth-Muscle-new"] == 1  # under two drawings
    assert 55 <= kept.sum() <= 75  # they hold 61 light micrographs


@pytest.mark.slow
def test_a_reviewed_table_is_kept_and_becomes_bags(here):
    (here / "out/figures").mkdir(parents=True)
    (here / "out/figures/b-Figure1-1.png").write_bytes(encoded(figure_page()))
    entry = {
        "figType": "Figure",
        "caption": "Fig. 2.1 =Nests",
        "renderURL": "/far/figures/b-Figure1-1.png",
    }
    (here / "out/b.json").write_text(json.dumps([entry, entry | {"figType": "Table"}]))
    arch.build_bags(study_of(figures="out"))
    table = here / "runs/s/review/panels.csv"
    assert ",'=Nests," in table.read_text()
    table.write_text(edited := table.read_text().replace(",yes,", ",No,", 1))
    study = study_of(figures="out", captions={"mine": str(table)})
    assert "has your edits" in arch.review_summary(study, arch.build_bags(study))
    (bag,) = checked(study)["mine"].data.examples
    assert table.read_text() == edited and (bag.captions, len(bag.pictures)) == (("=Nests",), 2)
