"""GeoJSON, as QuPath and TRIDENT use it: reading masks, and writing outlines and scored tiles.

QuPath counts from the corner of a slide's `bounds`, and everything else here from its level 0.
"""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from recap_lib.core.errors import RecapError, SlideError
from recap_lib.core.files import read_text

GEOJSON_SUFFIXES = (".geojson", ".json")
Polygon = list[np.ndarray]  # rings [N, 2]: the outline, then its holes
Origin = tuple[int, int]
Properties = Mapping[str, Any]  # of a feature
LEFT_OUT = re.compile(
    r"ignore|exclude|art[ie]fact|(?<![a-z])(pen|ink|marker|folds?|blur\w*|bubbles?)(?![a-z])",
    re.IGNORECASE,
)
MALFORMED = (RecapError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
TISSUE = {"name": "Tissue", "color": [0, 158, 115]}
KEPT, DROPPED = {"name": "kept", "color": [0, 114, 178]}, {"name": "dropped", "color": [120] * 3}


@dataclass(frozen=True)
class Drawn:
    keep: list[Polygon]
    leave_out: list[Polygon]


def read_drawn(path: Path, origin: Origin) -> Drawn:
    """A class or name such as Ignore* or Artifact marks a polygon to leave out."""
    drawn = Drawn([], [])
    try:
        for properties, _, rings in read_shapes(path, origin, ["Polygon"]):
            kind = properties.get("classification") or ""
            kinds = (kind.get("name"), kind.get("names")) if isinstance(kind, dict) else kind
            name = f"{kinds} {properties.get('name')}"
            (drawn.leave_out if LEFT_OUT.search(name) else drawn.keep).append(rings)
    except MALFORMED as error:
        raise SlideError(
            f"Its mask {path.name} is not valid GeoJSON ({error}). Export it again, or remove it."
        ) from error
    if not (drawn.keep or drawn.leave_out):
        raise SlideError(
            f"Its mask {path.name} holds no polygon. Draw an area, or remove the file."
        )
    return drawn


def read_shapes(
    path: Path, origin: Origin, wanted: Container[str] = ("Point", "Polygon")
) -> Iterator[tuple[Properties, str, Polygon]]:
    """Each shape's properties, type and rings in level-0 pixels. A point is one ring of one."""
    for properties, shape, coordinates in _geometries(json.loads(read_text(path)), {}):
        if shape in wanted:
            is_qupath = properties.keys() & {"objectType", "object_type", "isLocked"}
            given = [[coordinates]] if shape == "Point" else coordinates
            rings = [np.array(ring, float)[:, :2] + (origin if is_qupath else 0) for ring in given]
            if not all(np.isfinite(ring).all() for ring in rings):
                raise ValueError("a coordinate is not a number")
            yield properties, shape, rings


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
