"""Step 07: the paper's Tables 2-5 and 7. An ablation is a name and a few changed settings."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.core.titles import model_title
from recap_lib.encoders.weights import model_files
from recap_lib.params import Params
from recap_lib.params.model import Ablations
from recap_lib.report.section import Page, section
from recap_lib.stats.resampling import with_intervals
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.experiment import Experiment, experiment
from recap_lib.tasks import task_scored_by

RULES = {"random": "Random-k", "first": "First-k", "last": "Last-k", "top": "Top-k"}
HEADS = {"abmil": "ABMIL", "mean": "Mean-pooling", "transmil": "TransMIL"}
SHARES, LAMBDAS = (0.5, 0.6, 0.7, 0.8), (0.3, 0.4, 0.5, 0.6, 0.7)
CAPTIONS = {
    "2": "Which patches are kept.",
    "3": "Selection by the report, against selection by the image and against the text alone.",
    "4": "ReCAP in front of other heads.",
    "5": "The weight of the alignment loss.",
    "7": "Which patches are kept, and what share k of them.",
    "extra": "Further ablations.",
}
COLUMNS = ["table", "row", "model", "metric", "value", "low", "high", "reason"]


@dataclass(frozen=True)
class Ablation:
    table: str
    row: str
    model: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""  # why it cannot be run


def list_ablations(asked: Ablations, *, embeds: bool) -> list[Ablation]:
    """The rows of the tables that `ablations.tables` names, then those of `ablations.extra`."""
    extra = [Ablation("extra", name, asked.model, changes) for name, changes in asked.extra.items()]
    return [row for row in _of_the_paper(asked, embeds) if row.table in asked.tables] + extra


def _of_the_paper(asked: Ablations, embeds: bool) -> Iterator[Ablation]:
    model = asked.model

    def changed(table: str, row: str, **recap: Any) -> Ablation:
        return Ablation(table, row, model, {"recap": recap})

    yield changed("2", "All tiles", top_k=1, selection="top")
    yield from (changed("2", name, selection=rule) for rule, name in RULES.items())

    yield Ablation("3", "Text-only", "text_only")
    yield Ablation("3", "Image-only top-k", "image_top_k")
    no_pixels = "" if embeds else "the cohort gives features, and no slides to encode"
    for name in asked.encoders:
        row = f"Image-only top-k ({name})"
        yield Ablation("3", row, "image_top_k", {"encoder": {"image": name}}, no_pixels)
    yield changed("3", "ReCAP")

    for head, name in HEADS.items():
        yield Ablation("4", name, head)
        yield changed("4", f"ReCAP + {name}", head=head)
    yield from (changed("5", f"lambda = {weight}", align_weight=weight) for weight in LAMBDAS)
    for k in SHARES:
        for rule, name in RULES.items():
            yield changed("7", f"{name}, k = {k}", selection=rule, top_k=k)


@source(settings=["ablations"])
def ablation_files(params: Params, store: Store) -> tuple[None, dict[str, Any]]:
    """The encoders and splits that the ablations name."""
    asked, contents = params.settings.ablations, {}
    groups = (
        changes.get(k) or {} for changes in asked.extra.values() for k in ("encoder", "folds")
    )
    names = [
        *asked.encoders,
        *(group.get(k) for group in groups for k in ("image", "text", "file")),
    ]
    for name in filter(None, names):
        if (path := resolve(name)).exists():
            contents[name] = store.contents(
                path, [file.suffix for file in model_files(path)] + [".csv"]
            )
    return None, contents


@step(needs=[experiment, ablation_files], settings=["ablations"])
def ablation_table(
    usual: Experiment, _: None, params: Params, variant: Callable[..., Experiment]
) -> pd.DataFrame:
    """Train and score each ablation.

    Beside each metric is `<metric>_difference`: the row minus the unchanged model, in pairs.
    """
    asked = params.settings.ablations

    def changed(changes: Mapping[str, Any]) -> Experiment:
        seeds = {"seeds": asked.seeds} if asked.seeds else {}
        return variant(experiment, {**changes, "train": seeds | changes.get("train", {})})

    unchanged = planned(changed({}), asked.model)
    distinct, results, skipped = {_keys(unchanged): unchanged}, [], []
    for ablation in list_ablations(asked, embeds=bool(usual.bags.features.encoder)):
        if not ablation.reason:
            try:
                result = planned(changed(ablation.changes), ablation.model)
            except RecapError as error:  # gated weights, say, must not cost the other rows
                if "encoder" not in ablation.changes:
                    raise
                ablation = replace(ablation, reason=str(error).rstrip("."))
        if not ablation.reason and ablation.table == "extra" and _keys(result) == _keys(unchanged):
            ablation = replace(
                ablation, reason="its settings change nothing for this cohort and grid"
            )
        if ablation.reason:
            skipped.append(ablation)
        else:
            results.append((ablation, distinct.setdefault(_keys(result), result)))
    usual.fit(job for result in distinct.values() for job in result.all_jobs)

    rows, spreads = [], []
    for ablation, result in results:
        differences = result.minus(unchanged)
        paired = differences.estimates if differences else {}
        scores = result.resampled.estimates | {f"{k}_difference": d for k, d in paired.items()}
        where = ablation.table, ablation.row, ablation.model
        rows += [(*where, name, *estimate, "") for name, estimate in scores.items()]
        spreads += [result.seed_sd.get(name, nan) for name in scores]
    rows += [(row.table, row.row, row.model, "", nan, nan, nan, row.reason) for row in skipped]
    table = pd.DataFrame(rows, columns=COLUMNS)
    if any(result.seed_sd for _, result in results):
        table["seed_sd"] = pd.Series(spreads)
    return table


def _keys(result: CrossValidation) -> tuple[object, ...]:
    """What its scores depend on: the fits, and the rule that turns them into decisions."""
    return result.experiment.settings.train.balance, *(job.key for job in result.all_jobs)


def ablation_tables(ablations: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """ablations.csv as a readable table for each of its `table`s."""
    task = task_scored_by(ablations["metric"])
    main, second = task.metric, next(iter(task.other_metrics))
    shown = ablations[ablations["metric"].isin([second, main, f"{main}_difference"])]
    tables = {}
    for name, rows in ablations.groupby("table", sort=False):
        missing = rows[rows["reason"] != ""]
        reasons = pd.DataFrame({"row": missing["row"], second: "not run: " + missing["reason"]})
        cells = with_intervals(shown[shown["table"] == name], "row", "metric")
        tables[name] = pd.concat([cells, reasons], ignore_index=True).fillna("")
    return tables


def _are_asked_for(study: Any) -> bool:
    """They train many more models, so a plain run makes them only if the params mention them."""
    asked = study.settings.ablations
    return bool(asked.model_fields_set and (asked.tables or asked.extra) and study.may_read_reports)


@section(
    "07_ablations",
    "Ablations",
    needs=[ablation_table],
    settings=["ablations", "cohort.name"],
    applies=_are_asked_for,
)
def ablations(rows: pd.DataFrame, params: Params, page: Page) -> None:
    """Which parts of the model matter."""
    from recap_lib import plots

    if params.settings.ablations.encoders and rows["reason"].any():  # a download may work next time
        page.provisional()
    page.file("ablations.csv", rows)
    for name, table in ablation_tables(rows).items():
        if name == "extra":
            page.table(table, name, "The ablations of `ablations.extra`.")
        else:
            page.table(table, f"table{name}", f"Table {name}. {CAPTIONS[name]}")
    if (rows["reason"] == "").any():
        caption = f"Each ablation minus {model_title(params.settings.ablations.model)}."
        page.figure(plots.ablations({params.cohort.name: rows}), "differences", caption)
