"""The hazard ratio of a model's risk, alone and adjusted for the covariates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recap_lib.core.titles import capitalised, column_title, model_title
from recap_lib.stats import fold_scores
from recap_lib.stats.cox import FollowUp, proportionality
from recap_lib.stats.survival import followed_up, risk_ratios
from recap_lib.steps.data.covariates import Covariates
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.tasks import Task

FEWEST_EVENTS = 5  # in the level that the others are compared with


def first_of_slide_alone(models: Mapping[str, Any]) -> str | None:
    """Never the best, which would be a choice made on the test patients."""
    others = {
        n for n, model in models.items() if model.reads_report() or model.reads_any("covariates")
    }
    return next((name for name in models if name not in others), None)


def standardised_risk(task: Task, rows: pd.DataFrame) -> pd.Series:
    """By `case_id`, the mean log hazard, in standard deviations of its own fit's."""
    log_hazard = pd.Series(task.logits_of(task.read(rows)[1]).mean(1), rows.index)
    by_fit = log_hazard.groupby(fold_scores.fits_of(rows))
    spread = by_fit.transform("std")
    z = ((log_hazard - by_fit.transform("mean")) / spread).where(spread > 1e-9, 0)
    return z.groupby(rows["case_id"]).mean()


def _complete(covariates: Covariates, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows, and the covariates, of the patients who have all of them."""
    known, people = covariates.table.dropna(), rows.drop_duplicates("case_id").set_index("case_id")
    people = people[people.index.isin(known.index)]
    return people, known.loc[people.index]


def hazard_table(
    covariates: Covariates,
    rows: pd.DataFrame,
    groups: pd.Series | None,
    like: Evaluation | None = None,
) -> pd.DataFrame:
    """Two Cox models of one model's risk, on the patients who have every covariate. The covariates'
    units and reference levels are those of the cohort that it is `like`."""
    rows = followed_up(rows)
    risk = standardised_risk(covariates.patients.task, rows)
    people, known = _complete(covariates, rows)
    others, basis = _complete(like.bags.covariates, like.rows) if like else (people, known)
    title = f"Risk from {model_title(rows['model'].iloc[0])}, per SD"
    terms = {title: risk[people.index] / (risk.std() or 1)}
    for name, kind in covariates.kinds.items():
        terms |= _terms(name, kind, known[name], basis[name], others["event"])
    design = pd.DataFrame(terms, people.index)
    designs = {"Unadjusted": design.iloc[:, :1], **({"Adjusted": design} if len(terms) > 1 else {})}
    tables, truth = [], FollowUp.of(people)
    for title, columns in designs.items():
        ratios = risk_ratios(people.reset_index(), columns, groups).drop(columns="inflation")
        ratios.insert(0, "model", title)
        constant = proportionality(truth, columns, ratios["value"], people.get("fold"))
        counts = {"patients": len(people), "events": int(people["event"].sum())}
        tables.append(ratios.assign(**counts, proportional_p=constant))
    return pd.concat(tables, ignore_index=True)


def _terms(
    name: str, kind: str, values: pd.Series, basis: pd.Series, event: pd.Series
) -> dict[str, pd.Series]:
    """Age by the decade, other numbers by their standard deviation, and each level against one:
    the lowest stage with enough events, or the commonest category."""
    is_age, name = name == "age", capitalised(column_title(name))
    if kind == "number" and basis.nunique() != 2:
        if is_age:
            return {f"{name}, per 10 years": values / 10}
        return {f"{name}, per SD ({basis.std():.3g})": values / basis.std()}
    levels = sorted(basis.unique())
    order = basis.value_counts().index if kind == "category" else levels
    enough = [level for level in order if event[basis == level].sum() >= FEWEST_EVENTS]
    reference = next(iter([*enough, *order]), None)
    shown = {level: level if kind == "category" else f"{level:g}" for level in levels}
    return {
        f"{name}: {shown[level]} against {shown[reference]}": values == level
        for level in levels
        if level != reference
    }
