"""The hazard ratio of a model's risk, alone and adjusted for the covariates."""

from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.stats import metrics
from recap_lib.stats.survival import followed_up, risk_ratios
from recap_lib.study import prediction, training
from recap_lib.study.covariates import covariate_kinds, covariates
from recap_lib.study.folds import held_out_groups
from recap_lib.study.result import Result, check_results, planned
from recap_lib.study.workspace import Study, once
from recap_lib.tasks import Task

FEWEST_EVENTS = 5  # in the level that the others are compared with


def _reads_slide_alone(model: Any) -> bool:
    return not (model.reads_report() or model.reads_any("covariates"))


def slide_result(study: Study) -> Result:
    """The first of `train.models` that reads the image alone, or else `linear`. Never the best,
    which would be a choice made on the test patients."""
    listed = (r for r in training.results(study).values() if _reads_slide_alone(r.recipe.model))
    return next(listed, None) or planned(study, "linear")


def hazard_ratios(result: Result) -> pd.DataFrame:
    """Two Cox models of a survival result's out-of-fold risk: alone, and with the covariates.

    The columns are `model, term, value, low, high, p, patients, events`; `plots.forest` draws them.
    """
    check_results(result)
    if not result.study.task.reads_follow_up:
        raise RecapError("Hazard ratios need a time and an event, so `task: survival`.")
    return _ratios(result.study, result.predictions, held_out_groups(result.study))


@once
def adjusted_hazards(study: Study) -> pd.DataFrame:
    """hazard_ratios.csv, for the slide's risk. Empty for another task, and for new patients
    whose run has no model of the image alone."""
    if not study.task.reads_follow_up:
        return pd.DataFrame()
    if study.trained:
        models, rows = prediction.run_models(study), prediction.scored_rows(study)
        first = next((name for name in models if _reads_slide_alone(models[name])), None)
        if (rows := rows[rows["model"] == first]).empty:
            return pd.DataFrame()
        table = _ratios(study, rows, None)
    else:
        table = hazard_ratios(slide_result(study))
    study.write_table("hazard_ratios.csv", table)
    return table


def standardised_risk(task: Task, rows: pd.DataFrame) -> pd.Series:
    """By `case_id`, the mean log hazard, in standard deviations of its own fit's."""
    log_hazard = pd.Series(task.logits_of(task.read(rows)[1]).mean(1), rows.index)
    by_fit = log_hazard.groupby(metrics.fits_of(rows))
    spread = by_fit.transform("std")
    z = ((log_hazard - by_fit.transform("mean")) / spread).where(spread > 1e-9, 0)
    return z.groupby(rows["case_id"]).mean()


def _ratios(study: Study, rows: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
    """Both models use the same patients: those with every covariate."""
    rows = followed_up(rows)
    risk, known = standardised_risk(study.task, rows), covariates(study).dropna()
    people = rows.drop_duplicates("case_id").set_index("case_id")
    people = people[people.index.isin(known.index)]
    terms = {f"Risk from {rows['model'].iloc[0]}, per SD": risk[people.index] / (risk.std() or 1)}
    for name, kind in covariate_kinds(study).items():
        terms |= _terms(name, kind, known[name][people.index], people["event"])
    design = pd.DataFrame(terms, people.index)
    designs = {"Unadjusted": design.iloc[:, :1], **({"Adjusted": design} if len(terms) > 1 else {})}
    tables = [
        risk_ratios(people.reset_index(), columns, groups).assign(model=title)
        for title, columns in designs.items()
    ]
    table = pd.concat(tables, ignore_index=True)[["model", "term", "value", "low", "high", "p"]]
    return table.assign(patients=len(people), events=int(people["event"].sum()))


def _terms(name: str, kind: str, values: pd.Series, event: pd.Series) -> dict[str, pd.Series]:
    """Age by the decade, other numbers by their standard deviation, and each level against one:
    the lowest stage with enough events, or the commonest category."""
    if kind == "number" and values.nunique() != 2:
        if name == "age":
            return {"age, per 10 years": values / 10}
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
