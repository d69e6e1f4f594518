"""Does a score hold? At the locked threshold, and by hospital, sex and age.

Both serve a run's out-of-fold predictions and a new cohort's.
"""

import numpy as np
import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.stats.metrics import Estimate
from recap_lib.study import prediction, training
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.folds import held_out_groups
from recap_lib.study.labels import marked
from recap_lib.study.scoring import resampled_scores
from recap_lib.study.thresholds import chosen_thresholds, locked_thresholds, scores_at, study_cut
from recap_lib.study.workspace import Study, once

FEWEST_PATIENTS, FEWEST_EVENTS = 10, 5  # for a subgroup to have a score
AGE_BANDS = {"under 50": 50, "50 to 59": 60, "60 to 69": 70, "70 or over": np.inf}
NOT_GIVEN = "not given"
GROUP_COLUMNS = ["by", "group", "patients", "events", "labels"]
SCORE_COLUMNS = ["model", "metric", "value", "low", "high", "reason"]


def labelled_rows(study: Study) -> pd.DataFrame:
    """A run's out-of-fold predictions, or those of the new patients who can be scored."""
    return prediction.scored_rows(study) if study.trained else training.predictions(study)


def resampled_groups(study: Study) -> pd.Series | None:
    """What the intervals of those rows resample; None for patients."""
    return None if study.trained else held_out_groups(study)


@once
def threshold_scores(study: Study) -> pd.DataFrame:
    """thresholds.csv: what each model's threshold gives. Empty if there is none, or no label."""
    if study.trained:
        thresholds, chosen_on = locked_thresholds(study), "the training cohort"
    else:
        thresholds = chosen_thresholds([*training.results(study).values()])
        chosen_on = "these same patients"
    table = marked(study, scores_at(study_cut(study), labelled_rows(study), thresholds, chosen_on))
    study.write_table("thresholds.csv", table)
    return table


def threshold_table(study: Study) -> tuple[pd.DataFrame, str]:
    """The same for a reader, and its caption."""
    cut, scores = study_cut(study), threshold_scores(study)
    if cut is None or scores.empty:
        return scores, "There is no threshold to score."
    where = (
        "on the training cohort, out of fold, and locked before these patients were seen."
        if study.trained
        else "on these same patients, out of fold, which flatters it. A new cohort tests it."
    )
    intervals = " The 95% intervals are Wilson's." * ("low" in scores)
    table = cut.readable(scores).rename(columns=lambda name: name.replace("_", " "))
    return table, f"{cut.rule}, {where}{intervals}"


def threshold_warnings(study: Study) -> list[str]:
    cut, scores = study_cut(study), threshold_scores(study)
    return cut.shortfalls(scores) if cut and len(scores) else []


def subgroups(study: Study) -> pd.DataFrame:
    """By `case_id`: hospital, sex and age band, as far as the table gives them."""
    people, slides = patients(study), slide_table(study)
    table = pd.DataFrame(index=people.index)
    if "hospital" in slides:
        table["hospital"] = slides.groupby("case_id")["hospital"].agg(
            lambda names: " and ".join(sorted({*names} - {""}))
        )
    table["sex"] = people["sex"]
    edges = [-np.inf, *AGE_BANDS.values()]
    table["age"] = pd.cut(people["age"], edges, right=False, labels=[*AGE_BANDS])
    return table


def subgroup_scores(
    study: Study, predictions: pd.DataFrame | None = None, groups: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Each model's main score in each subgroup; `reason` says why one has none.

    `predictions` default to the study's own, which writes subgroups.csv. `groups` are columns by
    `case_id`, in place of `subgroups`. Out of fold, pairs are compared within folds, as always.
    """
    rows = labelled_rows(study) if predictions is None else predictions
    people, cut, records = rows.drop_duplicates("case_id"), study_cut(study), []
    columns = (subgroups(study) if groups is None else groups).reindex(people["case_id"])
    if groups is None and "unfamiliar" in people and people["unfamiliar"].any():
        names = {False: "familiar", True: "unfamiliar"}
        columns["slides"] = people["unfamiliar"].map(names).to_numpy()
    if cut is None and not study.task.outputs_are_classes:  # the run may be older than its cut
        cut = study.task.cut(study.settings.threshold, patients(study)["label"])
    for by, cells in ({"all": pd.Series("all patients", columns.index)} | {**columns}).items():
        for name, cases in _members(cells).items():
            inside = people[people["case_id"].isin(cases)]
            counts = patients(study)["label"][cases].value_counts()
            events = int(cut.events(inside).sum()) if cut else None
            labels = format_list((f"{counts[c]} {c}" for c in study.task.classes if c in counts), 8)
            reason = _too_small(study, counts, events)
            for model, scored in rows[rows["case_id"].isin(cases)].groupby("model", sort=False):
                score = Estimate(np.nan, np.nan, np.nan) if reason else _score(study, scored)
                why = reason or "no patients can be compared" * bool(np.isnan(score.value))
                group = by, name, len(cases), events, labels
                records.append((*group, model, study.task.metric, *score, why))
    table = pd.DataFrame(records, columns=GROUP_COLUMNS + SCORE_COLUMNS).astype({"events": "Int64"})
    if predictions is None and groups is None:
        study.write_table("subgroups.csv", marked(study, table))
    return table


def _members(cells: pd.Series) -> dict[str, pd.Index]:
    """Ordered categories in their order, others from the largest, and the blank last.

    Empty if all are blank.
    """
    blank = cells.isna() | (cells.astype(str) == "")
    counts = cells[~blank].sort_values().value_counts(sort=False)
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        counts = counts.sort_values(ascending=False, kind="stable")
    members = {str(name): cells.index[cells.isin([name])] for name in counts.index[counts > 0]}
    return members | ({NOT_GIVEN: cells.index[blank]} if members and blank.any() else {})


def _too_small(study: Study, counts: pd.Series, events: int | None) -> str:
    if counts.sum() < FEWEST_PATIENTS:
        return f"fewer than {FEWEST_PATIENTS} patients"
    if study.task.outputs_are_classes:
        enough = counts.sum() - counts.max() >= FEWEST_EVENTS
        return "" if enough else f"fewer than {FEWEST_EVENTS} patients of a second class"
    return "" if events is None or events >= FEWEST_EVENTS else f"fewer than {FEWEST_EVENTS} events"


def _score(study: Study, rows: pd.DataFrame) -> Estimate:
    """Where the folds hold out hospitals, those are resampled, unless these rows are of one."""
    units = resampled_groups(study)
    if units is not None and units[rows["case_id"]].nunique() < 2:
        units = None
    scores = resampled_scores(study.task, rows, study.settings.seed, units)
    return scores.estimates.get(study.task.metric, Estimate(np.nan, np.nan, np.nan))


def subgroup_table(scores: pd.DataFrame) -> pd.DataFrame:
    """`subgroup_scores` for a reader: a row a subgroup, and a column a model."""
    cells = [
        f"not scored: {row.reason}" if row.reason else str(Estimate(row.value, row.low, row.high))
        for row in scores.itertuples()
    ]
    table = scores.drop_duplicates(["by", "group"]).set_index(["by", "group"])[GROUP_COLUMNS[2:]]
    by_model = scores.assign(cell=cells).set_index(["by", "group", "model"])["cell"].unstack()
    parts = table.dropna(axis=1, how="all"), by_model.loc[table.index, scores["model"].unique()]
    return pd.concat(parts, axis=1).reset_index()
