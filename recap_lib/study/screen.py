"""Screening many labels, and taking one of them on to a study."""

import re
from collections.abc import Sequence
from zlib import crc32

import pandas as pd

from recap_lib.cohort.covariates import read_covariate
from recap_lib.cohort.delimited import column_name
from recap_lib.core.errors import RecapError
from recap_lib.core.kernel import is_interactive
from recap_lib.core.progress import long_step
from recap_lib.steps.analysis.screen.outcomes import Outcome
from recap_lib.steps.analysis.screen.screening import questions, screen_table
from recap_lib.steps.data.patients import held_out_patients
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
    cohort = study.cohort.model_dump()
    label = row["label"]
    by = row["by"] if pd.notna(row["by"]) else ""
    group, settings = str(row["group"]), study.settings.model_dump()
    settings |= {"screen": {"labels": row.attrs.get("labels", [label]), "by": by or None}}
    cohort["select"] |= {by: [group]} if by else {}
    name = "_".join([cohort["name"], *[group] * bool(by), label])
    plain = re.sub(r"[^\w .+()-]", "_", name).rstrip(" .")
    cohort["name"] = plain + f"_{crc32(name.encode()):x}" * (plain != name)
    own = "label", cohort["columns"].get("label", "")
    if row["task"] != "survival" and column_name(label) not in map(column_name, own):
        recoded = {column_name(name): changes for name, changes in cohort["recode"].items()}
        recoded["label"] = earlier = recoded.pop(column_name(label), {})
        cohort |= {"task": row["task"], "order": (), "classes": {}, "recode": recoded}
        cohort["columns"]["label"], settings["threshold"] = label, {}
        cohort["covariates"] = [
            name for name in cohort["covariates"] if column_name(name) != column_name(label)
        ]
        if row["task"] != "regression":
            whole = open_study(cohort | {"task": "subtype"}, {"output": settings["output"]})
            outcomes, slides = study.variant({"screen": {"labels": [label], "by": by or None}})[
                questions
            ]
            screened = outcomes[label].among(slides.index[slides["group"] == group])[0]
            changes = _as_screened(label, whole.slides["label"], screened)
            recoded["label"] = changes | {
                old: changes.get(new, new) for old, new in earlier.items()
            }
    if study.settings.folds.holdout:
        selected = open_study(cohort, {"output": settings["output"]}).slides["case_id"]
        if not selected.isin(study[held_out_patients].table.index).any():
            settings["folds"]["holdout"] = {}
    return open_study(cohort, settings)


def _as_screened(label: str, cells: pd.Series, screened: Outcome) -> dict[str, str]:
    """The recoding that gives the screen's classes: `Y` is `yes`, a stage is its number, and a
    class that was too small is unknown."""
    cells = cells[cells != ""]
    values = read_covariate(label, cells).values
    is_subtype = screened.task == "subtype"
    values = values.where(values.isin(screened.table["value"])) if is_subtype else values
    names = values.map(lambda value: value if isinstance(value, str) else f"{value:g}")
    if is_subtype:  # a class that has one spelling keeps it
        names = cells.where(cells.groupby(names).transform("nunique") == 1, names)
    pairs = zip(cells, names.where(values.notna(), ""), strict=True)
    return {cell: name for cell, name in pairs if cell != name}
