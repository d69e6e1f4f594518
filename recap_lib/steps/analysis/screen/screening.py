"""Step 17: each label of `screen.labels`, in each group of `screen.by`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.missing import is_missing
from recap_lib.cohort.table import column_cells, column_for, recode
from recap_lib.core.errors import RecapError
from recap_lib.core.progress import track
from recap_lib.core.step import source, step
from recap_lib.core.titles import column_title
from recap_lib.params import Params
from recap_lib.params.fields import PREFIX, is_field
from recap_lib.report.section import Page, section
from recap_lib.stats.resampling import Estimate
from recap_lib.stats.screening import (
    FALSE_DISCOVERY_RATE,
    FOLDS,
    OutOfFold,
    by_site_alone,
    folds_of,
)
from recap_lib.steps.analysis.archive import summaries
from recap_lib.steps.analysis.screen.outcomes import METRICS, SURVIVAL, Outcome
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.fields import Fields, checked, fields_among, used_fields
from recap_lib.steps.data.lookalikes import check_one_encoder, twin_patients
from recap_lib.steps.data.patients import Patients, patients

EVERYBODY = "all"
COLUMNS = ["group", "label", "patients", "metric", "value", "low", "high", "p", "q", "reason"]
COLUMNS += ["hospital_alone", "held_out", "task", "by"]


@source(needs=[used_fields], settings=["screen"], writes=Fields.files)
def screened_fields(fields: Fields, params: Params) -> tuple[Fields, dict[str, Any]]:
    """Read the fields that only the screen names."""
    screen = params.settings.screen
    return checked(replace(fields, used=fields_among([*screen.labels, screen.by or ""])))


@step(needs=[patients, screened_fields], settings=["screen"])
def questions(
    patients: Patients, fields: Fields, params: Params
) -> tuple[dict[str, Outcome], pd.DataFrame]:
    """Each label's values; and by patient, a row for each slide with its `group` and `hospital`."""
    screen, slides, cohort = params.settings.screen, patients.slides.copy(), patients.cohort
    if not screen.labels:
        raise RecapError(
            "screen.labels is empty. Name the columns to screen, such as [BRAF, KRAS]."
        )
    for sheet in fields.used_sheets:
        if (column := PREFIX + sheet.field) not in slides:
            slides[column] = slides["case_id"].map(sheet.table["label"])
            changes = {k: v for k, v in cohort.recode.items() if is_field(k) and k == column}
            slides = recode(slides, changes)
    slides.index = pd.Index(slides["case_id"].map(patients.people), name="patient")
    outcomes = {
        name: Outcome.read(_column(name, slides, patients), slides, patients)
        for name in screen.labels
    }
    group = pd.Series(EVERYBODY, slides.index)
    if screen.by:  # as `cohort.select` tells them apart
        cells = column_cells(slides, screen.by, "screen.by")
        group = (
            cells.groupby(cells.str.casefold().to_numpy())
            .transform("first")
            .mask(is_missing(cells), "")
        )
    return outcomes, slides.reindex(columns=["slide_id", "hospital"], fill_value="").assign(
        group=group
    )


def _column(name: str, slides: pd.DataFrame, patients: Patients) -> str:
    """The study's own outcome is known by its names in the user's table too."""
    column, own = column_name(name), {column_name(v): k for k, v in patients.cohort.columns.items()}
    outcome = own.get(column, column)
    if patients.task.reads_follow_up and outcome in (SURVIVAL, "label", "event", "time_days"):
        return SURVIVAL
    if column == SURVIVAL and column not in slides:
        raise RecapError(
            "screen.labels: survival needs a time and an event. Set cohort.task to it."
        )
    return column_for("screen.labels", "label" if outcome == "label" else name, slides)


@step(needs=[questions, summaries, features], settings=["screen", "seed"], writes="screen.csv")
def screen_table(
    asked: tuple[dict[str, Outcome], pd.DataFrame],
    table: pd.DataFrame,
    features: Features,
    params: Params,
) -> pd.DataFrame:
    """A row for each group and label."""
    from statsmodels.stats.multitest import fdrcorrection

    check_one_encoder(features)
    outcomes, slides = asked
    slides = slides[slides["slide_id"].isin(table.index) & (slides["group"] != "")]
    usable = features.usable.loc[slides["slide_id"]].assign(case_id=slides.index)
    copies = [person for twins in twin_patients(features.store, usable) for person in twins[1:]]
    groups = slides[~slides.index.isin(copies)].groupby("group")
    means, rows = table.iloc[:, : table.shape[1] // 2], []
    for group, own in track(groups, "Screening groups", len(groups)):
        x = means.loc[own["slide_id"]].astype(float).groupby(own.index).mean()
        found = _screen(outcomes, x, own["hospital"].groupby("patient").max(), params.settings.seed)
        rows += [{"group": group, "by": params.settings.screen.by or ""} | row for row in found]
    screened = pd.DataFrame(rows).reindex(columns=COLUMNS)
    tested = screened["p"].notna()
    screened.loc[tested, "q"] = fdrcorrection(screened["p"][tested])[1]
    screened.attrs["labels"] = [*outcomes]
    return screened


def _screen(
    outcomes: dict[str, Outcome], x: pd.DataFrame, hospitals: pd.Series, seed: int
) -> Iterator[dict[str, Any]]:
    """Of one group. Labels that the same patients have share a model."""
    models: dict[tuple[str, ...], OutOfFold] = {}
    for name, whole in outcomes.items():
        outcome, reason = whole.among(x.index)
        people = outcome.table.index.unique()
        row = {"label": name, "patients": len(people), "task": whole.task, "reason": reason}
        row["metric"] = METRICS[whole.task][0]
        if reason:
            yield row | {"held_out": ""}
            continue
        sites = hospitals[people]
        at_random = np.random.default_rng(seed).permutation(len(people)) % FOLDS
        by_site = folds_of(sites.to_numpy(str), seed)
        folds, units = (at_random, None) if by_site is None else (by_site, sites)
        if (key := tuple(people)) not in models:
            models[key] = OutOfFold.of(x.loc[people].to_numpy(), folds)
        responses, blocks = outcome.responses(folds), sites.to_numpy(str)
        score = outcome.estimate(models[key].predict(responses), folds, units, seed)
        row["held_out"] = "patients" if units is None else "hospitals"
        if sites.nunique() > 1:
            alone = by_site_alone(outcome.responses(at_random), blocks, at_random)
            row["hospital_alone"] = outcome.scores(alone, np.ones((1, len(people))), at_random)[0]
        if np.isnan(score.value):
            yield row | {"reason": "no held-out patients can be compared"}
            continue
        blocks = np.char.add(blocks, folds.astype(str))  # responses are made within folds
        yield row | score._asdict() | {"p": models[key].p_value(responses, blocks, seed)}


def chosen_from_screen(patients: Patients, params: Params) -> list[str]:
    """A sentence, if the study's outcome is one of its screen's labels."""
    screen = params.settings.screen
    columns = {str(k): v for k, v in patients.cohort.columns.items()}
    own = [SURVIVAL, "event", "time_days"] if patients.task.reads_follow_up else ["label"]
    names = {*map(column_name, (*own, *(columns.get(name, name) for name in own)))}
    if names.isdisjoint(map(column_name, screen.labels)):
        return []
    among = f" of {len(screen.labels)} labels" * (len(screen.labels) > 1)
    among += f" in each {column_title(screen.by)}" if screen.by else ""
    aside = ", without the held-out patients" * bool(patients.holdout)
    return [
        f"This outcome was chosen from a screen{among}{aside}, so its cross-validated scores may "
        "be optimistic."
    ]


@section(
    "17_screen", "Screen", needs=[screen_table], applies=lambda study: study.settings.screen.labels
)
def screen(table: pd.DataFrame, page: Page) -> None:
    """Which labels the slides predict."""
    from recap_lib import plots
    from recap_lib.plots.forests import p_value_text

    tested = table[table["reason"] == ""].sort_values(["p", "value"], ascending=[True, False])
    found = (tested["q"] < FALSE_DISCOVERY_RATE).sum()
    page.say(
        f"{len(tested):,} of {len(table):,} questions had enough patients. The slides predict "
        f"{found:,} of them, at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}."
    )
    if blind := (tested["held_out"] == "patients").sum():
        cause = f"{blind:,} questions have too few patients at a second hospital to hold one out"
        page.warn([f"{cause}, so their scores may rest on knowing the hospital."])
    caption = "Ridge regression on each patient's mean features. p is from permuting the label"
    caption += " within each hospital" * bool(tested["hospital_alone"].count())
    caption += ", and q is Benjamini and Hochberg's."
    if blind < len(tested):
        caption += (
            " Where hospitals are held out, the 95% intervals resample them: so they speak of a "
            "new one, and can be wide where p is small."
        )
    page.figure(plots.screen(table), "scores", caption)
    shown = tested[["group", "label", "patients"]].assign(
        label=tested["label"].map(column_title),
        metric=tested["metric"],
        score=[str(Estimate(*row)) for row in tested[["value", "low", "high"]].to_numpy()],
        hospital_alone=tested["hospital_alone"].round(3),
        **{f"{name} value": tested[name].map(p_value_text) for name in ("p", "q")},
    )
    page.table(shown, "table", "Each question, from the lowest p value, with its 95% interval.")
    if len(rest := table[table["reason"] != ""]):
        rest = rest.assign(label=rest["label"].map(column_title))
        listed = rest.groupby(["group", "reason"])["label"].agg(", ".join).rename("labels")
        page.table(listed.reset_index(), "not_screened", "The questions that were not screened.")
