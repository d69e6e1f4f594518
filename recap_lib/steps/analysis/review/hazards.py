"""The hazard ratio of a model's risk, alone and adjusted for the covariates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recap_lib.core.titles import capitalised, column_title, model_title
from recap_lib.stats import metrics
from recap_lib.stats.cox import FollowUp, proportionality
from recap_lib.stats.survival import followed_up, risk_ratios
from recap_lib.steps.data.covariates import Covariates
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
    by_fit = log_hazard.groupby(metrics.fits_of(rows))
    spread = by_fit.transform("std")
    z = ((log_hazard - by_fit.transform("mean")) / spread).where(spread > 1e-9, 0)
    return z.groupby(rows["case_id"]).mean()


def hazard_table(
    covariates: Covariates, rows: pd.DataFrame, groups: pd.Series | None
) -> pd.DataFrame:
    """Two Cox models of one model's risk, on the patients who have every covariate."""
    rows = followed_up(rows)
    risk, known = standardised_risk(covariates.patients.task, rows), covariates.table.dropna()
    people = rows.drop_duplicates("case_id").set_index("case_id")
    people = people[people.index.isin(known.index)]
    terms = {
        f"Risk from {model_title(rows['model'].iloc[0])}, per SD": risk[people.index]
        / (risk.std() or 1)
    }
    for name, kind in covariates.kinds.items():
        terms |= _terms(name, kind, known[name][people.index], people["event"])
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


def _terms(name: str, kind: str, values: pd.Series, event: pd.Series) -> dict[str, pd.Series]:
    """Age by the decade, other numbers by their standard deviation, and each level against one:
    the lowest stage with enough events, or the commonest category."""
    is_age, name = name == "age", capitalised(column_title(name))
    if kind == "number" and values.nunique() != 2:
        if is_age:
            return {f"{name}, per 10 years": values / 10}
        return {f"{name}, per SD ({values.std():.3g})": values / values.std()}
    levels = sorted(values.unique())
    order = values.value_counts().index if kind == "category" else levels
    enough = [level for level in order if event[values == level].sum() >= FEWEST_EVENTS]
    reference = next(iter([*enough, *order]), None)
    shown = {level: level if kind == "category" else f"{level:g}" for level in levels}
    return {
        f"{name}: {shown[level]} against {shown[reference]}": values == level
        for level in levels
        if level != reference
    }
