"""Published splits, read from `folds.file`."""

from pathlib import Path

import pandas as pd

from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.folds import Split, with_validation
from recap_lib.cohort.ids import patient_id, slide_ids
from recap_lib.cohort.table import per_patient
from recap_lib.cohort.values import MISSING
from recap_lib.errors import RecapError, some

ROLE_OF = {"train": "train", "training": "train", "test": "test", "testing": "test"}
ROLE_OF |= dict.fromkeys(("val", "valid", "validation"), "validation")


def read_splits(
    path: Path, slides: pd.DataFrame, validation: float, seed: int, *, encoding: str | None = None
) -> list[Split]:
    """A patient with several roles in a split keeps the first of test, validation and train.

    A split that names no validation patients gets some from its training patients.
    """
    labels = per_patient(slides, "label")
    labels, splits = labels[labels != ""], []
    rows = _read_roles(path, slides, encoding)
    in_order = sorted(rows.groupby("fold"), key=lambda group: (len(group[0]), group[0]))
    for fold, (name, members) in enumerate(in_order):
        test, validating, train = (
            {*members["case_id"][members["role"] == role]} & {*labels.index}
            for role in ("test", "validation", "train")
        )
        validating, train = validating - test, train - test - validating
        if not (test and train):
            raise RecapError(
                f"{path}: split '{name}' has no labelled patient of the table to "
                f"{'train' if test else 'test'} on. Correct the file, or remove folds.file."
            )
        if validating:
            splits.append(Split(fold, *(tuple(sorted(role)) for role in (train, validating, test))))
        else:
            used = labels[sorted(train | test)]
            splits.append(with_validation(fold, used, used.index.isin(test), validation, seed))
    return splits


def _read_roles(path: Path, slides: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    """`fold, role, case_id`, from any of the three layouts in docs/tables.md."""
    try:
        table, key = read_delimited(path, ["case_id"], encoding=encoding), "case_id"
    except RecapError:
        table, key = read_delimited(path, ["slide_id"], encoding=encoding), "slide_id"
    table[key] = table[key].map(patient_id) if key == "case_id" else slide_ids(table[key])
    case_of = dict(zip(slides[key], slides["case_id"], strict=True))
    if not table[key].isin(case_of).any():
        raise RecapError(
            f"{path} has ids such as {some(table[key], 2)}, and the table {some(case_of, 2)}. "
            f"Make their {key}s the same."
        )
    table = table.assign(case_id=table[key].map(case_of)).dropna(subset="case_id")
    if "fold" in table and table["fold"].str.lower().isin(ROLE_OF).any() and "role" not in table:
        table = table.assign(role=table["fold"], fold="1")  # one split, under that name
    if "fold" in table and "role" not in table:  # each patient's test fold
        folds = sorted({*table["fold"]} - MISSING)
        roles = {
            name: table["fold"].map({**dict.fromkeys(folds, "train"), name: "test"})
            for name in folds
        }
        table = pd.DataFrame({"case_id": table["case_id"], **roles}).fillna("")
    if "role" not in table:  # a column per split
        names = [name for name in table if table[name].str.lower().isin(ROLE_OF).any()]
        table = table.melt("case_id", names, "fold", "role", ignore_index=False).astype(str)
    table = table[~table["role"].str.lower().isin(MISSING)]
    if table.empty or "fold" not in table:
        raise RecapError(
            f"{path} holds no splits. Give a column per split with train, val or test in it, or a "
            "`fold` column."
        )
    if len(bad := table[~table["role"].str.lower().isin(ROLE_OF)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {bad['role'].iloc[0]!r} is not a role. "
            "Give train, val or test, or leave it empty."
        )
    return table.assign(role=table["role"].str.lower().map(ROLE_OF))
