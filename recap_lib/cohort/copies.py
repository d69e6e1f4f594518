"""Whether a covariate is the outcome under another name."""

import math

import numpy as np
import pandas as pd

MIN_AGREEMENT = 0.95  # a correlation that no finding at baseline has with an outcome
MIN_PATIENTS, MIN_ARRANGEMENTS = 16, 10_000  # with fewer, they can agree by chance


def copies_number(values: pd.Series, outcome: pd.Series) -> bool:
    """Whether it has the outcome's order: in any unit, in either direction, or in bands."""
    both = values.notna() & outcome.notna()
    values, outcome = values[both], outcome[both]
    if values.dtype == object:
        if 3 * values.nunique() > len(values):  # each level would only repeat its own patients
            return False
        values = outcome.groupby(values).transform("median")
    counts = values.value_counts()
    if outcome.nunique() < 2 or not _is_enough(
        len(values), min(len(values) - counts.max(), len(values) // 2)
    ):
        return False
    unequal = 1 - (counts * (counts - 1)).sum() / (len(values) * (len(values) - 1))  # of the pairs
    in_order = values.corr(outcome, "kendall") / unequal**0.5
    return max(abs(in_order), abs(values.corr(outcome, "spearman"))) >= MIN_AGREEMENT


def copied_class(values: pd.Series, labels: pd.Series) -> str:
    """A class that it tells from all the others: by its levels, by a cut, or by being unknown.
    "" if there is none."""
    for label in labels.unique():
        member, known = labels == label, values.notna()
        rules = (_by_level,) if values.dtype == object else (_by_level, _by_cut)
        guesses = [known, ~known, *(rule(values[known], member[known]) for rule in rules)]
        if any(_agree(guess, member[guess.index]) for guess in guesses):
            return str(label)
    return ""


def _is_enough(patients: int, members: int) -> bool:
    return patients >= MIN_PATIENTS and math.comb(patients, int(members)) >= MIN_ARRANGEMENTS


def _by_level(values: pd.Series, member: pd.Series) -> pd.Series:
    """Whether most other patients of the same value are members."""
    levels = member.groupby(values)
    return 2 * (levels.transform("sum") - member) > levels.transform("size") - 1


def _by_cut(values: pd.Series, member: pd.Series) -> pd.Series:
    """Whether a patient is among as many as there are members, from the members' end."""
    high = values[member].mean() > values[~member].mean()
    return values.rank(ascending=not high) <= member.sum()


def _agree(a: pd.Series, b: pd.Series) -> bool:
    enough = _is_enough(len(b), b.sum())
    return enough and a.nunique() > 1 and np.corrcoef(a, b)[0, 1] >= MIN_AGREEMENT
