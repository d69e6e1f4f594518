"""What a run's covariates held, and new patients' cells read by that alone.

No other row of the new table changes a patient's values. The rows together can only stop the
prediction, when their median is so far from the run's that they seem to be in another unit.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from recap_lib.cohort.covariates import (
    AMBIGUOUS_COMMA,
    NUMBER,
    STAGE,
    YES_NO,
    Covariate,
    Kind,
    plain_cells,
    stage_level,
)
from recap_lib.cohort.missing import is_missing_label
from recap_lib.core.errors import RecapError, format_list

UNITS: tuple[dict[str, float], ...] = (
    {"\u03bcm": 1e-3, "um": 1e-3, "mm": 1, "cm": 10, "m": 1000},
    {"mg": 1e-3, "g": 1, "kg": 1000},
    {"d": 1, "day": 1, "week": 7, "month": 365.25 / 12, "y": 365.25, "yr": 365.25, "year": 365.25},
)
# A number without a unit is refused if it is so many times below the run's lowest, where the
# run's highest is under NARROW_RANGE times that; and otherwise, so many times below its median.
MAX_TIMES_BELOW_LOW, NARROW_RANGE, MAX_TIMES_BELOW_MEDIAN = 3, 10, 50
MAX_MEDIAN_RATIO, MIN_CELLS_FOR_MEDIAN = 6, 5  # between a table's median and the run's
MIN_LEVEL_PATIENTS = 3  # a level with fewer is rare
DESIGN_SPREAD = 3  # standard deviations, which stand for the range of a run that stored none


@dataclass(frozen=True)
class KnownValues:
    """Of one covariate. It is stored with a run."""

    kind: Kind
    levels: Sequence[str] = ()  # of a category; of a stage, the cells that counted as unknown
    unit: str = ""
    low: float = 0
    high: float = 0
    median: float = 0
    rare: Sequence[str] = ()  # levels that may be one patient's free text, and are not exported

    @classmethod
    def of(cls, name: str, column: Covariate) -> Self:
        """The numbers are rounded, so that they give no patient's value away."""
        known = column.values.dropna()
        if column.kind == "stage":
            return cls(column.kind, column.unread, rare=column.unread)
        if column.kind == "category":
            counts = known.value_counts().sort_index()
            rare = counts.index[counts < MIN_LEVEL_PATIENTS]
            return cls(column.kind, [*counts.index], rare=[*rare])
        step = 10.0 ** math.floor(math.log10(np.ptp(known) or 1)) / 2
        ends = math.floor(known.min() / step) * step, math.ceil(known.max() / step) * step
        low, high = (round(end, 12) for end in ends)
        unit = column.unit or _named_unit(name)
        return cls(column.kind, (), unit, low, high, float(f"{known.median():.1g}"))

    def shared(self) -> Self:
        return replace(
            self, levels=[level for level in self.levels if level not in self.rare], rare=()
        )

    @classmethod
    def of_design(cls, name: str, kind: Kind, design: Sequence[Mapping[str, Any]]) -> Self:
        """For a run that stored only its kinds: what its models' columns tell."""
        columns = [column for column in design if column["name"] == name]
        if kind == "category":
            return cls(kind, sorted({column["is"] for column in columns if column.get("is")}))
        for column in (column for column in columns if "std" in column and kind == "number"):
            reach = DESIGN_SPREAD * column["std"]
            return cls(kind, (), _named_unit(name), column["mean"] - reach, column["mean"] + reach)
        return cls(kind)

    def __str__(self) -> str:
        if self.kind == "number":
            return f"a number from {self.low:.4g} to {self.high:.4g} {self.unit}".strip()
        return (
            "a stage or grade" if self.kind == "stage" else f"one of {format_list(self.levels, 20)}"
        )

    def read(self, name: str, cells: pd.Series, *, same_table: bool = False) -> Covariate:
        """`cells` are indexed by `case_id`. In the `same_table`, a new level is no other spelling,
        and counts as unknown."""
        text, read, unread = plain_cells(cells), {}, []
        for case, cell in text.drop_duplicates().items():
            try:
                read[cell] = self._value(cell)
            except ValueError as cause:
                if same_table and self.kind != "number":
                    unread.append(cell)
                    continue
                raise RecapError(
                    f"cohort.covariates: {name} is '{cell}' for {case}, {cause}. In training it "
                    f"was {self}. Write it in that way, or leave it empty if it is none of that."
                ) from None
        values = text.map(read).astype(object if self.kind == "category" else float)
        bare = values[text.str.contains(r"\d$")]
        comparable = self.median and len(bare) >= MIN_CELLS_FOR_MEDIAN
        ratio = bare.median() / self.median if comparable else 1
        if ratio > 0 and not 1 / MAX_MEDIAN_RATIO < ratio < MAX_MEDIAN_RATIO:
            raise RecapError(
                f"cohort.covariates: {name} is typically {bare.median():g}, and was about "
                f"{self.median:g} in training. Give it in the same unit."
            )
        return Covariate(self.kind, values, unread, self.unit)

    def _value(self, cell: str) -> float | str:
        if self.kind == "category":
            meant = YES_NO.get(cell.removesuffix(".0"), cell)
            alike = [level for level in self.levels if YES_NO.get(level, level) == meant]
            if alike:
                return cell if cell in alike else alike[0]
        if is_missing_label(pd.Series([cell, *self.levels])).iloc[0]:
            return np.nan
        if self.kind == "number":
            return self._number(cell)
        if self.kind == "stage" and (STAGE.fullmatch(cell) or cell in self.levels):
            return stage_level(cell)
        raise ValueError("which the run does not know")

    def _number(self, cell: str) -> float:
        if (self.low, self.high) == (0, 1) and cell in YES_NO:
            return YES_NO[cell] == "yes"
        if not (parts := NUMBER.fullmatch(cell)):
            raise ValueError("which is no number")
        if re.fullmatch(AMBIGUOUS_COMMA, parts["value"]):
            raise ValueError("which could be a fraction or over a thousand")
        value, unit = float(parts["value"].replace(",", ".")), parts["unit"] or ""
        if unit and self.unit:
            return value * _factor(unit, self.unit)
        if unit == "%":
            value /= 100 if self.high <= 1 else 1
        elif unit:
            raise ValueError("and the run does not know its own unit")
        elif self.unit == "%" and 0 < value < 1:
            raise ValueError("which could be a fraction or per cent")
        width = self.high - self.low
        least = self.low - width
        if value > 0 and self.low >= 0:
            if self.high < NARROW_RANGE * self.low:
                least = self.low / MAX_TIMES_BELOW_LOW
            else:
                least = min(self.low or 1, self.median / MAX_TIMES_BELOW_MEDIAN)
        if width and not least <= value <= self.high + width:
            raise ValueError(
                "which is far out of range, as in another unit (if it is right, give the "
                "range's end)"
            )
        return value


def _named_unit(name: str) -> str:
    """As in `size_mm`."""
    last = re.findall(r"[^\W_]+", name)[-1]
    if name == "age":
        return "years"
    return last if last != name and any(last.removesuffix("s") in table for table in UNITS) else ""


def _factor(unit: str, wanted: str) -> float:
    unit, wanted = unit.removesuffix("s"), wanted.removesuffix("s")
    if unit == wanted:
        return 1
    for table in UNITS:
        if unit in table and wanted in table:
            return table[unit] / table[wanted]
    raise ValueError("in a unit that cannot be converted")
