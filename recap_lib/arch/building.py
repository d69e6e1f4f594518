"""Step 21: new bags from `cohort.figures`."""

from itertools import chain
from pathlib import Path

import pandas as pd

from recap_lib.arch.data import generated
from recap_lib.captioning.building.review import Review, cut_figures
from recap_lib.captioning.building.sources import find_figures
from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve, write_text
from recap_lib.core.spreadsheet import to_csv
from recap_lib.study.workspace import CaptionStudy, once


def review_table(study: CaptionStudy) -> Path:
    """For a person to edit. Once edited, it is never rewritten."""
    return study.folder / "review" / "panels.csv"


@once
def build_bags(study: CaptionStudy) -> Review | None:
    """Cut every figure into panels under review/, and list them in review/panels.csv."""
    folder, settings = generated(study), study.settings.panels
    paths = [folder / "figures"] if folder else [resolve(path) for path in study.cohort.figures]
    if absent := [path for path in paths if not path.exists()]:
        raise RecapError(f"cohort.figures: {absent[0]} does not exist. Correct the path.")
    if not paths:
        return None
    figures = chain.from_iterable(find_figures(path, settings.journals) for path in paths)
    review = cut_figures(figures, review_table(study).parent, settings.min_side_px)
    text = "\ufeff" + to_csv(review.panels)  # Excel needs the BOM
    _write_unless_edited(review_table(study), text)
    return review


def _write_unless_edited(table: Path, text: str) -> None:
    """Always write `suggested.csv`, and `table` too unless the user has edited it."""
    suggested = table.with_name("suggested.csv")
    if not table.exists() or (suggested.exists() and suggested.read_bytes() == table.read_bytes()):
        write_text(table, text)
    write_text(suggested, text)


def review_summary(study: CaptionStudy, review: Review) -> str:
    panels, table = review.panels, review_table(study)
    edited = table.read_bytes() != table.with_name("suggested.csv").read_bytes()
    where = (
        "panels.csv has your edits and was left alone; suggested.csv" if edited else "panels.csv"
    )
    return (
        f"{panels['bag'].nunique()} figures gave {len(panels)} panels, of which "
        f"{(panels['keep'] == 'yes').sum()} look like histology. In the run's review folder, "
        f"{where} lists them."
    )


def skipped_figures(review: Review) -> pd.DataFrame:
    return pd.DataFrame(review.problems, columns=["figure or document", "reason"])
