"""Gleason scores as reports write them. Every sentence here is invented."""

import pytest

from recap_lib.reports.gleason import gleason_scores


@pytest.mark.parametrize(
    "sentence",
    [
        "Gleason 4+3",
        "GLEASON'S SCORE: 4 + 3 = 7/10",
        "Gleason score 7 (4+3)",
        "Gleason score 7=4+3",
        "Gleason grade 4 + 3 (7/10)",
        "Gleason grade/sum: grade 4 + 3, sum 7",
        "Gleason score (primary + secondary pattern): 4 + 3",
        "Gleason score 4 (70%) + 3 (30%) = 7",
        "Gleason 4+3 (5% of the tissue), 2 of 12 cores",
        "Gleason grade group 3 (4+3=7)",
        "Gleason 4+3=7 with tertiary pattern 5",
        "Gleason grade 4+3 (+5) (score = 7)",
        "Primary pattern 4, secondary pattern 3, tertiary pattern 5",
        "Primary Gleason grade: 4. Secondary Gleason grade: 3. Total Gleason score: 7",
        "Gleason score: 4+3; primary pattern 4, secondary pattern 3",
        "4+3=7 (Gleason)",
    ],
)
def test_a_score_is_found(sentence):
    assert [(s.primary, s.secondary) for s in gleason_scores(sentence)] == [(4, 3)]


@pytest.mark.parametrize(
    "sentence",
    [
        "Gleason 4+3=8",
        "Gleason score 6 (4+3)",
        "Primary pattern 4, secondary pattern 3, total Gleason score 9",
        "Gleason score 7",
        "Tertiary Gleason pattern 5",
        "Allred score 5+3=8",
    ],
)
def test_these_are_no_score(sentence):
    assert gleason_scores(sentence) == []


def test_every_score_has_its_place():
    sentence = "Left: Gleason score 3+4=7 and 3+3=6, both small."
    places = [sentence[score.start : score.end] for score in gleason_scores(sentence)]
    assert places == ["Gleason score 3+4=7", "3+3=6"]
