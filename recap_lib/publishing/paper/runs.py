"""Finding finished runs, and reading their files."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve
from recap_lib.core.spreadsheet import as_written
from recap_lib.publishing.staleness import differences, reads
from recap_lib.study.workspace import Study, load_json, made_with
from recap_lib.tasks import Task, task_named

STEP_OF = {
    "metrics": "05_train",
    "predictions": "05_train",
    "not_run": "05_train",
    "audit": "06_audit",
    "ablations": "07_ablations",
    "efficiency": "08_efficiency",
    "umap": "09_umap",
}
TEXT_COLUMNS = ["case_id", "label", "group", "table", "row", "metric", "reason"]


@cache
def printed() -> pd.DataFrame:
    """Published figures: `table, row, cohort, metric, value, source`, as text."""
    return pd.read_csv(Path(__file__).with_name("printed.csv"), dtype=str, keep_default_na=False)


@dataclass(frozen=True)
class Run:
    folder: Path
    steps: dict[str, dict[str, Any]]  # what each finished step was run with

    @property
    def params(self) -> dict[str, Any]:
        return self.steps.get("05_train") or next(iter(self.steps.values()))

    @cached_property
    def title(self) -> str:
        title = self.params["cohort"].get("title") or self.folder.name
        scores = self.table("metrics")
        return f"{title} (read labels)" if scores is not None and "against" in scores else title

    @property
    def task(self) -> type[Task]:
        return task_named(self.params["cohort"]["task"])

    @property
    def survival(self) -> bool:
        return not self.captioning and self.task.reads_follow_up

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.of_cohort(self.params["cohort"] if self.survival else {})

    @property
    def captioning(self) -> bool:
        return self.params["cohort"]["task"] == "captioning"

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the run's CSV files, or None if its step has not finished."""
        if STEP_OF[name] not in self.steps or not (path := self.folder / f"{name}.csv").exists():
            return None
        texts = dict.fromkeys(TEXT_COLUMNS, str)
        table = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
        for column in {*TEXT_COLUMNS} & {*table}:
            table[column] = table[column].fillna("").map(as_written)
        return table

    def seeds(self, step: str) -> int:
        """How many times the step trained each network."""
        settings = self.steps[step]["settings"]
        for_ablations = step == "07_ablations" and settings["ablations"].get("seeds")
        return int(for_ablations or settings["train"].get("seeds", 1))

    def inputs(self, step: str) -> str:
        """Which features and which text the step used, for a caption."""
        record = self.steps[step]
        cohort, settings = record["cohort"], record["settings"]
        encoder = settings["encoder"]
        image = f"{Path(encoder['image']).name} on {settings['patches']['size']} px patches"
        if cohort["features"]:
            image = cohort.get("features_are") or "made with another tool"
        text = "no reports"
        if cohort["reports"]:
            part = {"microscopic": "microscopic description", "morphology": "morphology sentences"}
            part["whole"] = "whole text, as it stood at surgery"
            text = (
                f"the reports' redacted {part[settings['prompt']['source']]}, as up to "
                f"{settings['text']['max_tokens']} tokens of {Path(encoder['text']).name}"
            )
        inputs = (
            f"{'Synthetic data. ' if record['synthetic'] else ''}Features: {image}. Text: {text}."
        )
        return " ".join(filter(None, [self.endpoint.sentence, inputs, cohort.get("credit")]))

    def is_stale(self, step: str) -> bool:
        """Whether the step ran on other data or settings than the run's training."""
        record, trained = self.steps[step], self.params
        changed = differences(record, {key: trained[key] for key in ("cohort", "settings")})
        then, now = (run.get("read", {"all": run["inputs"]}) for run in (record, trained))
        return any(reads("05_train", name) for name in changed) or any(
            then[name] != now[name] for name in then.keys() & now.keys()
        )


def finished_runs(study: Study) -> dict[str, list[Run]]:
    """The runs under `output` that have something to show, by `cohort.collection`."""
    output, by_collection = resolve(study.settings.output), dict[str, list[Run]]()
    for file in sorted(output.glob("*/provenance.json")):
        steps = load_json(file)["steps"]
        if steps.keys() & {*STEP_OF.values(), "10_heatmaps"} or Run(file.parent, steps).captioning:
            for table, step in STEP_OF.items():
                if step in steps and (path := made_with(file.parent, f"{table}.csv")).exists():
                    steps[step] |= load_json(path)
            run = Run(file.parent, steps)
            latest = max(steps.values(), key=lambda record: record["finished"])["cohort"]
            by_collection.setdefault(latest.get("collection") or run.folder.name, []).append(run)
    if not by_collection:
        raise RecapError(f"{output} holds no finished run. Make one with `recap run FILE`.")
    order = list(printed()["cohort"].unique())
    for name, runs in by_collection.items():
        runs.sort(key=lambda run: order.index(run.title) if run.title in order else len(order))
        if len({run.title for run in runs}) < len(runs):
            raise RecapError(
                f"Two runs of the collection '{name}' have one title. Give each its own "
                "cohort.title or cohort.collection, or move one run's folder away."
            )
    return by_collection
