"""Step 07: the paper's Tables 2-5 and 7. An ablation is a name and a few changed settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import nan
from typing import Any

import pandas as pd

from recap_lib import metrics
from recap_lib.errors import RecapError
from recap_lib.metrics import with_intervals
from recap_lib.study.planning import plan, run_fits
from recap_lib.study.scoring import held_out_groups, prediction_rows, resampled_scores
from recap_lib.study.workspace import Study, once

RULES = {"random": "Random-k", "first": "First-k", "last": "Last-k", "top": "Top-k"}
HEADS = {"abmil": "ABMIL", "mean": "Mean-pooling", "transmil": "TransMIL"}
SHARES, LAMBDAS = (0.5, 0.6, 0.7, 0.8), (0.3, 0.4, 0.5, 0.6, 0.7)
COLUMNS = ["table", "row", "model", "metric", "value", "low", "high", "reason"]


@dataclass(frozen=True)
class Ablation:
    table: str
    row: str
    model: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    reason: str = ""  # why it cannot be run


def list_ablations(study: Study) -> list[Ablation]:
    """The rows of the tables that `ablations.tables` names, then those of `ablations.extra`."""
    own = study.settings.ablations
    extra = [Ablation("extra", name, own.model, changes) for name, changes in own.extra.items()]
    return [row for row in _of_the_paper(study) if row.table in own.tables] + extra


def _of_the_paper(study: Study) -> Iterator[Ablation]:
    model = study.settings.ablations.model

    def changed(table: str, row: str, **recap: Any) -> Ablation:
        return Ablation(table, row, model, {"recap": recap})

    yield changed("2", "All tiles", top_k=1, selection="top")
    yield from (changed("2", name, selection=rule) for rule, name in RULES.items())

    yield Ablation("3", "Text-only", "text_only")
    yield Ablation("3", "Image-only top-k", "image_top_k")
    no_pixels = "" if study.cohort.embeds else "the cohort gives features, and no slides to encode"
    for name in study.settings.ablations.encoders:
        row = f"Image-only top-k ({name})"
        yield Ablation("3", row, "image_top_k", {"encoder": {"image": name}}, no_pixels)
    yield changed("3", "ReCAP")

    for head, name in HEADS.items():
        yield Ablation("4", name, head)
        yield changed("4", f"ReCAP + {name}", head=head)
    yield from (changed("5", f"lambda = {own}", align_weight=own) for own in LAMBDAS)
    for k in SHARES:
        for rule, name in RULES.items():
            yield changed("7", f"{name}, k = {k}", selection=rule, top_k=k)


def _variant(study: Study, ablation: Ablation) -> Study:
    """Changes to training alone leave the cohort, its features and its folds as they are."""
    variant = study.variant(ablation.changes)
    if ablation.changes.keys() <= {"recap", "train"}:
        variant.memo.update({step: own for step, own in study.memo.items() if _is_input(step)})
    return variant


def _is_input(step: Any) -> bool:
    return step.__module__.rpartition(".")[2] not in (
        "train",
        "checks",
        "ablations",
        "localisation",
        "staleness",
    )


@once
def run_ablations(study: Study) -> pd.DataFrame:
    """Train what is not yet stored, and write ablations.csv.

    Beside each metric is `<metric>_difference`: the row less the unchanged model, in pairs.
    """
    reference = Ablation("", "", study.settings.ablations.model)
    planned = [(reference, study, plan(study, reference.model))]
    skipped = []
    for own in list_ablations(study):
        try:
            jobs = [] if own.reason else plan(variant := _variant(study, own), own.model)
        except RecapError as error:  # gated weights, say, must not cost the other rows
            if "encoder" not in own.changes:
                raise
            own = replace(own, reason=str(error).rstrip("."))
        if not own.reason and own.table == "extra" and jobs == planned[0][2]:
            own = replace(own, reason="its settings change nothing for this cohort and grid")
        if own.reason:
            skipped.append(own)
        else:
            planned.append((own, variant, jobs))
    run_fits(study, (job for *_, jobs in planned for job in jobs))

    rows, seed, scored = [], study.settings.seed, {}
    groups = held_out_groups(study)
    for own, variant, jobs in planned:
        if (key := tuple(job.key for job in jobs)) not in scored:
            predicted = prediction_rows(variant, own.model, jobs)
            scored[key] = (
                list(predicted["case_id"]),
                resampled_scores(predicted, seed, groups=groups),
            )
        (base_cases, base), (cases, found) = next(iter(scored.values())), scored[key]
        if cases == base_cases:
            shared = [name for name in base if name in found]
            found = found | {f"{name}_difference": found[name] - base[name] for name in shared}
        rows += [
            (own.table, own.row, own.model, name, *metrics.estimate(values), "")
            for name, values in found.items()
            if own is not reference
        ]
    rows += [(own.table, own.row, own.model, "", nan, nan, nan, own.reason) for own in skipped]
    table = pd.DataFrame(rows, columns=COLUMNS)
    study.write_table("ablations.csv", table)
    return table


def ablation_tables(found: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """ablations.csv as a readable table for each of its `table`s."""
    main = metrics.headline_among(found["metric"])
    shown = found[found["metric"].isin(["accuracy", main, f"{main}_difference"])]
    tables = {}
    for name, own in found.groupby("table", sort=False):
        missing = own[own["reason"] != ""]
        reasons = pd.DataFrame({"row": missing["row"], "accuracy": "not run: " + missing["reason"]})
        cells = with_intervals(shown[shown["table"] == name], "row", "metric")
        tables[name] = pd.concat([cells, reasons], ignore_index=True).fillna("")
    return tables
