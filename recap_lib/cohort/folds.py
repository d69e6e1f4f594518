"""Stratified folds that never split a patient, each with a validation split of its own."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recap_lib.cohort.table import column_for, patient_of, per_patient, per_whole_patient
from recap_lib.core.errors import RecapError
from recap_lib.params import Folds

ROLES = ("train", "validation", "test")
RARE_CLASS = (
    "The class {label} has {count} of the patients, fewer than the {folds} folds, so it gets no "
    "AUC or verdict of its own. Add patients, merge it with another class, or lower folds.k."
)


@dataclass(frozen=True)
class Split:
    """The `case_id`s of one fold. Validation patients come out of the training fold."""

    fold: int
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]

    def among(self, cases: set[str], groups: pd.Series | None = None) -> "Split":
        """Without the cases that dropped out. If none is left to validate on, the last to train on
        takes that role, with the others of its group."""
        roles = ([case for case in getattr(self, role) if case in cases] for role in ROLES)
        train, validation, test = roles
        if not validation and len(train) > 1:
            last = train[-1]
            validation = (
                [last] if groups is None else [c for c in train if groups[c] == groups[last]]
            )
            train = [case for case in train if case not in validation]
        if test and not (train and validation):
            raise RecapError(
                f"Fold {self.fold} has too few usable patients left to train on. "
                "Mend the failed slides in slides.csv, or add patients."
            )
        return Split(self.fold, tuple(train), tuple(validation), tuple(test))

    def joining(self, twins: Iterable[Sequence[str]]) -> "Split":
        """With each set of patients in the role of its first."""
        role_of = {case: role for role in ROLES for case in getattr(self, role)}
        for cases in ([case for case in cases if case in role_of] for cases in twins):
            role_of |= dict.fromkeys(cases, role_of[cases[0]]) if cases else {}
        roles = (tuple(case for case in role_of if role_of[case] == role) for role in ROLES)
        return Split(self.fold, *roles)


def make_splits(slides: pd.DataFrame, settings: Folds, seed: int) -> list[Split]:
    """Split the labelled patients. Patients who share a `group_by` value share a test fold."""
    labels = per_patient(slides, "label")
    labels = labels[labels != ""]
    column = column_for("folds.group_by", settings.group_by, slides)
    people = patient_of(slides)
    if column in ("case_id", "slide_id"):
        column, groups = "case_id", people[labels.index]
    else:
        groups = per_whole_patient(slides, column)[labels.index]
    if groups.nunique() < settings.k:
        units = "labelled patients"
        units = units if column == "case_id" else f"values of {column} among the {units}"
        raise RecapError(
            f"{settings.k} folds need as many {units}, and "
            f"there are {groups.nunique()}. Lower folds.k, or add patients."
        )
    fold_of = _assign(labels, groups, settings.k, seed)
    return [
        with_validation(fold, labels, fold_of == fold, settings.validation, seed, people)
        for fold in range(settings.k)
    ]


def _assign(labels: pd.Series, groups: pd.Series, k: int, seed: int) -> np.ndarray:
    """Each patient's test fold."""
    if groups.is_unique:  # deal each class out in turn, so even a rare one is spread evenly
        shuffled = np.random.default_rng(seed).permutation(len(labels))
        order = shuffled[np.argsort(labels.to_numpy()[shuffled], kind="stable")]
        return np.argsort(order) % k
    from sklearn.model_selection import StratifiedGroupKFold

    if labels.value_counts().max() < k:
        raise RecapError(f"No class has {k} patients, one for each fold. Lower folds.k.")
    fold_of = np.zeros(len(labels), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # see missing_classes
        splitter = StratifiedGroupKFold(k, shuffle=True, random_state=seed)
        for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
            fold_of[test] = fold
    return fold_of


def with_validation(
    fold: int, labels: pd.Series, tested: np.ndarray, share: float, seed: int, people: pd.Series
) -> Split:
    """Split the patients who are not `tested`, class by class. `people` has each case's patient,
    and one with several classes counts in the rarest."""
    rest, random = labels[~tested], np.random.default_rng([seed, fold])
    rarity = rest.map(rest.value_counts())
    strata = rest[rarity.groupby(people).idxmin()].sort_index()
    drawn: list[str] = []
    for _, members in strata.groupby(strata):
        count = min(max(1, round(share * len(members))), len(members) - 1)
        drawn += random.permutation(members.index).tolist()[:count]
    validates = people[rest.index].isin(people[drawn])
    roles = rest.index[~validates], rest.index[validates], labels.index[tested]
    return Split(fold, *map(tuple, roles))


def splits_table(splits: list[Split], labels: pd.Series) -> pd.DataFrame:
    """A row per fold and patient: `fold, role, case_id, label`."""
    rows = [
        (split.fold, role, case, labels[case])
        for split in splits
        for role in ROLES
        for case in getattr(split, role)
    ]
    return pd.DataFrame(rows, columns=["fold", "role", "case_id", "label"])


def missing_classes(
    table: pd.DataFrame, needed: Collection[str] = (), too_few: str = RARE_CLASS
) -> list[str]:
    """A sentence for each class that some fold of a `splits_table` cannot learn or cannot test.

    If only some classes are `needed`, the others are not mentioned.
    """
    tested, folds = table[table["role"] == "test"], table["fold"].nunique()
    labels = sorted(label for label in {*table["label"]} if label in needed or not needed)
    counts = tested["label"].value_counts() if tested["case_id"].is_unique else {}
    rare = [label for label in labels if 0 < counts.get(label, 0) < folds]
    sentences = [too_few.format(label=label, count=counts[label], folds=folds) for label in rare]
    effects = {"train": "so that fold's models cannot learn it", "test": "and no pairs with one"}
    return sentences + [
        f"Fold {fold} has no {label} patient to {role} on, {effect}."
        for fold, rows in table.groupby("fold")
        for role, effect in effects.items()
        for label in labels
        if label not in {*rows["label"][rows["role"] == role], *rare}
    ]
