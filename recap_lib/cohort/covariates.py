"""A clinical column as people write it, read as numbers, as stages or as categories."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from recap_lib.cohort.missing import is_missing_label
from recap_lib.core.errors import RecapError, format_list

Kind = Literal["number", "stage", "category"]

MIN_KIND_SHARE = 0.8  # the share of its filled cells that decides what kind a column is
MAX_CATEGORIES = 20  # beyond which the values must repeat, or they are ids
ROMAN = ("0", "i", "ii", "iii", "iv")
STAGE = re.compile(
    r"(?:(?:ajcc|figo|uicc|who|isup|pathologic(?:al)?|clinical|stage|stadium|grade|st\.?)[ :_-]*)*"
    r"[cpyr]{0,2}[tnmg]? ?(?P<level>(?<=t)(?:is|a)|iv|i{1,3}|[0-4]|x)"
    r"(?:[.,]0|[ -]?(?:[a-es]|mic?)[1-3]?)?(?: ?\([^()]*\)|,? nos)?"
)
NUMBER = re.compile(
    r"[<>=~\u2264\u2265 ]*(?P<value>[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\+? ?"
    r"(?P<unit>%|[^\W\d][^\s\d]*\d?)?"
)
AMBIGUOUS_COMMA = r"-?[1-9]\d{0,2},\d{3}"  # 1,200
YES_NO = dict.fromkeys(("y", "yes", "true", "1"), "yes")
YES_NO |= dict.fromkeys(("n", "no", "false", "0"), "no")


@dataclass(frozen=True)
class Covariate:
    kind: Kind
    values: pd.Series  # floats, or text for categories; NaN where unknown
    unread: list[str]  # cells of a stage that name none, and count as unknown
    unit: str = ""


def read_covariate(name: str, cells: pd.Series) -> Covariate:
    """Of a training cohort. `cells` are indexed by `case_id`.

    A stage, a grade or a T, N or M category becomes its number: `Stage IIIA` and `3a` are both 3.
    """
    text = plain_cells(cells)
    text = text.mask(is_missing_label(text), "")
    filled, unit = text[text != ""], ""
    if (kind := _kind(name, filled)) == "number":
        values, unit = _numbers(name, filled)
    elif kind == "stage":
        values = filled.map(stage_level)
    else:
        answers = filled.map(YES_NO)
        is_question = answers.nunique() == 2 or answers.notna().all()
        values = answers.fillna(filled) if is_question else filled
    read = text.map(dict(zip(filled, values, strict=True)))
    unread = [cell for cell in sorted({*filled}) if kind == "stage" and not STAGE.fullmatch(cell)]
    return Covariate(kind, read.astype(object if kind == "category" else float), unread, unit)


def plain_cells(cells: pd.Series) -> pd.Series:
    text = cells.map(lambda cell: "" if pd.isna(cell) else str(cell)).astype(object)
    text = text.str.strip().str.replace(r"\s+", " ", regex=True)
    text = text.str.normalize("NFKC").str.replace("\u2212", "-")  # the numeral III as one sign
    return text.str.casefold()


def _kind(name: str, filled: pd.Series) -> Kind:
    parts = filled.str.extract(f"^{NUMBER.pattern}$")
    are_stages = filled.map(STAGE.fullmatch).notna().mean() >= MIN_KIND_SHARE
    substages = parts["unit"].str.fullmatch("[a-e][1-3]?", na=False).any()
    if are_stages and (re.search("stag|stadium|grad", name) or substages):
        return "stage"
    if parts["value"].notna().mean() >= MIN_KIND_SHARE:
        return "number"
    if are_stages:
        return "stage"
    if filled.nunique() > max(MAX_CATEGORIES, len(filled) / 2):
        raise RecapError(
            f"cohort.covariates: {name} has {filled.nunique():,} different values, such as "
            f"{format_list(filled, 3)}, and they are not numbers. Ids, dates and free text cannot "
            "be covariates: remove it, or group its values."
        )
    return "category"


def stage_level(cell: str) -> float:
    if not (match := STAGE.fullmatch(cell)) or match["level"] == "x":  # not assessed
        return np.nan
    level = match["level"]
    return ROMAN.index(level) if level in ROMAN else int(level) if level.isdigit() else 0


def _numbers(name: str, filled: pd.Series) -> tuple[pd.Series, str]:
    """With their unit. A limit such as `>90` counts as its number."""
    parts = filled.str.extract(f"^{NUMBER.pattern}$")
    where = f"cohort.covariates: {name}"
    if len(bad := filled[parts["value"].isna()]):
        raise RecapError(
            f"{where} holds numbers, but is '{bad.iloc[0]}' for {bad.index[0]} ({len(bad)} such "
            "cells). Give a number, or leave it empty."
        )
    if len(units := parts["unit"].dropna().unique()) > 1:
        raise RecapError(f"{where} has numbers in {format_list(units)}. Give them all in one unit.")
    commas = parts["value"][parts["value"].str.contains(",")]
    if len(commas) and commas.str.fullmatch(AMBIGUOUS_COMMA).all():
        raise RecapError(
            f"{where} is '{commas.iloc[0]}' for {commas.index[0]}, which could be a fraction or "
            "over a thousand. Write it without a separator, or with a decimal point."
        )
    values = parts["value"].str.replace(",", ".").map(float).astype(float)
    bare = values[parts["unit"].isna() & values.between(0, 1, inclusive="neither")]
    if [*units] == ["%"] and len(bare):
        raise RecapError(
            f"{where} has two scales: fractions such as {bare.iloc[0]:g} for {bare.index[0]}, and "
            f"per cent such as '{filled[parts['unit'].notna()].iloc[0]}'. Write % on all or none."
        )
    return values, "".join(units)
