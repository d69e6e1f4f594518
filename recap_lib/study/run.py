"""One slide to a bag, and one patient to a prediction, without a table or a params file."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.ids import FEATURE_SUFFIXES, slide_ids
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.report_files import one_patients_reports
from recap_lib.cohort.table import patient_of
from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, SlideError, format_list, no_such
from recap_lib.core.files import resolve
from recap_lib.core.step import given
from recap_lib.core.store import STORE_FOLDER, save_json
from recap_lib.core.store.checksums import checksummed
from recap_lib.params import Params, load_params
from recap_lib.steps.data.covariates import covariates as read_covariates
from recap_lib.steps.data.features import features
from recap_lib.steps.data.labels import Labels, labels
from recap_lib.steps.data.models import model_named
from recap_lib.steps.data.table import SlideTable, slide_table
from recap_lib.steps.prediction.ensemble import ensemble
from recap_lib.steps.prediction.export import export
from recap_lib.steps.training.cross_validation import CrossValidation
from recap_lib.steps.training.locking import lock
from recap_lib.steps.training.trained_run import FILE, TrainedRun
from recap_lib.study.patch_size import with_patch_size
from recap_lib.study.prediction import predicted_by
from recap_lib.study.study import Study
from recap_lib.tasks import task_named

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
    settings = dict(settings or {})
    if encoder:
        settings["encoder"] = {**(settings.get("encoder") or {}), "image": str(encoder)}
    study = _with_features(Study(with_patch_size(_params(files, settings))), files, {"mpp": mpp})
    return replace(study.bag(study.patients.index[0]), prompt="")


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
        report's text, or its file. `covariates` are the run's, such as `{"stage": "IIIA"}`.
        """
        files, settings = _files(slides), dict(self.settings or {})
        for parent in self.folder.parents:  # features and exports are kept beside the run's
            if (parent / STORE_FOLDER).is_dir():
                settings.setdefault("output", str(parent))
                break
        study = predicted_by(self.folder, _params(files, settings), self.classes)
        names = dict.fromkeys(map(column_name, study.cohort.covariates))
        cells = {column_name(name): value for name, value in (covariates or {}).items()}
        for name in sorted(cells.keys() - names):
            raise no_such("covariate of this run named", name, names or ["none"])
        patient = names | {"age": age, "sex": sex, "specimen": specimen, "mpp": mpp} | cells
        study = _with_features(study, files, patient, report or "")
        warnings = study[slide_table].report_warnings() + study[read_covariates].warnings()
        for sentence in warnings + study[ensemble].run_warnings():
            print(f"Warning: {sentence}")
        table = study[ensemble].predictions
        blank = (table.isna() | table.isin([""])).all()  # the truth is unknown
        return table.loc[:, ~blank | (table.columns == "unfamiliar")]

    def _facts(self) -> Mapping[str, object]:
        trained = TrainedRun.read(self.folder)
        cohort, settings = trained.cohort, trained.params["settings"]
        return {
            "folder": self.folder,
            "task": cohort["task"],
            "classes": format_list(trained.classes, 8),
            "models": format_list(trained.models, 20),
            "trained on": f"{trained.patient_count} patients",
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
    TrainedRun.read(resolve(folder)).classes_among(classes)  # so that it fails now, if at all
    return Run(resolve(folder), classes, settings)


def shared_run(study: Study, results: Sequence[CrossValidation], folder: str | Path) -> Run:
    """Written into `folder`, with a model card and nothing of a patient."""
    export(*_locked(study, results), resolve(folder))
    return _run_at(resolve(folder), study, results)


def private_run(study: Study, result: CrossValidation) -> Run:
    """Written into the store, and whole."""
    result.warn_if_edited()
    folder = study.store.path("runs", result.all_jobs[-1].key, "")
    trained, files = _locked(study, [result])
    for name, stored in files.items():
        with checksummed(folder / "models" / name) as temporary:
            shutil.copyfile(stored, temporary)
    save_json(folder / FILE, trained.as_json())
    return _run_at(folder, study, [result])


def _locked(study: Study, results: Sequence[CrossValidation]) -> tuple[TrainedRun, dict[str, Path]]:
    labels = results[0].experiment.patients.table["label"]
    trained, files = lock(results, study.task.cut(study.settings.threshold, labels))
    return replace(trained, params=study.params.model_dump(mode="json")), files


def _run_at(folder: Path, study: Study, results: Sequence[CrossValidation]) -> Run:
    classes = tuple(result.recipe.model for result in results)
    return Run(folder, classes, {"output": str(resolve(study.settings.output))})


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
    """`study` with these files as its only patient's slides, in place of its table."""
    case, task = slide_ids([files[0].name])[0], task_named(study.cohort.task)
    rows = pd.DataFrame({"slide_id": [file.as_posix() for file in files], "case_id": case})
    with tempfile.TemporaryDirectory() as folder:  # so that the values are checked as a table's are
        rows.assign(**patient).to_csv(path := Path(folder, "patient.csv"), index=False)
        read = read_cohort(
            path,
            survival=task.reads_follow_up,
            needs_outcome=False,
            recoding=study.cohort.table_recoding,
            by_slide=study.cohort.labels_by == "slide",
        )
    paths: Any = {row.slide_id: Path(row.slide_file) for row in read.slides.itertuples()}
    table = SlideTable(
        read, paths, [], one_patients_reports(patient_of(read.slides).iloc[0], report), False, task
    )
    unlabelled = Labels(table, {}, False, Path(folder), study.store)
    known: dict[Any, Any] = {slide_table: given(table, {}), labels: given(unlabelled, {})}
    study = Study(
        study.params, substitutes={**study.substitutes, **known}, _results={}
    )  # no key tells two apart
    for slide in study[features].table.itertuples():
        if slide.status != "ok":
            hint = " Here, pass mpp=." if "mpp column" in slide.reason else ""
            raise SlideError(f"{slide.slide_id}: {slide.reason}{hint}")
        if slide.note:
            print(f"Warning: {slide.slide_id}: {slide.note}")
    return study
