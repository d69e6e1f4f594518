"""Each patch's evidence, and heatmaps scored against what someone marked."""

import json

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
from making import drawn_at, write_bags

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.slides.marks import Marks, marked_patches

SIDE, PATIENTS = 100, 24
COORDS = SIDE * np.array([(x, y) for y in range(2) for x in range(4)])
TRAIN = {"models": ["linear", "abmil"], "steps": 80, "batch_size": 8, "width": 8}
SETTINGS = {"folds": {"k": 2}, "train": TRAIN | {"learning_rate": 0.01}}


def lesion(number):
    return number // 2 % 8


@pytest.fixture
def cohort(here):
    """Odd patients are `ill`, and show it in one patch. It holds three cells, and another one."""
    bags = np.random.default_rng(0).normal(0, 0.1, (PATIENTS, 8, 4))
    points = []
    for number in range(1, PATIENTS, 2):
        bags[number, lesion(number), 0] += 5
        places = COORDS[[lesion(number)] * 3 + [lesion(number) - 1]] + [[0, 0], [99, 99]] * 2
        points += [(f"p{number:03d}", x, y, "Cell") for x, y in places]
    cohort = write_bags(here, pd.DataFrame({"label": ["well", "ill"] * 12}), bags)
    for path in here.glob("features/*.h5"):
        with h5py.File(path, "a") as file:
            file["coords"] = COORDS
    pd.DataFrame(points, columns=["slide_id", "x", "y", "class"]).to_csv("m.csv", index=False)
    return cohort | {"annotations": "m.csv"}


def test_evidence_is_what_the_model_says_of_a_patch_as_a_bag_of_one(cohort, here):
    study = rl.open_study(cohort, SETTINGS)
    drawn = pipeline.chosen_maps(study).of("p005")
    assert drawn.predicted == "ill" and drawn.evidence["ill"].idxmax() == lesion(5)

    with h5py.File("features/p005.h5") as file:
        patches = file["features"][()]
    table = pd.read_csv("slides.csv")
    table[["case_id"]].assign(fold=np.where(table.index < 12, "test", "train")).rename(
        columns={"fold": "fold0"}
    ).to_csv("split.csv", index=False)
    settings = SETTINGS | {"folds": {"file": "split.csv"}}
    evidence = pipeline.chosen_maps(rl.open_study(cohort, settings)).of("p005").evidence
    for row in (0, lesion(5)):  # the same fit: only a test patient changes
        with h5py.File("features/p005.h5", "w") as file:
            file["features"] = patches[[row]]
        alone = pipeline.training(rl.open_study(cohort, settings)).predictions.set_index(
            ["model", "case_id"]
        )
        assert alone.at[("abmil", "p005"), "p_ill"] == pytest.approx(evidence["ill"][row], abs=1e-5)


def test_evidence_is_drawn_in_its_place_in_the_figure_and_the_export(cohort):
    study = rl.open_study(cohort, SETTINGS)
    drawn, (x, y) = pipeline.chosen_maps(study).of("p005"), COORDS[lesion(5)] + 50
    figure = drawn.plot()
    titles = [axes.get_title(loc) for axes in figure.axes for loc in ("left", "center")]
    assert [*filter(None, titles)] == ["Slide", "Attention", "Evidence for ill"]
    for place, is_red in (((x, y), True), ((50, 150), False)):
        red, _, blue, *_ = drawn_at(figure, figure.axes[2], *place)
        assert (red > blue) == is_red

    tiles = json.loads(drawn.geojson())["features"]
    measured = pd.DataFrame(tile["properties"]["measurements"] for tile in tiles)
    np.testing.assert_allclose(measured["evidence"], drawn.evidence["ill"], atol=1e-3)
    np.testing.assert_allclose(measured["evidence: well"], 1 - measured["evidence"], atol=2e-3)


def test_for_survival_the_evidence_is_risk_beside_the_patients_own(cohort):
    table = pd.read_csv("slides.csv")
    ill = table["label"] == "ill"
    table.assign(time_days=np.where(ill, 200, 2000), event=1 * ill).to_csv("slides.csv")
    study = rl.open_study(cohort | {"task": "survival"}, SETTINGS)
    drawn = pipeline.chosen_maps(study).of("p005")
    risks = pipeline.training(study).predictions.set_index(["model", "case_id"])["risk"]
    assert drawn.neutral == pytest.approx(risks["abmil", "p005"], abs=1e-5)
    assert drawn.evidence["risk"].idxmax() == lesion(5)
    assert pipeline.chosen_maps(study).scores.query("map == 'evidence'")["value"].min() > 0.65


def scored(cohort, **heatmaps):
    return pipeline.chosen_maps(rl.open_study(cohort, SETTINGS | {"heatmaps": heatmaps})).scores


def test_the_maps_are_scored_against_the_patches_with_enough_points(cohort):
    table = scored(cohort, min_points=3).set_index(["model", "map"])
    assert list(table.index) == [
        ("linear", "evidence"),
        ("abmil", "attention"),
        ("abmil", "evidence"),
    ]
    row = table.loc["linear", "evidence"]
    assert row.tolist() == ["cell", "ill", 1, 1, 1, 0.5, 12, 12, 96]
    # With one point enough, half of the marked patches are like any other.
    assert scored(cohort)["value"][0] == pytest.approx(0.75, abs=0.1)


def test_qupaths_points_and_regions_give_the_same_scores_as_a_table(cohort, here):
    expected = scored(cohort, min_points=3)
    corners = np.array([[0, 0], [SIDE, 0], [SIDE, SIDE], [0, SIDE], [0, 0]])
    properties = {"objectType": "annotation", "classification": {"name": "Cell"}}
    for shape in ("MultiPoint", "Polygon"):
        (here / shape).mkdir()
        for slide, points in pd.read_csv("m.csv").groupby("slide_id"):
            places = points[["x", "y"]].to_numpy()
            places = places if shape == "MultiPoint" else (places[0] + corners)[None]
            geometry = {"type": shape, "coordinates": places.tolist()}
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            text = json.dumps({"type": "FeatureCollection", "features": [feature]})
            (here / shape / f"{slide}.geojson").write_text(text)
        pd.testing.assert_frame_equal(
            scored(cohort | {"annotations": shape}, min_points=3), expected
        )


def test_a_hole_is_not_marked_and_a_cells_outline_is_a_point():
    def box(left, top, right, bottom):
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)

    regions = ([box(0, 0, 300, 100), box(120, 20, 180, 80)], [box(305, 105, 315, 115)])
    marked = marked_patches(Marks(regions=regions), COORDS, SIDE, 1)
    assert np.flatnonzero(marked).tolist() == [0, 2, 7]


@pytest.mark.parametrize(
    ("text", "marks", "message"),
    [
        ("slide_id,x,y\nother,1,1\n", [], "nothing in m.csv is named after a slide"),
        ("slide_id,x,y\np001,1,1\np001,left,1\n", [], "line 3: x is 'left'"),
        ('slide_id,x,y\np001,900,1\np001,"1,200",1\n', [], "separator for thousands"),
        ("slide_id,x,y,cell\np001,1,1,lymphocyte\n", ["lymphocytes"], "mean 'lymphocyte'"),
    ],
)
def test_marks_that_cannot_be_used_are_refused(cohort, here, text, marks, message):
    (here / "m.csv").write_text(text)
    with pytest.raises(RecapError, match=message):
        scored(cohort, marks=marks)


def test_points_in_other_units_are_noticed(cohort, here):
    (here / "m.csv").write_text("slide_id,x,y\np001,4000,4000\nstranger,1,1\n")
    warnings = " ".join(pipeline.chosen_maps(rl.open_study(cohort, SETTINGS)).warnings())
    assert "no slide_id. By name: stranger" in warnings and "on p001 lie in no patch" in warnings
    assert "The heatmaps were not scored" in warnings
