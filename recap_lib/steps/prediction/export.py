"""A run for other people: what prediction needs, a model card, and nothing of a patient."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib import __version__
from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve, write_text, writing
from recap_lib.core.store import load_json, load_tensors, save_json, save_tensors
from recap_lib.core.store.checksums import sha256
from recap_lib.params import Cohort, Threshold
from recap_lib.stats.resampling import Estimate
from recap_lib.steps.prediction.ensemble import NOT_FOR_DIAGNOSIS
from recap_lib.steps.prediction.new_patients import FROM_THE_RUN, OF_THE_TASK
from recap_lib.steps.training.trained_run import FILE, TrainedRun
from recap_lib.tasks import task_named

CARD = "MODEL_CARD.md"
# What is not listed stays behind. `contents` and `slides` are one-way hashes of whole slides.
SHARED = (
    *("synthetic", "classes", "class_counts", "patient_count", "labels_were_read", "scores"),
    *("models", "seeds", "code", "files", "threshold", "familiarity", "contents", "slides"),
    *("redact", "tests", "hospitals", "demographics", "covariates", "description_alone"),
    *("encoder_variant", "made_by", "width", "norm", "profile", "min_correlation"),
    "has_main_axes",
)
OF_PATIENTS = ("validation", "test", "notes", "history")  # in a fit's details


def export_run(run: str | Path, folder: str | Path) -> Path:
    """From a finished run's folder. Returns the model card's path."""
    trained, folder = TrainedRun.read(resolve(run)), resolve(folder)
    if folder.resolve() == trained.folder.resolve():
        raise RecapError(f"{folder} is the run itself. Export into another folder.")
    return export(trained, trained.model_files, folder)


def export(trained: TrainedRun, files: Mapping[str, Path], folder: Path) -> Path:
    """`files` are those of models/, by name."""
    if (folder / "sections").exists():
        raise RecapError(f"{folder} belongs to a cohort's run. Save into another folder.")
    earlier = load_json(folder / FILE)["files"].values() if (folder / FILE).exists() else ()
    dropped = 0
    for name, file in files.items():
        tensors, details = load_tensors(file)
        if name != trained.familiarity:
            before = len(details.get("vocabulary", ()))
            tensors, details = _shared_fit(tensors, details, trained)
            dropped += before - len(details.get("vocabulary", ()))
        save_tensors(folder / "models" / name, tensors, details)
    with writing(folder):
        for name in {*earlier} - {*files}:
            (folder / "models" / Path(name).name).unlink(missing_ok=True)
    record = _shared_record(trained, bool(dropped or trained.rare_words_dropped))
    record.checksums.update({name: sha256(folder / "models" / name) for name in files})
    save_json(folder / FILE, record.as_json())
    write_text(folder / CARD, "\n".join(_card(record)) + "\n")
    return folder / CARD


def _shared_record(trained: TrainedRun, rare_words_dropped: bool) -> TrainedRun:
    cohort, settings = Cohort.ADDED | trained.params["cohort"], trained.params["settings"]
    params = {
        "cohort": {key: cohort.get(key) for key in (*OF_THE_TASK, "name", "redact", "features_are")}
        | {"features": cohort["features"] and "made elsewhere"}
        | {"endpoint": Endpoint.of_cohort(cohort).name},
        "settings": {name: settings[name] for name in FROM_THE_RUN if name in settings},
    }
    encoders = {
        kind: encoder | {"folder": encoder["folder"] if Path(encoder["folder"]).is_dir() else kind}
        for kind, encoder in trained.encoders.items()
    }
    values = {name: vars(trained.values_of(name).shared()) for name in trained.covariates}
    return TrainedRun(
        **{key: getattr(trained, key) for key in SHARED},
        params=params,
        encoders=encoders,
        covariate_values=values,
        patients=[],
        rare_words=[],
        rare_words_dropped=rare_words_dropped,
    )


def _shared_fit(
    tensors: dict[str, np.ndarray], details: dict[str, Any], trained: TrainedRun
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    weights = {name: array for name, array in tensors.items() if name.startswith("weights.")}
    if vocabulary := details.get("vocabulary"):
        common = _are_common(vocabulary, weights["weights.idf"], details, trained)
        for name in {"weights.idf", "weights.weights", "weights.report"} & {*weights}:
            weights[name] = weights[name][..., common]
        details = details | {"vocabulary": np.array(vocabulary)[common].tolist()}
    details = _without_rare_levels(details, trained)
    return weights, {key: value for key, value in details.items() if key not in OF_PATIENTS}


def _without_rare_levels(details: dict[str, Any], trained: TrainedRun) -> dict[str, Any]:
    """One patient's several slides can earn a rare level a column. It loses its name."""
    if "shape" in details:
        return details | {"shape": _without_rare_levels(details["shape"], trained)}
    design = [
        column | {"is": ""}
        if column.get("is") in trained.values_of(column["name"]).rare
        else column
        for column in details.get("design") or ()
    ]
    return details | {"design": design} if design else details


def _are_common(
    words: list[str], idf: np.ndarray, details: Mapping[str, Any], trained: TrainedRun
) -> np.ndarray:
    from recap_lib.mil.text import COMMON

    if trained.rare_words is not None:
        return ~np.isin(words, trained.rare_words)
    # The run listed none, but a word's weight tells how many training patients had it.
    texts = trained.patient_count - len(details["test"] + details["validation"])
    return ((1 + texts) / np.exp(idf - 1) - 1).round() >= COMMON


def _card(run: TrainedRun) -> Iterator[str]:
    cohort = run.params["cohort"]
    as_cohort = Cohort(**cohort | {"table": "none", "features": "none"})
    task = task_named(cohort["task"]).of_cohort(as_cohort, run.classes)
    counts = format_list((f"{n} {name}" for name, n in run.class_counts.items() if name), 50)
    yield from (f"# Model card: {cohort['name']}", "", NOT_FOR_DIAGNOSIS, "", "## Task", "")
    yield f"`{cohort['task']}`. {task.describe_outcome()}"
    yield (
        f"It was trained on {run.patient_count:,} patients"
        + f" (the table's labels: {counts})" * bool(counts)
        + "."
    )
    yield from ["They were synthetic."] * run.synthetic
    yield from ["Their labels were read from reports."] * run.labels_were_read
    yield from ("", "## Inputs", "", *(f"- {line}" for line in _inputs(run)))
    yield from ("", "## Threshold", "")
    if locked := run.threshold:
        cut = task.cut(Threshold(**locked["setting"]), pd.Series(run.classes))
        yield from (
            f"It applies to {locked['of']}. {cut.rule if cut else 'It was chosen'}, out of fold.",
            "",
        )
        yield from (f"- `{model}`: {at:.4g}" for model, at in locked["models"].items())
    else:
        yield "There is none."
    yield from ("", "## Scores", "", *_scores(run), "", "## Use", "", "```bash")
    given = "".join(f" --covariate {shlex.quote(f'{name}=...')}" for name in run.covariates)
    slide = "features.h5" if cohort["features"] else "slide.svs"
    yield from (f"recap predict THIS_FOLDER {slide} --report report.txt{given}", "```", "")
    yield (
        f"Written by ReCAP {__version__}. The folder holds no patient's id, text or prediction. It "
        "has one-way hashes of the training slides, so that none is scored as a new one."
    )


def _inputs(run: TrainedRun) -> Iterator[str]:
    cohort, settings = run.params["cohort"], run.params["settings"]
    if cohort["features"]:
        origin = cohort["features_are"] or run.made_by or "their encoder was not named"
        yield f"Features, {run.width} wide: {origin}."
    else:
        patches, encoder = settings["patches"], settings["encoder"]["image"]
        size = f"{patches['size']} px at {patches['mpp']:g} mpp"
        yield f"Slides, in patches of {size}, encoded by `{encoder}`."
    yield f"For a model that reads it, the report: `prompt.source: {settings['prompt']['source']}`."
    if run.demographics:
        yield f"For its prompt: {format_list(run.demographics)}."
    if run.redact:
        yield f"Removed from the report: {', '.join(run.redact)}."
    for name, changes in cohort["recode"].items():
        pairs = ", ".join(f"{old} as {new or 'unknown'}" for old, new in changes.items())
        yield f"In `{name}`, it reads {pairs}."
    for name in run.covariates:
        yield f"The covariate `{name}`: {run.values_of(name)}; or unknown."


def _scores(run: TrainedRun) -> Iterator[str]:
    if not run.scores:
        yield "The run stored none. Train it again to have them here."
        return
    yield "Cross-validated in the training cohort, with 95% intervals. Another hospital may differ."
    if run.rare_words_dropped:
        yield "The models of words have since lost their rare words, so theirs are approximate."
    yield from ("", "| Model | Metric | Score |", "|---|---|---|")
    for row in run.scores:
        score = Estimate(*np.array([row["value"], row["low"], row["high"]], float))
        yield f"| `{row['model']}` | {row['metric']} | {score} |"
