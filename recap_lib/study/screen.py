"""Screening many labels, and taking one of them on to a study."""

from collections.abc import Sequence

import pandas as pd

from recap_lib.cohort.covariates import plain_cells, stage_level
from recap_lib.cohort.delimited import column_name
from recap_lib.core.errors import RecapError
from recap_lib.core.kernel import is_interactive
from recap_lib.core.progress import long_step
from recap_lib.steps.analysis.screen.screening import screen_table
from recap_lib.study.study import Study, open_study


def screen(study: Study, labels: Sequence[str] | str, by: str | None = None) -> pd.DataFrame:
    """How well the slides predict each of these columns, in each group of the column `by`.

    The columns are `group, label, patients, metric, value, low, high, p, q, reason`, then what the
    `hospital_alone` scores, what was `held_out`, the label's `task`, and `by`.
    """
    study.refresh()
    names = labels if isinstance(labels, str) else [*labels]
    with long_step("screen", speaks=is_interactive()):
        return study.variant({"screen": {"labels": names, "by": by}})[screen_table].copy()


def study_from_screen(study: Study, row: pd.Series) -> Study:
    """The study of one row of `screen`, in a run folder of its own."""
    if not {"group", "label", "task", "by"} <= {*getattr(row, "index", ())}:
        raise RecapError("Give one row of a screen's table, such as table.iloc[0].")
    cohort, label = study.cohort.model_dump(), row["label"]
    by = row["by"] if isinstance(row["by"], str) else ""
    cohort["select"] |= {by: [row["group"]]} if by else {}
    parts = cohort["name"], *[str(row["group"])] * bool(by), label
    cohort["name"] = "".join(c if c.isalnum() else "_" for c in "_".join(parts))
    output, own = study.settings.output, ("label", cohort["columns"].get("label", ""))
    if row["task"] != "survival" and column_name(label) not in map(column_name, own):
        recoded = {column_name(name): changes for name, changes in cohort["recode"].items()}
        recoded["label"] = recoded.pop(column_name(label), {})
        cohort |= {"task": row["task"], "order": (), "classes": {}, "recode": recoded}
        cohort["columns"]["label"] = label
        cohort["covariates"] = [
            name for name in cohort["covariates"] if column_name(name) != column_name(label)
        ]
        if row["task"] == "ordinal":  # the screen read each stage as its number
            cells = (
                open_study(cohort | {"task": "subtype"}, {"output": output})
                .slides["label"]
                .drop_duplicates()
            )
            levels = dict(zip(cells, plain_cells(cells).map(stage_level), strict=True))
            numbers = {cell: "" if pd.isna(n) else f"{n:g}" for cell, n in levels.items() if cell}
            recoded["label"] = numbers | {
                old: numbers.get(new, "") for old, new in recoded["label"].items()
            }
    asked = {"labels": row.attrs.get("labels", [label]), "by": by or None}
    return open_study(cohort, study.settings.model_dump() | {"screen": asked, "threshold": {}})
