"""One slide to a bag, and one patient to a prediction, without a table or a params file."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib.cohort.ids import FEATURE_SUFFIXES
from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, SlideError, format_list, no_such
from recap_lib.core.files import atomic, resolve
from recap_lib.core.store import save_json
from recap_lib.params import Params, load_params, with_settings
from recap_lib.study.cohort import of_one_patient, report_warnings
from recap_lib.study.covariates import covariate_warnings, with_covariates
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import patient_bag
from recap_lib.study.export import export
from recap_lib.study.newcomers import unfamiliar_note
from recap_lib.study.prediction import ensemble, under_run, unknown_models
from recap_lib.study.recipes import model_named
from recap_lib.study.result import Result, check_results
from recap_lib.study.trained import FILE, known_models, model_files, read_trained, trained_record
from recap_lib.study.workspace import STORE_FOLDER, Study

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag

Slides = str | Path | Sequence[str | Path]


def embed_slide(
    slide: str | Path,
    encoder: str | Path | None = None,
    *,
    mpp: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> "Bag":
    """Find a slide's tissue, cut it into patches and encode them. The features are stored.

    `mpp` overrides the file's resolution. `settings` are as in a params file, such as
    `{"patches": {"size": 224}}`; `encoder` stands for their `encoder.image`.
    """
    files = _files(slide)
    params = _params(files, settings or {})
    if encoder:
        params = with_settings(params, {"encoder": {"image": str(encoder)}})
    study = _with_features(Study(params), files, {"mpp": mpp})
    return replace(patient_bag(study, study.patients.index[0]), prompt="")


@dataclass(frozen=True, repr=False)
class Run(Described):
    """The models of a finished run."""

    folder: Path
    classes: tuple[type, ...] = ()  # the user's own
    settings: Mapping[str, Any] | None = None

    def predict(
        self,
        slides: Slides,
        report: str | Path | None = None,
        *,
        age: float | None = None,
        sex: str = "",
        specimen: str = "",
        mpp: float | None = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """A row for each model, laid out as the predictions.csv of `recap predict`.

        `slides` is one patient's slide or feature file, or a list of them. `report` is their
        report's text, or its .txt, .hl7 or .pdf file. `covariates` are the run's, such as
        `{"stage": "IIIA"}`.
        """
        files, settings = _files(slides), dict(self.settings or {})
        for parent in self.folder.parents:  # features and exports are kept beside the run's
            if (parent / STORE_FOLDER).is_dir():
                settings.setdefault("output", str(parent))
                break
        study = under_run(_params(files, settings), self.folder, self.classes)
        patient = {"age": age, "sex": sex, "specimen": specimen, "mpp": mpp}
        patient = with_covariates(study, patient, covariates or {})
        study = _with_features(study, files, patient, report or "")
        for sentence in (
            unknown_models(study.trained or {}) + report_warnings(study) + covariate_warnings(study)
        ):
            print(f"Warning: {sentence}")
        table = ensemble(study)
        note, warns = unfamiliar_note(study)
        if warns:
            print(f"Warning: {note}")
        blank = (table.isna() | table.isin([""])).all()  # the truth is unknown
        return table.loc[:, ~blank | (table.columns == "unfamiliar")]

    def _facts(self) -> Mapping[str, object]:
        trained = read_trained(self.folder)
        cohort, settings = trained["params"]["cohort"], trained["params"]["settings"]
        return {
            "folder": self.folder,
            "task": cohort["task"],
            "classes": format_list(trained["classes"], 8),
            "models": format_list(trained["models"], 20),
            "trained on": f"{trained['patient_count']} patients",
            "features": "made elsewhere" if cohort["features"] else settings["encoder"]["image"],
        }


def load_run(
    folder: str | Path, models: Sequence[Any] = (), settings: Mapping[str, Any] | None = None
) -> Run:
    """Open a finished run. `models` are your own classes in it, or their names as `file.Class`.

    `settings` may give `output`, or the new place of an encoder.
    """
    given = [models] if isinstance(models, str | type) else models
    classes = tuple(model_named(model) if isinstance(model, str) else model for model in given)
    known_models(read_trained(resolve(folder)), classes)  # so that it fails now, if at all
    return Run(resolve(folder), classes, settings)


def save_run(results: Result | Sequence[Result], folder: str | Path) -> Run:
    """Write results of one study into a folder of their own, for `load_run` and for other people:
    it holds a model card, and nothing of a patient."""
    results = [results] if isinstance(results, Result) else results
    check_results(*results)
    if len({result.name for result in results}) < len(results) or any(
        result.study.params != results[0].study.params for result in results
    ):
        raise RecapError("Results that are saved together need one study, and different names.")
    run = _run_at(resolve(folder), results)
    export(trained_record(results), model_files(results), run.folder)
    return run


def private_run(result: Result) -> Run:
    """The same in the store, and whole."""
    run = _run_at(result.study.store.path("runs", result.all_jobs[-1].key, ""), [result])
    record = trained_record([result])
    for name, stored in model_files([result]).items():
        with atomic(run.folder / "models" / name) as temporary:
            shutil.copyfile(stored, temporary)
    save_json(run.folder / FILE, record)
    return run


def _run_at(folder: Path, results: Sequence[Result]) -> Run:
    for result in results:
        result.warn_if_edited()
    classes = tuple(result.recipe.model for result in results)
    return Run(folder, classes, {"output": str(resolve(results[0].study.settings.output))})


def _files(slides: Slides) -> list[Path]:
    names = [slides] if isinstance(slides, str | Path) else slides
    if not (isinstance(names, Sequence) and names):
        raise RecapError("Give the path of a slide or of a feature file, or a list of such paths.")
    files = [resolve(name) for name in names]
    for file in files:
        if not file.exists():
            beside = [other.name for other in sorted(file.parent.glob("[!.]*"))]
            raise no_such(f"file in {file.parent} named", file.name, beside or ["none"])
    return files


def _params(files: Sequence[Path], settings: Mapping[str, Any]) -> Params:
    kind = "features" if files[0].suffix.lower() in FEATURE_SUFFIXES else "slides"
    return load_params({"name": "new", "table": "none", kind: str(files[0].parent)}, settings)


def _with_features(
    study: Study, files: Sequence[Path], patient: Mapping[str, Any], report: str | Path = ""
) -> Study:
    study = of_one_patient(study, files, patient, report)
    for slide in embed_slides(study).itertuples():
        if slide.status != "ok":
            hint = " Here, pass mpp=." if "mpp column" in slide.reason else ""
            raise SlideError(f"{slide.slide_id}: {slide.reason}{hint}")
        if slide.note:
            print(f"Warning: {slide.slide_id}: {slide.note}")
    return study
