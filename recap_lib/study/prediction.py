"""A study of new patients, under the finished run that predicts them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from recap_lib import steps
from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve
from recap_lib.core.step import CODE, DATA, given
from recap_lib.core.store import is_stored, load_json
from recap_lib.names import MODELS
from recap_lib.params import Params, load_params
from recap_lib.params.inputs import check_inputs
from recap_lib.params.load import Given
from recap_lib.report.manifest import STEPS, Record, why_stale
from recap_lib.steps.data.models import USERS_CODE, model_named, users_models
from recap_lib.steps.prediction.new_patients import under_run
from recap_lib.steps.training.trained_run import FILE, TrainedRun
from recap_lib.steps.training.training import training
from recap_lib.study.patch_size import with_patch_size
from recap_lib.study.study import Study, open_study


def open_prediction(cohort: Given, settings: Mapping[str, Any] | None = None) -> Study:
    """A cohort of new patients, prepared as the run in `predict.run` prepared its own.

    That is a run's folder, or a params file whose run is first brought up to date. A user's class
    is imported only if one of the two params files names it.
    """
    params = open_study(cohort, settings).params
    if not (run := params.settings.predict.run):
        raise RecapError(
            "predict.run is not set. Name a finished run there, or use `recap predict RUN FILE`."
        )
    named = list(params.settings.train.models)
    if (folder := resolve(run)).is_file():
        trained = _trained_study(run, params)
        folder, named = trained.folder, [*named, *trained.settings.train.models]
    return predicted_by(folder, params, [model_named(name) for name in named if name not in MODELS])


def predicted_by(folder: Path, params: Params, offered: Sequence[type]) -> Study:
    """`offered` are the user's own classes."""
    run = TrainedRun.read(folder)
    merged, substitutes = under_run(params, run, offered, Study(params).store, _changes(folder))
    return Study(merged, substitutes=substitutes)


def _trained_study(file: str, new: Params) -> Study:
    """That of a params file, with the new patients' `output` and `compute`."""
    compute = new.settings.model_dump(include={"compute"}, exclude_defaults=True)
    study = Study(with_patch_size(load_params(file, compute | {"output": new.settings.output})))
    if study.settings.predict.run:
        raise RecapError(
            f"{file} has a predict.run of its own, so it describes new patients. Give the "
            "training cohort first: `recap predict RUN FILE`."
        )
    if not (study.folder / FILE).exists():
        news = f"{file} has not been trained, so that comes first."
    elif reasons := _differences(study):
        news = (
            f"{study.folder} is not what {file} gives today, so it is trained again. {reasons} To "
            "apply a run as it stands, give its folder."
        )
    else:
        return study
    check_inputs(study.params, file)
    print(news, flush=True)
    steps.train(study)
    print(f"Its cross-validation is in {study.folder / 'report.html'}", flush=True)
    return study


def _differences(study: Study) -> str:
    """Between a study and the run in its folder. The data counts if it is still at hand."""
    try:
        then = TrainedRun.read(study.folder).params
    except RecapError:
        return "Some of its files are missing or damaged."
    if parts := _recorded_parts(study.folder):
        with suppress(RecapError):
            return " ".join(why_stale(parts, study.key_parts(training)))
    earlier = Study(load_params(then["cohort"], then["settings"]))
    if reasons := why_stale(earlier.settings_of(training), study.settings_of(training)):
        return " ".join(reasons)
    print(
        f"Warning: {study.folder} has the settings of its params file. Whether its data has "
        "changed since cannot be checked, so it is applied as it stands."
    )
    return ""


def _changes(folder: Path) -> list[str]:
    """Why a run is out of date with its data, or with the params that its folder last saw.

    That is known only where it was trained. A run folder never causes code to be imported.
    """
    if not ((parts := _recorded_parts(folder)) and is_stored(path := folder / "provenance.json")):
        return []
    with suppress(RecapError):
        params = load_params((latest := load_json(path))["cohort"], latest["settings"])
        study = Study(params, substitutes={users_models: given({}, {})})
        if study.folder.resolve() == folder.resolve() and resolve(params.cohort.table).exists():
            unchecked = {name: parts[name] for name in (CODE, DATA + USERS_CODE)}
            return why_stale(parts, study.key_parts(training) | unchecked)
    return []


def _recorded_parts(folder: Path) -> dict[str, Any] | None:
    record = Record.find(folder / STEPS / f"{training.name}.json")
    return (
        record.parts if record and FILE in record.files and CODE in (record.parts or ()) else None
    )
