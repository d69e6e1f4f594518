"""A finished run's folds, as one ensemble, on a cohort of new patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.devices import device_in_use
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve
from recap_lib.core.progress import track
from recap_lib.core.store import load_tensors
from recap_lib.names import MODELS
from recap_lib.params import Cohort, Params, Recap, Settings, load_params
from recap_lib.params.inputs import prediction_folder
from recap_lib.study.cohort import patients
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import bag_reader, examples
from recap_lib.study.fits import Stored, open_fit
from recap_lib.study.image_encoder import encoder_key
from recap_lib.study.labels import AGAINST_READ, CIRCULAR, SCORED_ON_READ, labels_are_read, marked
from recap_lib.study.newcomers import left_unscored, newcomers, overlap_warnings, unfamiliar_note
from recap_lib.study.recipes import model_named
from recap_lib.study.scoring import differences_table, metrics_table, score_models
from recap_lib.study.thresholds import locked_tasks, locked_thresholds, study_cut
from recap_lib.study.trained import (
    FILE,
    check_features,
    demographics,
    known_models,
    note_run,
    read_trained,
    runs_signature,
)
from recap_lib.study.training import results
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.mil.fitted import Fitted

FROM_THE_RUN = ("tissue", "patches", "encoder", "prompt", "text", "train", "recap", "threshold")
OF_THE_TASK = ("task", "order", "covariates", "endpoint", "horizons_years")
FEW_SCORED = 10
NOT_FOR_DIAGNOSIS = (
    "These predictions are for research, not for diagnosis or for decisions on care."
)


def prediction_study(params: Params) -> Study:
    """The new cohort, under the task, encoders, resolution and redaction of `predict.run`.

    That is a run's folder, or a params file which is first trained if it has not been. A user's
    class is imported only if one of the two params files names it.
    """
    if not (run := params.settings.predict.run):
        raise RecapError(
            "predict.run is not set. Name a finished run there, or use `recap predict RUN FILE`."
        )
    named = list(params.settings.train.models)
    if (folder := resolve(run)).is_file():
        earlier = study_of_run(params)
        named += earlier.settings.train.models
        if not ((folder := earlier.folder) / FILE).exists():
            results(earlier)
    return under_run(params, folder, [model_named(name) for name in named if name not in MODELS])


def study_of_run(params: Params) -> Study:
    """That of the params file in `predict.run`, with the new one's `output` and `compute`."""
    given = params.settings.model_dump(include={"compute"}, exclude_defaults=True)
    file = params.settings.predict.run or ""
    earlier = load_params(file, given | {"output": params.settings.output})
    if earlier.settings.predict.run:
        raise RecapError(
            f"{file} has a predict.run of its own, so it describes new patients. Give the "
            "training cohort first: `recap predict RUN FILE`."
        )
    return Study(earlier)


def under_run(params: Params, folder: Path, offered: Sequence[type]) -> Study:
    """`offered` are the user's own classes."""
    trained = read_trained(folder)
    trained["known"] = known_models(trained, offered)
    if not trained["known"]:
        raise RecapError(unknown_models(trained)[0])
    then = trained["params"]
    taken = {name: dict(then["settings"].get(name, {})) for name in FROM_THE_RUN}
    taken["threshold"] = (trained.get("threshold") or {}).get("setting", taken["threshold"])
    taken["recap"] = Recap.stored(taken["recap"]).model_dump()
    taken["encoder"] |= {
        kind: _same_encoder(params, trained, kind)
        for kind in trained["encoders"]
        if kind == "text" or params.cohort.embeds
    }
    asked, unset = params.settings.model_dump(mode="json"), Settings().model_dump(mode="json")
    if params.settings.patches.budget:  # any budget serves any run
        taken["patches"]["budget"] = params.settings.patches.budget
    if offered:
        asked["train"]["models"] = unset["train"]["models"]  # named in order to import them
    trained["ignored"] = [
        f"{name}.{key}"
        for name in FROM_THE_RUN
        for key, value in asked[name].items()
        if value not in (unset[name][key], taken[name].get(key))
    ]
    built_in = [name for name in taken["train"]["models"] if name in MODELS]
    taken["train"]["models"] = built_in or unset["train"]["models"]
    if params.cohort.embeds and "image" not in trained["encoders"]:
        raise RecapError(
            f"{folder} was trained on features made elsewhere, so it cannot embed slides. Extract "
            "the new slides' features the same way, and give them in cohort.features."
        )
    cohort = params.cohort.model_dump() | {"name": prediction_folder(params).name}
    cohort |= {key: (Cohort.ADDED | then["cohort"])[key] for key in OF_THE_TASK}
    cohort["endpoint"] = Endpoint.of_cohort(then["cohort"]).name  # it may follow from its columns
    study = Study(load_params(cohort, params.settings.model_dump() | taken), trained=trained)
    note_run(study)
    return study


def unknown_models(trained: Mapping[str, Any]) -> list[str]:
    return [
        f"The run's model {name} is a class of yours, and a run folder never imports code. To "
        "use it, name it in train.models of the new params file, or give it to load_run."
        for name in trained["models"]
        if name not in trained["known"]
    ]


def _same_encoder(params: Params, trained: Mapping[str, Any], kind: str) -> str:
    """A name under which the very weights of the run are found here."""
    then, recorded = trained["params"]["settings"]["encoder"][kind], trained["encoders"][kind]
    now, cause = getattr(params.settings.encoder, kind), "its files have changed"
    named = [] if now == getattr(Settings().encoder, kind) else [now]
    folders = [name for name in (recorded["folder"], *named) if resolve(name).is_dir()]
    for name in (*folders, then, *named):  # a folder needs no download
        try:
            if encoder_key(Study(params), name)[1] == recorded["key"]:
                return name
        except RecapError as error:
            cause = str(error).rstrip(".")
    raise RecapError(
        f"The run's {kind} encoder, {then}, is not to be had ({cause}). Give the folder of those "
        f"same weights in encoder.{kind}."
    )


def run_models(study: Study) -> dict[str, Any]:
    """By name, the classes of the models that predict this study."""
    return (study.trained or {})["known"]


def fold_models(study: Study, name: str) -> list["Fitted"]:
    check_features(study)
    trained = study.trained or {}

    def load(key: str) -> Stored:
        return load_tensors(trained["folder"] / "models" / trained["files"][key])

    model = run_models(study)[name]
    return [open_fit(model, study.task, key, load) for key in trained["models"][name]]


@once
def ensemble(study: Study) -> pd.DataFrame:
    """predictions.csv: for each model and patient, the mean of the folds' probabilities.

    `spread` is the largest standard deviation, over the folds, of any of them. Then come the call
    or risk group at the run's threshold, `unfamiliar` and `in_training`.
    """
    tables, models, new = [], run_models(study), newcomers(study)
    cut, thresholds = study_cut(study), locked_thresholds(study)
    flags = new[["unfamiliar", "in_training"]]
    print(f"Predicting on {device_in_use()}", flush=True)
    for name, model in track(models.items(), "Predicting", len(models), nested=True):
        people = examples(study, model, unlabelled=True)
        bags = bag_reader(study.store)([*people.values()])
        by_fold = np.stack([fitted.predict(bags) for fitted in fold_models(study, name)])
        task = locked_tasks(study).get(name, study.task)
        columns = task.table_for_new(patients(study).loc[[*people]], by_fold.mean(0))
        columns = {"model": name, "case_id": [*people], **columns}
        rows = pd.DataFrame(columns | {"spread": by_fold.std(0).max(1)})
        if cut and name in thresholds:
            rows[cut.column] = cut.apply(rows, thresholds[name])
        tables.append(rows.join(flags, "case_id"))
    study.write_table("predictions.csv", table := pd.concat(tables, ignore_index=True))
    return table


def scored_rows(study: Study) -> pd.DataFrame:
    """The rows of the patients who have one of the run's labels, but for those `left_unscored`."""
    table, labels = ensemble(study), patients(study)["label"]
    known = table[table["case_id"].map(labels).isin(study.task.classes)]
    known = known[~known["case_id"].isin(left_unscored(study))]
    if labels_are_read(study):
        known = known[~known["model"].isin(_report_readers(study))]
    counts = known.select_dtypes("Int64")  # nullable only for the sake of the other patients
    return known.astype(dict.fromkeys(counts, int)).reset_index(drop=True)


@once
def externally_validated(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Writes and returns metrics.csv and comparisons.csv, of the `scored_rows`."""
    known = scored_rows(study)
    scored = (
        score_models(study.task, known, study.settings.seed, deciding=locked_tasks(study))
        if len(known)
        else {}
    )
    differences = marked(study, differences_table(scored, study.task.metric))
    study.write_table("metrics.csv", estimates := marked(study, metrics_table(scored)))
    study.write_table("comparisons.csv", differences)
    return estimates, differences


def who_was_scored(study: Study) -> str:
    """A sentence that says how many of the new patients were left out, and why."""
    labels, people = patients(study)["label"], ensemble(study).drop_duplicates("case_id")
    known = people["case_id"].map(labels).isin(study.task.classes)
    if not known.any():
        return f"No patient has {study.task.outcome} that the run knows, so there are no scores."
    left_out = {
        "with a slide or an id that the run trained on": (
            known & people["case_id"].isin(left_unscored(study))
        ).sum(),
        f"without {study.task.outcome} that the run knows": (~known).sum(),
        "without a usable slide": len(labels) - len(people),
    }
    scored = scored_rows(study)["case_id"].nunique()
    reasons = ", ".join(f"{count} {why}" for why, count in left_out.items() if count)
    return (
        f"{scored} of {len(labels)} patients were scored"
        + (f"; left out: {reasons}." if reasons else ".")
        + " The 95% intervals resample patients, and so speak only of these hospitals."
        * (scored > 0)
    )


def ensemble_scores(study: Study) -> pd.DataFrame:
    """metrics.csv. Empty if no patient has one of the run's labels."""
    return externally_validated(study)[0]


def _ensemble_size(trained: Mapping[str, Any], name: str) -> str:
    seeds = trained.get("seeds", {}).get(name, 1)
    return f"{len(trained['models'][name]) // seeds} folds" + f", {seeds} seeds each" * (seeds > 1)


def what_is_applied(study: Study) -> str:
    trained, patches = study.trained or {}, study.settings.patches
    models = ", ".join(f"{name} ({_ensemble_size(trained, name)})" for name in run_models(study))
    how = "ready-made features"
    if study.cohort.embeds:
        how = f"{patches.size} px patches at {patches.mpp:g} mpp"
    return (
        f"Applying the run '{trained['params']['cohort']['name']}', trained on "
        f"{trained['patient_count']} patients with {how}: {models}."
    )


def prediction_warnings(study: Study) -> list[str]:
    trained, people, table = study.trained or {}, patients(study), ensemble(study)
    note, warns = unfamiliar_note(study)
    sentences = unknown_models(trained) + overlap_warnings(study) + [note] * warns
    if trained.get("labels_were_read"):
        sentences.append(f"The run was trained on {AGAINST_READ}.")
    if labels_are_read(study):
        sentences.append(SCORED_ON_READ)
        sentences += [f"{name} is not scored: {CIRCULAR}." for name in _report_readers(study)]
    if trained["synthetic"]:
        sentences.append(
            "The run was trained on synthetic data, and says nothing about real patients."
        )
    if ignored := trained["ignored"]:
        sentences.append(
            f"{format_list(ignored)} came from the run, not from these settings."
            + " To segment a slide otherwise, use tissue_by_slide." * ("tissue." in str(ignored))
        )
    if len(lost := people.index.difference(table["case_id"])):
        sentences.append(
            f"{len(lost)} patients have no usable slide, and no prediction: {format_list(lost)}."
        )
    if 0 < (count := scored_rows(study)["case_id"].nunique()) < FEW_SCORED:
        sentences.append(
            f"The scores rest on {count} of the patients, too few for them or their intervals to "
            "mean much."
        )
    if other := sorted({*people["label"]} - {"", *study.task.classes}):
        sentences.append(
            f"The run does not know the labels {format_list(other)}, so those patients are not "
            "scored."
        )
    sentences += _prompt_warnings(study)
    names_encoder = trained["made_by"] and embed_slides(study)["encoder"].any()
    if not (study.cohort.embeds or names_encoder):
        by_values = "at another resolution" if runs_signature(study).can_tell else "by another"
        sentences.append(
            "The feature files name no encoder, and their values cannot tell whether they were "
            f"made {by_values}. Make sure that they were made as the run's were."
        )
    return sentences


def _report_readers(study: Study) -> list[str]:
    return [name for name, model in run_models(study).items() if model.reads_report()]


def _prompt_warnings(study: Study) -> list[str]:
    models, sentences = run_models(study), []
    if not (readers := _report_readers(study)):
        return []
    people = examples(study, models[readers[0]], unlabelled=True).values()
    if bare := sum(not person.has_report for person in people):
        sentences.append(
            f"{bare} patients have no report text, so their prompt for {', '.join(readers)} holds "
            "only their demographics."
        )
    fields = (study.trained or {})["demographics"]
    if lacking := [field for field in fields if field not in demographics(study)]:
        sentences.append(
            f"The run's prompts gave {format_list(lacking)}, which most of these patients lack. "
            "Add that to the table, or name its column in cohort.columns."
        )
    return sentences
