"""Covariates as columns of numbers, laid out by the training patients alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MIN_LEVEL_PATIENTS = 5  # training patients who share a value, for it to get a column
MAX_LEVELS = 6  # a number with no more, such as a stage, need not act in even steps
MAX_Z_SCORE = 5  # standard deviations, at which a number is clipped

Row = Mapping[str, float | str | None]  # one patient's covariates; None where unknown
Design = list[dict[str, Any]]  # plain data, so that it is stored with a fit


def fit_design(rows: Sequence[Row]) -> Design:
    """A number gets a standardised column. A category, a level of a stage, and being unknown each
    get an indicator, which is centred on the training patients who have a value."""
    design: Design = []
    for name in rows[0]:
        known = [value for row in rows if (value := row[name]) is not None]
        counts = Counter(known)
        is_number = len(counts) > 1 and not isinstance(known[0], str)
        if is_number:
            numbers = np.array(known, float)
            design.append({"name": name, "mean": numbers.mean(), "std": numbers.std()})
        if not is_number or 2 < len(counts) <= MAX_LEVELS:
            design += [
                {"name": name, "is": value, "mean": count / len(known)}
                for value, count in sorted(counts.items())
                if MIN_LEVEL_PATIENTS <= count < len(known)
            ]
        if min(len(rows) - len(known), len(known)) >= MIN_LEVEL_PATIENTS:
            design.append({"name": name, "is": None})
    return design


def apply_design(design: Design, rows: Sequence[Row]) -> np.ndarray:
    """[patients, columns]. An unknown value is the training patients' mean."""
    cells = [[_cell(column, row.get(column["name"])) for column in design] for row in rows]
    return np.array(cells, float).reshape(len(rows), len(design))


def _cell(column: Mapping[str, Any], value: Any) -> float:
    if "mean" not in column:
        return value is None
    if value is None:
        return 0
    if "is" in column:
        return (value == column["is"]) - column["mean"]
    return max(-MAX_Z_SCORE, min(MAX_Z_SCORE, (value - column["mean"]) / column["std"]))
