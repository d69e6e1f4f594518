"""The table of slides: recoding it, selecting its rows, and reducing it to a row per patient."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.core.errors import RecapError, format_list, suggest

Wanted = Mapping[str, Sequence[str] | Mapping[Any, Sequence[str]]]  # values, or {"not": values}
Recoding = Mapping[str, Mapping[str, str]]  # by column, the new value of each old one
# A `case_id` is one bag with one label. Where that is a slide or a specimen, and not a patient,
# this column says whose it is. No header is read with a capital, so none has this name.
PATIENT = "Patient"


def recode(table: pd.DataFrame, recoding: Recoding, *, strict: bool = True) -> pd.DataFrame:
    """With each old value, in any letter case, replaced once. A new value of "" is unknown.

    If `strict`, it is an error that the table lacks a column or an old value.
    """
    recoded = table.copy()
    for name, changes in recoding.items():
        if not strict and column_name(name) not in table:
            continue
        column = column_for("cohort.recode", name, table)
        cells = column_cells(table, column)
        keys = cells.map(_comparable)
        present = {*keys}
        if strict and (absent := [old for old in changes if _comparable(old) not in present]):
            hint = suggest(absent[0], sorted({*cells} - {""})) if cells.any() else "It is empty."
            raise RecapError(f"cohort.recode: no row has the {column} '{absent[0]}'. {hint}")
        spelt = {_comparable(new): new for new in changes.values()}
        values = spelt | {_comparable(old): spelt[_comparable(new)] for old, new in changes.items()}
        new = keys[keys.isin(values)].map(values)
        if pd.api.types.is_numeric_dtype(table[column]):
            numbers = pd.to_numeric(new, errors="coerce")
            if len(words := new[numbers.isna() & (new != "")]):
                raise RecapError(
                    f"cohort.recode: {column} holds numbers, so it cannot become "
                    f"'{words.iloc[0]}'. Give a number, or null."
                )
            new = numbers
        recoded[column] = recoded[column].mask(keys.isin(values), new)
    return recoded


def _comparable(value: str) -> str:
    """Plain YAML reads `yes` as true, and a spreadsheet may write 1 as 1.0."""
    value = re.sub(r"^(\d+)[.,]0$", r"\1", value.casefold())
    return {"yes": "true", "no": "false"}.get(value, value)


def select_rows(slides: pd.DataFrame, wanted: Wanted, key: str = "cohort.select") -> pd.DataFrame:
    """The slides that have one of the wanted values in each named column, in any letter case.

    Under `not`, those that have none of them, blank cells included: so the two forms of one list
    share no row, and lose none.
    """
    kept = pd.Series(data=True, index=slides.index)
    for name, choice in wanted.items():
        cells, excludes = column_cells(slides, name, key), isinstance(choice, Mapping)
        values = choice["not"] if isinstance(choice, Mapping) else choice
        among = cells if excludes else cells[kept]
        present = {*among.str.casefold()}
        for value in values:
            if value.casefold() not in present:
                raise RecapError(
                    f"{key}: no row {'' if excludes else 'left '}has the "
                    f"{column_name(name)} '{value}'. {suggest(value, sorted({*among} - {''}))}"
                )
        kept &= cells.str.casefold().isin([value.casefold() for value in values]) != excludes
        if not kept.any():
            raise RecapError(f"{key}: no row is left by {name}. Leave out fewer values.")
    return slides[kept].reset_index(drop=True)


def held_out_cases(slides: pd.DataFrame, wanted: Wanted) -> pd.Series:
    """Those of each patient who has a wanted slide. A blank cell is no evidence of another site."""
    chosen = select_rows(slides, wanted, "folds.holdout")
    for name in wanted:
        chosen = chosen[column_cells(chosen, name, "folds.holdout") != ""]
    person = PATIENT if PATIENT in slides else "case_id"
    return slides["case_id"][slides[person].isin(chosen[person])]


def excluded_examples(slides: pd.DataFrame, wanted: Wanted) -> set[str]:
    """A patient for each value under `not`. A part of the table needs them, or the value would be
    taken for a misspelling."""
    return {
        case
        for name, choice in wanted.items()
        if isinstance(choice, Mapping)
        for value in choice["not"]
        for case in slides["case_id"][
            column_cells(slides, name).str.casefold() == value.casefold()
        ][:1]
    }


def column_for(setting: str, name: str, slides: pd.DataFrame) -> str:
    """The table's column that a setting names, in any spelling."""
    if (column := column_name(name)) not in slides:
        hint = suggest(column, slides.columns)[:300]
        raise RecapError(f"{setting}: the table has no column '{name}'. {hint}")
    return column


def column_cells(slides: pd.DataFrame, name: str, key: str = "cohort.select") -> pd.Series:
    return slides[column_for(key, name, slides)].map(
        lambda cell: cell if isinstance(cell, str) else "" if pd.isna(cell) else f"{cell:g}"
    )


def to_patients(slides: pd.DataFrame) -> pd.DataFrame:
    """A row per patient, indexed by `case_id`: label, age, sex, specimen and slide count."""
    grouped = slides.groupby("case_id")
    return pd.DataFrame(
        {
            "label": per_patient(slides, "label"),
            "age": grouped["age"].min(),
            "sex": per_patient(slides, "sex"),
            "specimen": grouped["specimen"].agg(lambda sites: ", ".join(sorted({*sites} - {""}))),
            "slides": grouped.size(),
        }
    )


def patient_of(slides: pd.DataFrame) -> pd.Series:
    """By `case_id`, whose it is: the same id, unless the cases are slides or specimens."""
    return slides.get(PATIENT, slides["case_id"]).groupby(slides["case_id"]).first()


def per_whole_patient(slides: pd.DataFrame, column: str) -> pd.Series:
    """By `case_id`, the one value that all cases of its patient have in a column."""
    return patient_of(slides).map(per_patient(slides, column, PATIENT))


def per_patient(slides: pd.DataFrame, column: str, ids: str = "case_id") -> pd.Series:
    """The one value that each patient has in a column, or "" where they have none."""
    whose = slides.get(ids, slides["case_id"])
    values = slides[column].astype(object).fillna("").astype(str).groupby(whose)
    distinct = values.agg(lambda cells: sorted({*cells} - {""}))
    if len(mixed := distinct[distinct.map(len) > 1]):
        by_slide = " If each slide has a label of its own, set cohort.labels_by to slide."
        raise RecapError(
            f"Patient '{mixed.index[0]}' has more than one {column}: {format_list(mixed.iloc[0])} "
            f"({len(mixed)} such patients in all). A patient's slides stay together, "
            f"so give them one {column} in the table.{by_slide * (column == 'label')}"
        )
    return distinct.map(lambda cells: cells[0] if cells else "")
