"""New patients, prepared as a finished run prepared its own.

These steps stand in for those that would take something from the cohort itself. What they need
comes from the run, so that no prediction depends on a label, or on who else is predicted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.errors import RecapError
from recap_lib.core.files import resolve
from recap_lib.core.step import Step, given, source, step
from recap_lib.core.store import Store
from recap_lib.names import MODELS
from recap_lib.params import Cohort, Params, Recap, Settings, Tissue, load_params
from recap_lib.params.inputs import prediction_folder
from recap_lib.steps.data.bags import Bags, bags
from recap_lib.steps.data.covariates import Covariates, covariates, read_columns
from recap_lib.steps.data.encoder import (
    ENCODER_SETTINGS,
    StoredEncoder,
    encoder_key,
    find_encoder,
    image_encoder,
)
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.fields import Fields, used_fields
from recap_lib.steps.data.labels import Labels, labels
from recap_lib.steps.data.models import Classes
from recap_lib.steps.data.patients import PATIENT_SETTINGS, Patients, patients, select_patients
from recap_lib.steps.data.prompts import Prompts, Redaction, hospital_names, prompts, words
from recap_lib.steps.data.table import (
    TABLE_SETTINGS,
    Inputs,
    SlideTable,
    inputs,
    read_table,
    slide_table,
)
from recap_lib.steps.data.tissue import Grids, grids
from recap_lib.steps.data.tokens import Tokens, tokens
from recap_lib.steps.training.trained_run import TrainedRun

FROM_THE_RUN = ("tissue", "patches", "encoder", "prompt", "text", "train", "recap", "threshold")
OF_THE_TASK = (
    "task",
    "order",
    "covariates",
    "endpoint",
    "horizons_years",
    "recode",
    "fields",
    "labels_by",
)


@dataclass(frozen=True)
class AppliedRun:
    run: TrainedRun
    models: Classes  # those of its models whose class is known
    ignored: Sequence[str]  # settings of the new patients that the run's have replaced
    stale: Sequence[str]  # why the run is out of date, if it is
    is_own: bool = False  # whether it is this study's, for its held-out patients

    def unknown_models(self) -> list[str]:
        return [
            f"The run's model {name} is a class of yours, and a run folder never imports code. To "
            "use it, name it in train.models of the new params file, or give it to load_run."
            for name in self.run.models
            if name not in self.models
        ]


@source()
def applied_run() -> tuple[AppliedRun, dict[str, Any]]:
    """The finished run that predicts the cohort. Opening a prediction gives it."""
    raise RecapError("This study has no finished run to apply. Open it with rl.open_prediction.")


@step(needs=[inputs], settings=TABLE_SETTINGS)
def new_table(inputs: Inputs, params: Params, store: Store) -> SlideTable:
    """It needs no outcome."""
    return read_table(inputs, params.cohort, store, needs_outcome=False)


@step(needs=[applied_run, slide_table, labels, used_fields], settings=PATIENT_SETTINGS)
def new_patients(
    applied: AppliedRun, table: SlideTable, labels: Labels, fields: Fields, params: Params
) -> Patients:
    """With the run's classes."""
    run = applied.run
    return select_patients(table, labels, fields, params.cohort, {}, run.classes, run.class_counts)


@step(needs=[applied_run, patients], settings=["cohort.covariates"])
def new_covariates(applied: AppliedRun, patients: Patients, params: Params) -> Covariates:
    """Read as they were in training, however few the new patients."""
    names = params.cohort.covariates
    columns = read_columns(
        patients,
        names,
        lambda name, cells: applied.run.values_of(name).read(
            name, cells, same_table=applied.is_own
        ),
        "The run was trained with it: add it, empty where it is not known.",
    )
    return Covariates(patients, names, columns, needs_outcome=False)


@step(needs=[applied_run, patients], settings=["prompt", "cohort.redact"], writes=Prompts.files)
def new_prompts(applied: AppliedRun, patients: Patients, params: Params, store: Store) -> Prompts:
    """Redacted by the run's terms, and not by the new patients' labels."""
    run = applied.run
    asked = words(params.cohort.redact, run.cohort["redact"])
    hospitals = words(hospital_names(patients), run.hospitals)
    redaction = Redaction(asked, [*run.redact], hospitals, [*run.tests])
    return Prompts(patients, params.settings.prompt.source, redaction, store)


@source(needs=[applied_run], settings=ENCODER_SETTINGS)
def new_encoder(
    applied: AppliedRun, params: Params, store: Store
) -> tuple[StoredEncoder | None, dict[str, Any]]:
    """In the variant that the run used."""
    return find_encoder(params, store, lambda _: applied.run.encoder_variant)


@step(needs=[applied_run, image_encoder, grids], settings=["patches.budget"], writes=Features.files)
def new_features(
    applied: AppliedRun, encoder: StoredEncoder | None, grids: Grids, params: Params, store: Store
) -> Features:
    """Held to the run's norm."""
    reference = (applied.run.width, applied.run.norm) if applied.run.norm else None
    return Features(encoder, grids, params.settings.patches.budget, store, reference)


@step(needs=[applied_run, covariates, features, tokens])
def new_bags(
    applied: AppliedRun, covariates: Covariates, features: Features, tokens: Tokens
) -> Bags:
    """With the part of the prompt that the run's models read."""
    return Bags(covariates, features, tokens, applied.run.description_alone)


SUBSTITUTES: dict[Step[Any], Step[Any]] = {
    slide_table: new_table,
    patients: new_patients,
    covariates: new_covariates,
    prompts: new_prompts,
    image_encoder: new_encoder,
    features: new_features,
    bags: new_bags,
}


def under_run(
    params: Params, run: TrainedRun, offered: Sequence[type], store: Store, stale: Sequence[str]
) -> tuple[Params, Mapping[Step[Any], Step[Any]]]:
    """The new patients' params with the run's task, encoders, resolution and redaction; and the
    steps that prepare them. `offered` are the user's own classes."""
    taken = {name: dict(run.params["settings"].get(name, {})) for name in FROM_THE_RUN}
    taken["threshold"] = (run.threshold or {}).get("setting", taken["threshold"])
    taken["recap"] = Recap.stored(taken["recap"]).model_dump()
    taken["tissue"] = Tissue.stored(taken["tissue"]).model_dump()
    taken["tissue"]["mask_classes"] |= params.settings.tissue.mask_classes  # of their own masks
    needed = [kind for kind in run.encoders if kind == "text" or params.cohort.embeds]
    taken["encoder"] |= {kind: _same_encoder(params, run, kind, store) for kind in needed}
    asked, unset = params.settings.model_dump(mode="json"), Settings().model_dump(mode="json")
    if params.settings.patches.budget:  # any budget serves any run
        taken["patches"]["budget"] = params.settings.patches.budget
    if offered:
        asked["train"]["models"] = unset["train"]["models"]  # named in order to import them
    asked["tissue"]["mask_classes"] = taken["tissue"]["mask_classes"]
    ignored = [
        f"{name}.{key}"
        for name in FROM_THE_RUN
        for key, value in asked[name].items()
        if value not in (unset[name][key], taken[name].get(key))
    ]
    applied = AppliedRun(run, run.classes_among(offered), ignored, stale)
    if not applied.models:
        raise RecapError(applied.unknown_models()[0])
    built_in = [name for name in taken["train"]["models"] if name in MODELS]
    taken["train"]["models"] = built_in or unset["train"]["models"]
    if params.cohort.embeds and "image" not in run.encoders:
        raise RecapError(
            f"{run.folder} was trained on features made elsewhere, so it cannot embed slides. "
            "Extract the new slides' features the same way, and give them in cohort.features."
        )
    cohort = params.cohort.model_dump() | {"name": prediction_folder(params).name}
    cohort |= {key: (Cohort.ADDED | run.cohort)[key] for key in OF_THE_TASK}
    if params.cohort.labels_by == "slide":  # a run by patient can still predict each slide
        cohort["labels_by"] = "slide"
    # The new file may add values that only its hospital has.
    own, of_run = params.cohort.recode, run.cohort.get("recode", {})
    cohort["recode"] = own | {name: own.get(name, {}) | of_run[name] for name in of_run}
    cohort["fields"] = params.cohort.model_dump()["fields"] | cohort["fields"]
    cohort["endpoint"] = Endpoint.of_cohort(run.cohort).name  # it may follow from its columns
    record = {key: value for key, value in run.as_json().items() if key != "params"}
    contents = {"the run that predicts it": [record, [*applied.models], ignored, stale]}
    merged = load_params(cohort, params.settings.model_dump() | taken)
    return merged, SUBSTITUTES | {applied_run: given(applied, contents)}


def _same_encoder(params: Params, run: TrainedRun, kind: str, store: Store) -> str:
    """A name under which the very weights of the run are found here."""
    then, recorded = run.params["settings"]["encoder"][kind], run.encoders[kind]
    now, cause = getattr(params.settings.encoder, kind), "its files have changed"
    named = [] if now == getattr(Settings().encoder, kind) else [now]
    folders = [name for name in (recorded["folder"], *named) if resolve(name).is_dir()]
    for name in (*folders, then, *named):  # a folder needs no download
        try:
            if encoder_key(store, name)[1] == recorded["key"]:
                return name
        except RecapError as error:
            cause = str(error).rstrip(".")
    raise RecapError(
        f"The run's {kind} encoder, {then}, cannot be loaded ({cause}). Give the folder of those "
        f"same weights in encoder.{kind}."
    )
