"""Finding finished runs, and reading their files."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.errors import RecapError
from recap_lib.core.spreadsheet import as_written
from recap_lib.core.step import CODE
from recap_lib.core.store import load_json
from recap_lib.names import MODELS
from recap_lib.report.manifest import SECTIONS, Record, read_records
from recap_lib.steps.data.models import model_named
from recap_lib.tasks import Task, task_named

RESULTS = {f"{name}.csv" for name in ("metrics", "audit", "ablations", "efficiency", "umap")}
TEXT_COLUMNS = ["case_id", "label", "group", "table", "row", "metric", "reason"]


@cache
def printed() -> pd.DataFrame:
    """Published figures: `table, row, cohort, metric, value, source`, as text."""
    return pd.read_csv(Path(__file__).with_name("printed.csv"), dtype=str, keep_default_na=False)


@dataclass(frozen=True)
class RunFolder:
    folder: Path
    sections: dict[str, Record]  # by notebook
    made: dict[str, Record]  # by the name of each file that one of them lists

    @classmethod
    def read(cls, folder: Path) -> "RunFolder":
        records = read_records(folder)
        made = {name: record for record in records for name in record.files}
        return cls(folder, {record.name: record for record in read_records(folder, SECTIONS)}, made)

    @cached_property
    def params(self) -> dict[str, Any]:
        """Those of its training, with the title and the like that it was last given."""
        latest = load_json(self.folder / "provenance.json")["cohort"]
        run = (self.made.get("metrics.csv") or next(iter(self.sections.values()))).run
        shown = {key: latest.get(key) for key in ("title", "collection", "credit")}
        return {"synthetic": bool(latest["synthetic"])} | run | {"cohort": run["cohort"] | shown}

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
        if f"{name}.csv" not in self.made or not (path := self.folder / f"{name}.csv").exists():
            return None
        texts = dict.fromkeys(TEXT_COLUMNS, str)
        table = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
        for column in {*TEXT_COLUMNS} & {*table}:
            table[column] = table[column].fillna("").map(as_written)
        return table

    def seeds(self, file: str) -> int:
        """How many times each network behind a file was trained."""
        settings = self.made[file].run["settings"]
        for_ablations = file == "ablations.csv" and settings["ablations"].get("seeds")
        return int(for_ablations or settings["train"].get("seeds", 1))

    def inputs(self, file: str) -> str:
        """Which features and which text are behind a file, for a caption."""
        record = self.made[file].run
        cohort, settings = record["cohort"], record["settings"]
        encoder = settings["encoder"]
        image = f"{Path(encoder['image']).name} on {settings['patches']['size']} px patches"
        if cohort["features"]:
            image = cohort.get("features_are") or "made with another tool"
        text = "no reports"
        if cohort["reports"]:
            part = {"microscopic": "microscopic description", "morphology": "morphology sentences"}
            part["whole"] = "whole text, as it stood at surgery"
            text = f"the reports' redacted {part[settings['prompt']['source']]}"
            built_in = (name for name in settings["train"]["models"] if name in MODELS)
            if any(model_named(name).reads_tokens() for name in built_in):
                most, name = settings["text"]["max_tokens"], Path(encoder["text"]).name
                text += f", as up to {most} tokens of {name}"
        inputs = "Synthetic data. " * self.params["synthetic"] + f"Features: {image}. Text: {text}."
        return " ".join(
            filter(None, [self.endpoint.sentence, inputs, self.params["cohort"]["credit"]])
        )

    def warning(self, file: str) -> str:
        """If a file and the run's scores do not belong together; or ""."""
        if (parts := self.made[file].parts) is None:
            return f"Warning: an earlier version made this for {self.title}. Run it again."
        trained = self.made["metrics.csv"].parts if "metrics.csv" in self.made else None
        if all(
            parts.get(name, value) == value
            for name, value in (trained or {}).items()
            if name != CODE
        ):
            return ""
        return f"Warning: for {self.title}, this and the training had different data or settings."


def finished_runs(output: Path) -> dict[str, list[RunFolder]]:
    """The runs under `output` that have something to show, by `cohort.collection`."""
    by_collection = dict[str, list[RunFolder]]()
    for file in sorted(output.glob("*/provenance.json")):
        run = RunFolder.read(file.parent)
        shown = run.made.keys() & RESULTS or "10_heatmaps" in run.sections
        if (
            run.sections
            and not run.params["settings"].get("predict", {}).get("run")
            and (shown or run.captioning)
        ):
            by_collection.setdefault(
                run.params["cohort"]["collection"] or run.folder.name, []
            ).append(run)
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
