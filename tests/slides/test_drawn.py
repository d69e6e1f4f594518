"""The classes of a mask, and outlines in ASAP's and Aperio's XML."""

import json

import numpy as np
import pipeline
import pytest
from making import tissue_image, write_slide

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.core.store import make_key
from recap_lib.slides.drawn import fate, read_drawn
from recap_lib.slides.marks import marked_patches, read_marks
from recap_lib.steps.data.annotations import annotations

BOX, INNER = [(266, 266), (502, 266), (502, 502), (266, 502)], [(330, 330), (374, 330), (352, 374)]
ALL, IN_BOX = 128, 16  # patches


def geojson(ring=BOX, **properties):
    shape = {"type": "Polygon", "coordinates": [ring]}
    return json.dumps({"type": "Feature", "geometry": shape, "properties": properties})


def asap(*shapes):
    """Each shape is a group, a type and points. They are written with decimal commas."""
    text = ""
    for group, kind, points in shapes:
        corners = (
            f'<Coordinate Order="{i}" X="{x},0" Y="{y}"/>' for i, (x, y) in enumerate(points)
        )
        text += f'<Annotation Name="Annotation 0" Type="{kind}" PartOfGroup="{group}">'
        text += f"<Coordinates>{''.join(sorted(corners, key=lambda c: c[20:]))}</Coordinates>"
        text += "</Annotation>"
    return f"<ASAP_Annotations><Annotations>{text}</Annotations></ASAP_Annotations>"


def aperio(*layers):
    """Each layer is a name, and then regions: their attributes and points."""
    text = ""
    for number, (name, *regions) in enumerate(layers, 1):
        text += f'<Annotation Id="{number}" Name="{name}"><Regions>'
        for attributes, points in regions:
            corners = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
            text += f"<Region {attributes}><Vertices>{corners}</Vertices></Region>"
        text += "</Regions></Annotation>"
    return f"<Annotations>{text}</Annotations>"


def study_of(here, file, text, key="masks", **tissue):
    for name in "ab":
        write_slide(here / f"s/{name}.svs", tissue_image(), mpp=2)
    (here / "t.csv").write_text("slide_id,case_id\na,1\nb,2\n")
    (here / "m").mkdir(exist_ok=True)
    (here / "m" / file).write_text(text)
    settings = {"patches": {"size": 64, "mpp": 2}, "tissue": tissue}
    return rl.open_study({"name": "n", "table": "t.csv", "slides": "s", key: "m"}, settings)


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("cut", "Fold|Darkspot & Foreign Object|PenMarking|Edge & Air Bubble|OOF|Out of Focus"),
        ("cut", "Background|Exclusion|Ignore*|artefacts|tissue_fold 2|Blue ink|non-tissue"),
        ("keep", "Tissue|Tumor|Normal Tissue|Region*|ROI 3|metastases"),
        (None, "No Artifact|Background liver|non-tumor|Inked margin|Necrosis|Edge|Red|_2|4"),
    ],
)
def test_a_class_is_known_only_by_all_of_its_words(expected, names):
    assert {fate([name], {}) for name in names.split("|")} == {expected}


def test_the_params_come_first_and_a_name_can_cut_a_kept_class():
    assert fate(["Fold"], {"fold": "keep"}) == fate(["Tumor", "left one"], {}) == "keep"
    assert fate(["Tumor", "fold"], {}) == "cut"


@pytest.mark.parametrize("key", ["classification", "class", "label", "name"])
def test_an_artefact_is_cut_under_any_usual_key(here, key):
    study = study_of(here, "a.geojson", geojson(**{key: "PenMarking"}))
    assert pipeline.grids(study).table["patches"].tolist() == [ALL - IN_BOX, ALL]


def test_an_unknown_class_stops_until_the_params_decide(here):
    mask = "a.geojson", geojson(classification={"name": "Stroma"})
    with pytest.raises(RecapError, match=r"Stroma, as in a\.geojson.*tissue\.mask_classes"):
        pipeline.grids(study_of(here, *mask))
    kept, cut = (
        pipeline.grids(study_of(here, *mask, mask_classes={"stroma": choice})).table
        for choice in ("keep", "cut")
    )
    assert (kept["patches"][0], cut["patches"][0]) == (IN_BOX, ALL - IN_BOX)
    assert kept["key"][1] == cut["key"][1]


@pytest.mark.parametrize(
    ("properties", "was_right"),
    [
        ({"classification": "Fold"}, True),
        ({"classification": "Stroma"}, True),
        ({}, True),
        ({"classification": "OOF"}, False),
        ({"label": "artifact"}, False),
    ],
)
def test_a_mask_keeps_its_key_only_if_it_was_read_rightly(here, properties, was_right):
    study = study_of(here, "a.geojson", geojson(**properties), mask_classes={"Stroma": "keep"})
    grids, digest = pipeline.grids(study), study.store.digest
    inputs = digest(here / "s/a.svs"), None, rl.params.Tissue(), grids.patches
    earlier = make_key("tissue", 3, *inputs, digest(here / "m/a.geojson"))
    assert (grids.table["key"][0] == earlier) == was_right


@pytest.mark.parametrize(
    ("text", "patches"),
    [
        (
            asap(("Tumor", "Polygon", BOX), ("x", "Measurement", BOX[:2]), ("y", "PointSet", BOX)),
            16,
        ),
        (asap(("None", "Spline", BOX), ("Exclusion", "Polygon", INNER)), 15),
        (aperio(("", ('Type="0"', BOX), ('Type="4"', BOX[:2]), ('NegativeROA="1"', INNER))), 15),
        (aperio(("", ('Text="fold"', BOX))), ALL - IN_BOX),
        (aperio(("Tumor", ('Type="2"', BOX[::2]))), 12),
    ],
    ids=["asap", "asap's exclusion", "negative region", "region's text", "ellipse"],
)
def test_xml_is_a_mask(here, text, patches):
    assert pipeline.grids(study_of(here, "a.xml", text)).table["patches"][0] == patches


def test_numbered_layers_and_groups_are_not_guessed(here):
    layers, group = aperio(("", ("", BOX)), ("", ("", INNER))), asap(("_2", "Polygon", BOX))
    for text, names in ((layers, "Layer 1, Layer 2"), (group, "_2")):
        with pytest.raises(RecapError, match=f"keep or cut {names}"):
            pipeline.grids(study_of(here, "a.xml", text))


@pytest.mark.parametrize("text", ["<Annotations>", "<scan/>", aperio(("", ("", [("x", 1)])))])
def test_other_xml_is_refused_with_its_name(tmp_path, text):
    (file := tmp_path / "a.xml").write_text(text)
    with pytest.raises(RecapError, match=r"a\.xml is not valid XML of ASAP or Aperio"):
        read_drawn(file, (0, 0), {})


def test_xml_gives_annotations_with_their_holes(here):
    texts = (
        aperio(("Tumor", ("", BOX), ('NegativeROA="1"', INNER)), ("Cell", ("", BOX[:1]))),
        asap(("Tumor", "Polygon", BOX), ("Exclusion", "Polygon", INNER), ("Cell", "Dot", BOX[:1])),
    )
    coords = np.array([[256, 256], [320, 320], [640, 640]])
    for text in texts:
        marks = study_of(here, "a.xml", text, "annotations")[annotations].slides["a"]
        assert marked_patches(marks["tumor"], coords, 64, 1).tolist() == [True, False, False]
        assert read_marks(here / "m/a.xml", (9, 9))["cell"].points.tolist() == [[266, 266]]
