"""What someone marked on a slide, as points or regions, and the patches that those lie in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from recap_lib.slides.outlines import Origin, Polygon, Shape, read_shapes

UNCLASSIFIED, EXCLUSION = "marked", "exclusion"


@dataclass(frozen=True)
class Marks:
    """In level-0 pixels."""

    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # [M, 2]
    regions: tuple[Polygon, ...] = ()

    @classmethod
    def joined(cls, parts: Iterable["Marks"]) -> "Marks":
        parts = [cls(), *parts]
        regions = tuple(region for part in parts for region in part.regions)
        return cls(np.concatenate([part.points for part in parts]), regions)


def read_marks(path: Path, origin: Origin) -> dict[str, Marks]:
    """A file's points and polygons, by their class or else their name, in lower case.

    A negative region is a hole in the larger ones of its class, and an exclusion in those of all.
    """
    by_kind: dict[str, list[Shape]] = {}
    for shape in read_shapes(path, origin):
        by_kind.setdefault((shape.names or [UNCLASSIFIED])[0].casefold(), []).append(shape)
    marks = {}
    for kind, shapes in by_kind.items():
        holes = [shape for shape in shapes if shape.is_negative] + by_kind.get(EXCLUSION, [])
        points = [shape.rings[0][0] for shape in shapes if shape.is_point]
        regions = tuple(
            shape.rings + [hole.rings[0] for hole in holes if _area(hole) < _area(shape)]
            for shape in shapes
            if not (shape.is_point or shape.is_negative)
        )
        marks[kind] = Marks(np.reshape(points, (-1, 2)), regions)
    return marks


def _area(shape: Shape) -> float:
    return cv2.contourArea(shape.rings[0].astype(np.float32))


def marked_patches(marks: Marks, coords: np.ndarray, side: int, min_points: int) -> np.ndarray:
    """Whether each patch holds `min_points` points, or has its centre in a region.

    A region under half a patch in area, such as a cell's outline, counts as a point.
    """
    marked, points = np.zeros(len(coords), bool), [marks.points]
    centres = coords + side / 2
    for region in marks.regions:
        outline, *holes = (ring.astype(np.float32) for ring in region)
        if cv2.contourArea(outline) < side**2 / 2:
            points.append((outline.min(0) + outline.max(0))[None] / 2)
            continue
        near = ((centres >= outline.min(0)) & (centres <= outline.max(0))).all(1)
        for patch in np.flatnonzero(near):
            centre = centres[patch].tolist()
            inside = [cv2.pointPolygonTest(ring, centre, False) >= 0 for ring in (outline, *holes)]
            marked[patch] |= inside[0] and not any(inside[1:])
    return marked | (points_in_patches(np.concatenate(points), coords, side) >= min_points)


def points_in_patches(points: np.ndarray, coords: np.ndarray, side: int) -> np.ndarray:
    """How many each patch holds. Another tool's patches may overlap, or lie on no grid."""
    x, y = points[np.argsort(points[:, 0])].T
    spans = zip(*np.searchsorted(x, [coords[:, 0], coords[:, 0] + side]), coords[:, 1], strict=True)
    return np.array([((y[a:b] >= top) & (y[a:b] < top + side)).sum() for a, b, top in spans])
