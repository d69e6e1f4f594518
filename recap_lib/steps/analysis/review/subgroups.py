"""The main score by hospital, sex, age and each covariate."""

import numpy as np
import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.core.titles import class_title, listed
from recap_lib.stats.resampling import Estimate
from recap_lib.steps.data.covariates import Covariates
from recap_lib.steps.training.scoring import Evaluation, resampled_scores
from recap_lib.tasks import Task

FEWEST_PATIENTS, FEWEST_EVENTS = 10, 5  # for a subgroup to have a score
AGE_BANDS = {"under 50": 50, "50 to 59": 60, "60 to 69": 70, "70 or over": np.inf}
NOT_GIVEN = "not given"
GROUP_COLUMNS = ["by", "group", "patients", "events", "labels", "pooled_into"]
SCORE_COLUMNS = ["model", "metric", "value", "low", "high", "reason"]


def subgroups(covariates: Covariates) -> pd.DataFrame:
    """By `case_id`: hospital, sex, age band and the covariates, as far as the table gives them. A
    number is cut at its median."""
    patients = covariates.patients
    people, slides = patients.table, patients.slides
    table = pd.DataFrame(index=people.index)
    if "hospital" in slides:
        table["hospital"] = slides.groupby("case_id")["hospital"].agg(
            lambda names: " and ".join(sorted({*names} - {""}))
        )
    table["sex"] = people["sex"]
    edges = [-np.inf, *AGE_BANDS.values()]
    table["age"] = pd.cut(people["age"], edges, right=False, labels=[*AGE_BANDS])
    for name, kind in covariates.kinds.items():
        if name in table and table[name].replace("", None).notna().any():
            continue
        table[name] = values = covariates.table[name]
        if kind == "number" and values.nunique() > 2:
            names = [f"up to {(median := values.median()):.3g}", f"over {median:.3g}"]
            table[name] = pd.cut(values, [-np.inf, median, np.inf], labels=names)
        elif kind != "category":
            table[name] = values.astype("category").cat.rename_categories("{:g}".format)
    return table


def subgroup_scores(evaluation: Evaluation, groups: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each model's main score in each subgroup; `reason` says why one has none. A variable's small
    subgroups are also scored together, in the one that they are `pooled_into`.

    `groups` are columns by `case_id`, in place of `subgroups`. Out of fold, pairs are compared
    within folds, as always.
    """
    rows, task, patients = evaluation.rows, evaluation.task, evaluation.bags.patients
    people, cut, records = rows.drop_duplicates("case_id"), evaluation.cut, []
    columns = subgroups(evaluation.bags.covariates) if groups is None else groups
    columns = columns.reindex(people["case_id"])
    if groups is None and "unfamiliar" in people and people["unfamiliar"].any():
        names = {False: "familiar", True: "unfamiliar"}
        columns["slides"] = people["unfamiliar"].map(names).to_numpy()
    if cut is None and not task.outputs_are_classes:  # the run may be older than its cut
        cut = task.cut(task.threshold, patients.table["label"])

    def described(cases: pd.Index) -> tuple[int | None, str, str]:
        counts = patients.table["label"][cases].value_counts()
        events = int(cut.events(people[people["case_id"].isin(cases)]).sum()) if cut else None
        labels = (f"{counts[c]} {class_title(c)}" for c in task.classes if c in counts)
        return events, format_list(labels, 8), _too_small(task, counts, events)

    for by, cells in ({"all": pd.Series("all patients", columns.index)} | {**columns}).items():
        groups_of, pool = members(cells), ""
        small = [
            name for name, cases in groups_of.items() if described(cases)[2] and name != NOT_GIVEN
        ]
        if 1 < len(small) < len(groups_of):
            pool = listed(small) if len(listed(small)) < 30 else f"{len(small)} small groups"
            groups_of[pool] = pd.Index([case for name in small for case in groups_of[name]])
        for name, cases in groups_of.items():
            events, labels, reason = described(cases)
            for model, scored in rows[rows["case_id"].isin(cases)].groupby("model", sort=False):
                score = Estimate(np.nan, np.nan, np.nan) if reason else _score(evaluation, scored)
                why = reason or "no patients can be compared" * bool(np.isnan(score.value))
                group = by, name, len(cases), events, labels, pool * (name in small)
                records.append((*group, model, task.metric, *score, why))
    table = pd.DataFrame(records, columns=GROUP_COLUMNS + SCORE_COLUMNS).astype({"events": "Int64"})
    return evaluation.marked(table)


def members(cells: pd.Series) -> dict[str, pd.Index]:
    """Ordered categories in their order, others from the largest, and the blank last.

    Empty if all are blank.
    """
    blank = cells.isna() | (cells.astype(str) == "")
    counts = cells[~blank].sort_values().value_counts(sort=False)
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        counts = counts.sort_values(ascending=False, kind="stable")
    found = {str(name): cells.index[cells.isin([name])] for name in counts.index[counts > 0]}
    return found | ({NOT_GIVEN: cells.index[blank]} if found and blank.any() else {})


def _too_small(task: Task, counts: pd.Series, events: int | None) -> str:
    if counts.sum() < FEWEST_PATIENTS:
        return f"fewer than {FEWEST_PATIENTS} patients"
    if task.outputs_are_classes:
        enough = counts.sum() - counts.max() >= FEWEST_EVENTS
        return "" if enough else f"fewer than {FEWEST_EVENTS} patients of a second class"
    return "" if events is None or events >= FEWEST_EVENTS else f"fewer than {FEWEST_EVENTS} events"


def _score(evaluation: Evaluation, rows: pd.DataFrame) -> Estimate:
    """Where the folds hold out hospitals, those are resampled, unless these rows are of one."""
    units, task = evaluation.groups, evaluation.task
    if units is not None and units[rows["case_id"]].nunique() < 2:
        units = None
    scores = resampled_scores(task, rows, evaluation.seed, units)
    return scores.estimates.get(task.metric, Estimate(np.nan, np.nan, np.nan))


def subgroup_table(scores: pd.DataFrame) -> pd.DataFrame:
    """`subgroup_scores` for a reader: a row a subgroup, and a column a model."""
    scores = scores[scores["pooled_into"] == ""]
    cells = [
        f"not scored: {row.reason}" if row.reason else str(Estimate(row.value, row.low, row.high))
        for row in scores.itertuples()
    ]
    table = scores.drop_duplicates(["by", "group"]).set_index(["by", "group"])[GROUP_COLUMNS[2:-1]]
    by_model = scores.assign(cell=cells).set_index(["by", "group", "model"])["cell"].unstack()
    parts = table.dropna(axis=1, how="all"), by_model.loc[table.index, scores["model"].unique()]
    return pd.concat(parts, axis=1).reset_index()
