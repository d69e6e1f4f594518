"""Outlines: reading GeoJSON and ASAP's and Aperio's XML, and writing GeoJSON for QuPath.

QuPath counts from the corner of a slide's `bounds`, and everything else here from its level 0.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_bytes, read_text

OUTLINE_SUFFIXES = (".geojson", ".json", ".xml")
CLASS_KEYS = ("classification", "class", "class_name", "label", "category", "name", "class_id")
Polygon = list[np.ndarray]  # rings [N, 2]: the outline, then its holes
Origin = tuple[int, int]
Properties = Mapping[str, Any]  # of a feature
MALFORMED = (
    *(RecapError, ElementTree.ParseError, RecursionError),
    *(ValueError, TypeError, LookupError, AttributeError),
)
TISSUE = {"name": "Tissue", "color": [0, 158, 115]}
KEPT, DROPPED = {"name": "kept", "color": [0, 114, 178]}, {"name": "dropped", "color": [120] * 3}


@dataclass(frozen=True)
class Shape:
    """A polygon in level-0 pixels; or a point, which is one ring of one."""

    names: list[str]  # its class first; none if it has neither class nor name
    rings: Polygon
    is_negative: bool = False  # a hole in the others of its class
    qupath_names: str = ""  # only its `classification` and `name`

    @property
    def is_point(self) -> bool:
        return len(self.rings[0]) == 1


def read_shapes(path: Path, origin: Origin) -> list[Shape]:
    is_xml = path.suffix.lower() == ".xml"
    try:
        shapes = list(_xml_shapes(path) if is_xml else _geojson_shapes(path, origin))
        if not all(np.isfinite(ring).all() for shape in shapes for ring in shape.rings):
            raise ValueError("a coordinate is not a number")
    except MALFORMED as error:
        kind = "XML of ASAP or Aperio" if is_xml else "GeoJSON"
        raise RecapError(
            f"{path.name} is not valid {kind} ({error}). Export it again, or remove it."
        ) from error
    return shapes


def _names(*given: Any) -> list[str]:
    """QuPath's class is an object, with a name or several."""
    names = (
        name.get("name") or ": ".join(name.get("names", ())) if isinstance(name, dict) else name
        for name in given
    )
    return [text for name in names if name is not None and (text := str(name).strip())]


def _xml_shapes(path: Path) -> Iterator[Shape]:
    root = ElementTree.fromstring(read_bytes(path))
    if root.tag not in ("ASAP_Annotations", "Annotations"):
        raise ValueError(f"it starts with <{root.tag}>")
    annotations = root.findall(".//Annotation")
    for annotation in annotations:
        if annotation.find("Coordinates") is not None:
            yield from _asap_shapes(annotation)
        else:
            yield from _aperio_shapes(annotation, is_alone=len(annotations) == 1)


def _asap_shapes(annotation: ElementTree.Element) -> Iterator[Shape]:
    """Its group is its class. What ASAP fills in where the user gave nothing is no name."""
    given = _names(annotation.get("PartOfGroup"), annotation.get("Name"))
    names = [name for name in given if not re.fullmatch(r"None|Annotation \d+", name)]
    corners = sorted(annotation.iter("Coordinate"), key=lambda node: int(node.get("Order", 0)))
    points = _points(corners)
    if annotation.get("Type") in ("Dot", "PointSet"):
        yield from (Shape(names, [point[None]]) for point in points)
    elif len(points) > 2:  # a measurement has two
        yield Shape(names, [points])


def _aperio_shapes(layer: ElementTree.Element, is_alone: bool) -> Iterator[Shape]:
    """Layers without a name may still be classes, so they go by their numbers."""
    for region in layer.iter("Region"):
        notes = [*layer.findall("Attributes/*"), *region.findall("Attributes/*")]
        names = _names(layer.get("Name"), region.get("Text"), *(one.get("Value") for one in notes))
        names = names or ([] if is_alone else [f"Layer {layer.get('Id')}"])
        points = _points(region.findall("Vertices/*"))
        if len(points) == 2 and region.get("Type") == "2":  # an ellipse, by the corners of its box
            turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)
            radii = (points[1] - points[0]) / 2
            points = points.mean(0) + radii * np.stack([np.cos(turn), np.sin(turn)], 1)
        if len(points) not in (0, 2):  # an arrow or a ruler has two
            yield Shape(names, [points], region.get("NegativeROA") == "1")


def _points(nodes: Iterable[ElementTree.Element]) -> np.ndarray:
    """Some locales write a decimal comma."""
    return np.array(
        [[float(node.attrib[axis].replace(",", ".")) for axis in "XY"] for node in nodes]
    )


def _geojson_shapes(path: Path, origin: Origin) -> Iterator[Shape]:
    for properties, shape, coordinates in _geometries(json.loads(read_text(path)), {}):
        is_qupath = properties.keys() & {"objectType", "object_type", "isLocked"}
        given = [[coordinates]] if shape == "Point" else coordinates
        rings = [np.array(ring, float)[:, :2] + (origin if is_qupath else 0) for ring in given]
        qupaths = " ".join(_names(properties.get("classification"), properties.get("name")))
        yield Shape(_names(*map(properties.get, CLASS_KEYS)), rings, qupath_names=qupaths)


def _geometries(node: Any, properties: Properties) -> Iterator[tuple[Properties, str, Any]]:
    """Each single Point or Polygon: its feature's properties, its type and its coordinates."""
    if isinstance(node, list):
        for child in node:
            yield from _geometries(child, properties)
    elif node["type"] == "Feature":
        yield from _geometries(node["geometry"] or [], node.get("properties") or {})
    elif node["type"].endswith("Collection"):
        yield from _geometries(node.get("features") or node.get("geometries") or [], properties)
    elif (shape := node["type"].removeprefix("Multi")) in ("Point", "Polygon"):
        parts = [node["coordinates"]] if node["type"] == shape else node["coordinates"]
        yield from ((properties, shape, part) for part in parts if part)


def rasterise(polygons: list[Polygon], shape: tuple[int, ...], downsample: float) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for rings in polygons:
        sixteenths = [((ring / downsample - 0.5) * 16).clip(-1e8, 1e8) for ring in rings]
        cv2.fillPoly(mask, [ring.round().astype(np.int32) for ring in sixteenths], 1, shift=4)
    return mask > 0


def tissue_geojson(mask: np.ndarray, downsample: float, origin: Origin) -> str:
    """An annotation for each fragment, with its holes.

    It is traced on a mask of twice the size, where no part is so thin that a ring touches itself.
    """
    doubled = mask.astype(np.uint8).repeat(2, 0).repeat(2, 1)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    polygons: dict[int, Polygon] = {}
    for number, contour in enumerate(contours):
        parent = hierarchy[0, number, 3]
        ring = (contour[:, 0] + 0.5) * downsample / 2 - origin
        polygons.setdefault(number if parent < 0 else parent, []).append(ring)
    properties = {"objectType": "annotation", "classification": TISSUE}
    return _collection((rings, properties) for rings in polygons.values())


def tiles_geojson(
    coords: np.ndarray, side: float, origin: Origin, kept: np.ndarray, **measured: np.ndarray
) -> str:
    """A tile for each patch, with each of `measured`."""
    corners = coords[:, None] - origin + side * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    features = []
    for number, square in enumerate(corners):
        values = {name: float(f"{column[number]:.6g}") for name, column in measured.items()}
        properties = {
            "objectType": "tile",
            "classification": KEPT if kept[number] else DROPPED,
            "measurements": {name: v if np.isfinite(v) else "NaN" for name, v in values.items()},
        }
        features.append(([square], properties))
    return _collection(features)


def _collection(polygons: Iterable[tuple[Polygon, Properties]]) -> str:
    features = []
    for rings, properties in polygons:
        closed = [np.vstack([ring, ring[:1]]).round(1).tolist() for ring in rings]
        geometry = {"type": "Polygon", "coordinates": closed}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))
