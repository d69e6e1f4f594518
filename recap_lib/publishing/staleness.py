"""Which files of a run folder were made from other settings or inputs than today's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recap_lib.arch.data import checked
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import write_text
from recap_lib.publishing.provenance import files_of, sections
from recap_lib.study import annotations, cohort, labels, per_slide, recipes, tissue, trained
from recap_lib.study.image_encoder import ENCODER, encoder_key
from recap_lib.study.workspace import (
    RECORDS,
    Study,
    Workspace,
    is_stored,
    load_json,
    made_with,
    once,
)

MARKER = "OUT_OF_DATE.txt"
EARLIER_VERSION = "An earlier version of ReCAP made it, and did not record its inputs."
# Settings whose keys are the user's own.
MAPPINGS = {"select", "grid", "names", "extra", "columns", "tissue_by_slide"}
MAPPINGS |= {"captions", "classes", "masks", "steps_for"}
# The first and last notebook that a setting or its group can change. Any other can change all.
READ_BY = dict.fromkeys(("train", "recap", "mi_zero"), ("05", "11"))
READ_BY |= {"ablations": ("07", "07"), "efficiency": ("08", "08"), "heatmaps": ("10", "11")}
READ_BY |= {"cohort.annotations": ("10", "11")}
READ_BY |= dict.fromkeys(("probe", "transfer", "bridge"), ("23", "23"))
READ_BY |= {"start": ("22", "24"), "pretrain.seeds": ("23", "23")}
READ_BY |= {"describe": ("24", "24"), "dimension": ("25", "25")}
# The notebook that a run's file or subfolder belongs to.
WRITTEN_BY = {
    "01": ("folds",),
    "02": ("tissue", "masks", "patches", "outlines"),
    "03": ("prompts",),
    "04": ("slides", "features"),
    "05": ("models", "trained", "predictions", "metrics", "comparisons", "not_run", "summary"),
    "11": ("disagreements",),  # of 05 and 13, and it rests on a trained model
    "06": ("audit",),
    "07": ("ablations",),
    "08": ("efficiency",),
    "09": ("umap",),
    "10": ("heatmaps", "heatmap_scores"),
    "14": ("gain", "hazard_ratios", "class_scores", "thresholds", "subgroups", "flow", "methods"),
    "22": ("encoders", "pretraining"),
    "23": ("probes", "transfer", "bridge"),
    "24": ("captions",),
    "25": ("dimension",),
}
# For each input that `Workspace.read` can hold, the function that puts it there.
READERS: dict[str, Callable[[Any], object]] = {
    per_slide.SLIDES: per_slide.sources,
    tissue.BACKDROPS: tissue.note_backdrops,
    annotations.ANNOTATIONS: annotations.note_annotations,
    labels.LABELS: labels.label_table,
    trained.RUN: trained.note_run,
    recipes.USERS_CODE: recipes.note_users_code,
}


@dataclass(frozen=True)
class Stale:
    """A section of report.html, or what was recorded under one name."""

    name: str
    files: list[str]  # relative to the run folder
    reasons: list[str]


def reads(step: str, difference: str) -> bool:
    """Whether one of `differences` can change what the notebook `step` shows."""
    key = difference.partition(" ")[0]
    if step.startswith("08"):  # it profiles generated bags
        return key.startswith(("efficiency.", "recap.top_k"))
    if step.startswith("14"):  # it reads what the training gave
        step = "05"
    if key.startswith("threshold."):
        return step[:2] in ("05", "11") or not step[:2].isdigit()
    span = READ_BY.get(key) or READ_BY.get(key.partition(".")[0])
    return not span or not step[:2].isdigit() or span[0] <= step[:2] <= span[1]


def differences(then: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in now.items():
        if name in {"compute", "output"} or name not in then:
            continue
        if isinstance(value, dict) and isinstance(then[name], dict) and name not in MAPPINGS:
            yield from differences(then[name], value, f"{prefix}{name}.".removeprefix("settings."))
        elif then[name] != value:
            yield f"{prefix}{name} was {then[name]}"


@once
def _afresh(study: Workspace) -> Workspace:
    """The study with nothing read yet: its files may have changed since it read them."""
    return replace(study, publishes=False, memo={}, read={}) if isinstance(study, Study) else study


def look_again(study: Workspace) -> None:
    """Make the next comparison read the inputs anew."""
    study.memo.pop(_afresh.__wrapped__, None)  # type: ignore[attr-defined]


def _key_today(study: Workspace, name: str) -> str | None:
    """None for an input that can no longer be read."""
    fresh: Any = _afresh(study)
    if name not in fresh.read:
        with suppress(RecapError, OSError):
            if name.startswith(ENCODER):
                encoder_key(fresh, name.removeprefix(ENCODER))
            elif isinstance(fresh, Study):
                READERS.get(name, cohort.present)(fresh)
            else:
                checked(fresh)
    return fresh.read.get(name)


def why_stale(study: Workspace, step: str, record: Mapping[str, Any]) -> list[str]:
    """A sentence for each way in which `record` differs from the study; none if it is current."""
    settings = differences(record, study.params.model_dump(mode="json"))
    reasons = []
    if changed := [difference for difference in settings if reads(step, difference)]:
        reasons.append(
            "It was made with other settings than those at the end of the report's "
            f"page: {format_list(changed, 8)}."
        )
    if "read" not in record:
        return reasons or [EARLIER_VERSION]
    read = {} if step.startswith("08") else dict(record["read"])
    if step[:2] < "05":  # no model is behind these
        read.pop(recipes.USERS_CODE, None)
    if changed := [name for name, key in read.items() if _key_today(study, name) != key]:
        reasons.append(f"The data has changed since it was made: {format_list(changed, 8)}.")
    return reasons


def _step_of(name: str) -> str:
    stem = Path(name).stem
    return next((step for step, names in WRITTEN_BY.items() if stem in names), stem)


def stale_sections(study: Workspace) -> dict[str, list[str]]:
    saved = sections(study).items()
    reasons = {step: why_stale(study, step, section["run"]) for step, section in saved}
    return {step: sentences for step, sentences in reasons.items() if sentences}


def stale_files(study: Workspace) -> list[Stale]:
    """What the library wrote in the run folder, and would not write like that today."""
    folder, saved = study.folder, sections(study)
    paths = sorted((folder / RECORDS).glob("*.json"))
    records = {path.stem: load_json(path) for path in paths if is_stored(path)}
    for step, section in saved.items():
        records.setdefault(step, section["run"] | {"files": files_of(section["items"])})
    listed = {name: record.get("files", [name]) for name, record in records.items()}
    reasons = {name: why_stale(study, _step_of(name), record) for name, record in records.items()}
    current = {file for name, files in listed.items() if not reasons[name] for file in files}
    known = {file for files in listed.values() for file in files}
    maps = (path for path in folder.glob("heatmaps/*.geojson"))
    unlisted = [f"heatmaps/{path.stem}.{kind}" for path in maps for kind in ("geojson", "png")]
    listed[""], reasons[""] = sorted({*unlisted} - known), [EARLIER_VERSION]
    return [
        Stale(name, [f for f in files if f not in current and (folder / f).exists()], reasons[name])
        for name, files in listed.items()
        if reasons[name]
    ]


def write_marker(study: Workspace) -> bool:
    """OUT_OF_DATE.txt lists the stale files. It is there only while there are any."""
    by_reason: dict[str, list[str]] = {}
    for stale in stale_files(study):
        for file in stale.files:
            by_reason.setdefault(" ".join(stale.reasons), []).append(file)
    if not by_reason:
        (study.folder / MARKER).unlink(missing_ok=True)
        return False
    parts = ["These files are out of date. Run their steps again, or delete them."]
    parts += ["\n  ".join([reason, *sorted(files)]) for reason, files in by_reason.items()]
    write_text(study.folder / MARKER, "\n\n".join(parts) + "\n")
    return True


def remove_stale(study: Workspace) -> list[str]:
    """Delete the stale files and sections, and return the files' names.

    The store still has what they were made from. What an earlier version wrote is only marked.
    """
    removed = []
    for stale in stale_files(study):
        record = made_with(study.folder, stale.name)
        if record.exists() and "read" in load_json(record):
            study.remove(stale.files)
            removed += stale.files
            record.unlink()
    saved = sections(study)
    for step in stale_sections(study):
        if "read" in saved[step]["run"]:
            (study.folder / "sections" / f"{step}.json").unlink()
    return removed
