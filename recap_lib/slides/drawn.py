"""A mask that someone drew: which of its classes are kept, and which are cut out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from recap_lib.core.errors import RecapError, SlideError
from recap_lib.slides.outlines import Origin, Polygon, read_shapes

# A class is known only if all of its words are: "No artefact" and "Background liver" are not.
_CUT = (
    r"ignored?|exclu(?:ded?|sion)|art[ie]fact|background|glass|pen|ink|marker|fold(?:ed)?|dust"
    r"|blur(?:red|ry)?|bubble|oof|outoffocus|darkspot|foreignobject|nontissue"
)
_KEEP = r"tissue|tumou?r|metastas[ei]s|normaltissue|foreground|roi|keep|included?"
_NEUTRAL = r"tissue|region|area|annotation|mask|mark(?:ing)?|air|edge|and|black|blue|green|red"
CUT = re.compile(rf"(?=.*(?:{_CUT}))(?:(?:{_CUT}|{_NEUTRAL})s?)+")
KEEP = re.compile(rf"(?:(?:{_KEEP}|region|area|annotation)s?)+(?:mask)?")


@dataclass(frozen=True)
class Drawn:
    keep: list[Polygon]
    leave_out: list[Polygon]


def fate(names: Sequence[str], decided: Mapping[str, str]) -> str | None:
    """Of a polygon with these names: "keep", "cut", or None if its class is not known.

    Its class decides, unless a further name of it is one to cut.
    """
    decided = {name.casefold(): choice for name, choice in decided.items()}
    fates = [decided.get(name.casefold()) or _usual_fate(name) for name in names] or ["keep"]
    return "cut" if "cut" in fates else fates[0]


def _usual_fate(name: str) -> str | None:
    letters = re.sub(r"[\W\d_]", "", name.casefold())
    return "cut" if CUT.fullmatch(letters) else "keep" if KEEP.fullmatch(letters) else None


def read_drawn(path: Path, origin: Origin, decided: Mapping[str, str]) -> Drawn:
    """`decided` is `tissue.mask_classes`."""
    try:
        polygons = [shape for shape in read_shapes(path, origin) if not shape.is_point]
    except RecapError as error:
        raise SlideError(f"Its mask {error}") from error
    if not polygons:
        raise SlideError(
            f"Its mask {path.name} holds no polygon. Draw an area, or remove the file."
        )
    drawn = Drawn([], [])
    for shape in polygons:
        is_kept = fate(shape.names, decided) == "keep" and not shape.is_negative
        (drawn.keep if is_kept else drawn.leave_out).append(shape.rings)
    return drawn
