"""The paper's tables, a column per cohort: ours with its interval, and the printed figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recap_lib.cohort.endpoints import DEATH, Endpoint
from recap_lib.core.titles import model_title
from recap_lib.names import MAJORITY, MODELS
from recap_lib.paper.runs import RunFolder, printed
from recap_lib.stats.fold_scores import splits_overlap
from recap_lib.stats.resampling import Estimate, with_intervals
from recap_lib.steps.analysis.ablations import CAPTIONS
from recap_lib.steps.analysis.audit.scoring import readable
from recap_lib.steps.analysis.efficiency import efficiency_table
from recap_lib.tasks import metric_label
from recap_lib.tasks.survival import YEARS, horizons

TITLES = {MAJORITY: "Majority guess"} | {name: model.title for name, model in MODELS.items()}
TITLES |= {"CONCH": "CONCH*", "PLIP": "PLIP*"}
METRICS = {"accuracy": "Accuracy", "auc": "AUC"}  # the paper's
SCORES = "Out-of-fold scores in per cent, with 95% intervals; AUC and c-index are within folds."
PER_CENT = (*METRICS, "c_index")
SEEDS = "A score with ± is the mean over seeds, with their standard deviation."
HORIZON_MEANS = (
    "For survival, accuracy and AUC are means over {years}, on the patients whose status "
    "is known; AUC leaves out a horizon with under five {event}s. The c-index is on all patients."
)


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame
    caption: str


def title_of(model: str) -> str:
    """Its title or its `display` name, starred as the paper stars it."""
    return model_title(model) + "*" * TITLES.get(model, "").endswith("*")


def caption(runs: Sequence[RunFolder], file: str, *sentences: str) -> str:
    """The sentences, then which features and text are behind that file of each run."""
    users: dict[str, list[str]] = {}
    for run in (runs := [run for run in runs if file in run.made]):
        users.setdefault(run.inputs(file), []).append(run.title)
    inputs = [
        f"{', '.join(titles)}: {used}" if len(users) > 1 else used for used, titles in users.items()
    ]
    if SCORES in sentences and any(run.seeds(file) > 1 for run in runs):
        inputs.insert(0, SEEDS)
    stale = [run.warning(file) for run in runs]
    return " ".join(filter(None, [*sentences, *inputs, *stale]))


def _endpoint(runs: Sequence[RunFolder]) -> Endpoint:
    """One whose words fit all the runs."""
    return next((run.endpoint for run in runs if not run.endpoint.is_death), DEATH)


def _horizon_means(runs: Sequence[RunFolder]) -> str:
    cohorts = [run.params["cohort"] for run in runs if run.survival]
    default = all(tuple(cohort.get("horizons_years", YEARS)) == YEARS for cohort in cohorts)
    years = "1, 2 and 5 years" if default else "each cohort's horizons"
    return HORIZON_MEANS.format(years=years, event=_endpoint(runs).event) if cohorts else ""


def _percent(row: Any) -> str:
    spread = f" ± {100 * row.seed_sd:.1f}" if pd.notna(getattr(row, "seed_sd", None)) else ""
    return f"{100 * row.value:.1f}{spread} ({100 * row.low:.1f}-{100 * row.high:.1f})"


def _join(
    runs: Sequence[RunFolder], number: str, title: str, file: str, rows: dict[str, pd.DataFrame]
) -> Table:
    """`rows` has each finished run's `row, metric, value, low, high, reason`."""
    theirs = printed()[
        (printed()["table"] == number) & printed()["cohort"].isin([r.title for r in runs])
    ]
    titles = {printed_as: title_of(model) for model, printed_as in TITLES.items()}
    theirs = theirs.replace({"row": titles}) if number == "1" else theirs
    published = theirs.set_index(["row", "cohort", "metric"])["value"].to_dict()
    names = list(
        dict.fromkeys([*(n for ours in rows.values() for n in ours["row"]), *theirs["row"]])
    )
    if number == "1":
        names.sort(key=[*titles.values(), *names].index)
    metrics = {metric: label for run in runs for metric, label in run.task.other_metrics.items()}
    metrics |= {run.task.metric: metric_label(run.task.metric) for run in runs}
    reasons: list[str] = []

    def cell(run: RunFolder, name: str, metric: str) -> str:
        if metric not in (*run.task.other_metrics, run.task.metric):
            return ""
        text, reason = "", "it has not been run on this cohort"
        if (ours := rows.get(run.title)) is not None:
            ours = ours[ours["row"] == name]
            reason = next(iter(ours["reason"]), "the params file does not ask for it")
            for score in ours[ours["metric"] == metric].itertuples():
                plain = Estimate(score.value, score.low, score.high)
                text = _percent(score) if metric in PER_CENT else str(plain)
                reason = "" if pd.notna(score.value) else "no two patients can be compared"
                break
            else:
                events = f"{_endpoint(runs).event}s"
                reason = reason or f"too few patients of a class, or too few {events}, to score"
        if reason:
            reasons.extend({reason} - {*reasons})
            text = f"not run ({reasons.index(reason) + 1})"
        value = published.get((name, run.title, metric))
        return f"{text} [{value}]" if value else text

    cells = [
        {"Metric": label, "Method": name} | {run.title: cell(run, name, metric) for run in runs}
        for metric, label in metrics.items()
        for name in names
    ]
    sources = " and ".join(theirs["source"].unique())
    unscaled = ", ".join(label for metric, label in metrics.items() if metric not in PER_CENT)
    sentences = [
        title,
        SCORES if metrics.keys() & PER_CENT else "Out-of-fold scores, with 95% intervals.",
        f"Not in per cent: {unscaled}." if unscaled and metrics.keys() & PER_CENT else "",
        f"In square brackets, the figure of {sources}." if sources else "",
        _horizon_means(runs),
        "A starred method may read the label in the text." if "*" in "".join(names) else "",
        *(f"({i}) {reason[0].upper()}{reason[1:]}." for i, reason in enumerate(reasons, 1)),
    ]
    return Table(
        f"table{number.replace('extra', '_extra')}",
        pd.DataFrame(cells),
        caption(runs, file, *sentences),
    )


def _model_rows(run: RunFolder, scores: pd.DataFrame) -> pd.DataFrame:
    """The paper's CONCH and PLIP rows are the vision-language model on that encoder."""
    rows = [scores.assign(reason=""), run.table("not_run")]
    for name in ("CONCH", "PLIP") if "vision_language" in {*scores["model"]} else ():
        encoder = run.params["settings"]["encoder"]
        if run.params["cohort"]["slides"] and all(
            name.lower() in encoder[tower].lower() for tower in ("image", "text")
        ):
            rows.append(scores[scores["model"] == "vision_language"].assign(model=name, reason=""))
        else:
            reason = "other encoders were used; the Vision-language row is this method on them"
            rows.append(pd.DataFrame({"model": [name], "reason": [reason]}))
    table = pd.concat(rows, ignore_index=True)
    return table.assign(row=table["model"].map(title_of))


def tables_of(runs: Sequence[RunFolder], name: str) -> dict[str, pd.DataFrame]:
    """That table of each run that has it, by the run's title."""
    return {run.title: table for run in runs if (table := run.table(name)) is not None}


def score_tables(runs: Sequence[RunFolder]) -> Iterator[Table]:
    """Tables 1 to 5 and 7, as far as any run has them."""
    scores = tables_of(runs, "metrics")
    if rows := {
        run.title: _model_rows(run, scores[run.title]) for run in runs if run.title in scores
    }:
        title, predicted = "Models compared.", tables_of(runs, "predictions").values()
        if any(map(splits_overlap, predicted)):
            title += " Where splits overlap, a score is their mean."
        yield _join(runs, "1", title, "metrics.csv", rows)
    ablated = tables_of(runs, "ablations")
    for number, title in CAPTIONS.items():
        parts = {name: table[table["table"] == number] for name, table in ablated.items()}
        if any(map(len, parts.values())):
            for name in parts.keys() & rows.keys():
                parts[name] = pd.concat([rows[name].query("model == 'majority'"), parts[name]])
            records = filter(None, (run.made.get("ablations.csv") for run in runs))
            models = " or ".join(
                {record.run["settings"]["ablations"]["model"]: 0 for record in records}
            )
            yield _join(runs, number, f"{title} The model is {models}.", "ablations.csv", parts)


def efficiency(run: RunFolder, measured: pd.DataFrame) -> Table:
    """Table 6. The paper's FLOPs fall as k squared, so its figures go beside the quadratic head."""
    cells, settings = efficiency_table(measured), run.made["efficiency.csv"].run["settings"]
    quadratic, theirs = cells["Head"] == "self-attention", printed().query("table == '6'")
    for row in theirs.itertuples():
        cells.loc[quadratic & (cells["Method"] == row.row), row.metric] += f" [{row.value}]"
    size = settings["efficiency"]
    sentences = (
        f"The cost of one slide of {size['patches']:,} generated patch features and "
        f"{size['tokens']} tokens, {size['width']} wide, at k = {settings['recap']['top_k']}, "
        f"on {measured['hardware'][0]}. "
        "Memory, time and speed-up include selection, and memory the features. The linear head is "
        f"ABMIL. In square brackets, the figure of {theirs['source'].iloc[0]}, on a V100 GPU."
    )
    return Table("table6", cells, sentences)


def survival(runs: Sequence[RunFolder]) -> Table:
    """Each horizon's scores, with how many patients and events they rest on."""
    endpoint = _endpoint(runs)
    columns: dict[str, dict[tuple[str, str], str]] = {}
    for run in runs:
        scores, predictions = run.table("metrics"), run.table("predictions")
        assert scores is not None and predictions is not None
        cells = {(row.model, row.metric): _percent(row) for row in scores.itertuples()}
        models = sorted(scores["model"].unique(), key=[*TITLES, *scores["model"]].index)
        for horizon, known, events, *_ in horizons(predictions).itertuples(index=False):
            for metric in ("accuracy", "auc"):
                column = columns.setdefault(f"{run.title}: {METRICS[metric]}", {})
                column[horizon, f"Patients / {endpoint.event}s"] = f"{known} / {events}"
                for model in models:
                    column[horizon, title_of(model)] = cells.get(
                        (model, f"{metric}_{horizon}"), "none"
                    )
    rows = sorted(
        dict.fromkeys(row for column in columns.values() for row in column),
        key=lambda row: float(row[0].removesuffix("y")),
    )
    table = pd.DataFrame(rows, columns=["Horizon", "Method"])
    table = table.assign(
        **{name: [column.get(row, "") for row in rows] for name, column in columns.items()}
    )
    sentences = (
        "Scores at each horizon, on the patients whose status then is known. A score needs a "
        f"patient who is known to be {endpoint.event_free}, and an AUC five {endpoint.event}s too."
    )
    return Table("survival_horizons", table, caption(runs, "metrics.csv", sentences, SCORES))


def audit(runs: Sequence[RunFolder], audits: dict[str, pd.DataFrame]) -> Table:
    """Each cohort by its task's main score, under the first one's wording."""
    rows = pd.concat([readable(table).assign(cohort=title) for title, table in audits.items()])
    rows["what"] = rows.groupby("check")["what"].transform("first")
    rows["what"] = rows["what"].mask(
        rows["metric"].str.endswith("_difference"), "difference: " + rows["what"]
    )
    rows["model"] = rows["model"].map(model_title)
    scores = dict.fromkeys(
        f"{run.task.metric_name} for {run.params['cohort']['task']}" for run in runs
    )
    sentence = f"The audit: {' and '.join(scores)} cohorts, with 95% intervals."
    return Table(
        "audit",
        with_intervals(rows, ["what", "model"], "cohort"),
        caption(runs, "audit.csv", sentence),
    )
