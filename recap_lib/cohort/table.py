"""The table of slides: selecting its rows, and reducing it to a row per patient."""

from collections.abc import Mapping, Sequence

import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.errors import RecapError, some, suggest


def select_rows(slides: pd.DataFrame, wanted: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The slides that have one of the wanted values in each named column, in any letter case."""
    for name, values in wanted.items():
        if (column := column_name(name)) not in slides:
            raise RecapError(
                f"cohort.select: the table has no column '{name}'. "
                f"{suggest(column, slides.columns)[:300]}"
            )
        cells = slides[column].map(lambda cell: cell if isinstance(cell, str) else f"{cell:g}")
        for value in values:
            if value.casefold() not in {*cells.str.casefold()}:
                raise RecapError(
                    f"cohort.select: no row left has the {column} '{value}'. "
                    f"Choose from: {some(sorted({*cells} - {''}), 12)}."
                )
        slides = slides[cells.str.casefold().isin([value.casefold() for value in values])]
    return slides.reset_index(drop=True)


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


def per_patient(slides: pd.DataFrame, column: str) -> pd.Series:
    """The one value that each patient has in a column, or "" where they have none."""
    values = slides[column].astype(object).fillna("").astype(str).groupby(slides["case_id"])
    distinct = values.agg(lambda cells: sorted({*cells} - {""}))
    if len(mixed := distinct[distinct.map(len) > 1]):
        raise RecapError(
            f"Patient '{mixed.index[0]}' has more than one {column}: {some(mixed.iloc[0])} "
            f"({len(mixed)} such patients in all). A patient's slides form one bag, "
            f"so give them one {column} in the table."
        )
    return distinct.map(lambda cells: cells[0] if cells else "")
