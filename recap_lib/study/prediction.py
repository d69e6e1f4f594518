"""Step 11: a finished run's folds, as one ensemble, on new patients."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.analysis.heatmaps import (
    NO_IMAGE,
    Heatmap,
    attending_network,
    best_for_heatmaps,
    evidence_reader,
    named_outputs,
    patch_scores,
    slide_heatmap,
)
from recap_lib.errors import RecapError, some
from recap_lib.files import resolve
from recap_lib.outcomes import HORIZONS, risk
from recap_lib.params import Params, Recap, Settings, load_params
from recap_lib.params.inputs import prediction_folder
from recap_lib.progress import track
from recap_lib.publishing.summary import describe_cohort, write_summary
from recap_lib.store import load_tensors
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import READS_TOKENS, READS_WORDS, UNLABELLED, bag_slides, examples
from recap_lib.study.fits import Stored, predictor
from recap_lib.study.image_encoder import encoder_key
from recap_lib.study.per_slide import sources
from recap_lib.study.scoring import differences_table, metrics_table, score_models
from recap_lib.study.trained import FILE, check_features, demographics, note_run, read_trained
from recap_lib.study.training import fits
from recap_lib.study.workspace import Study, once, open_study

FROM_THE_RUN = ("tissue", "patches", "encoder", "prompt", "text", "train", "recap")
NOT_FOR_DIAGNOSIS = (
    "These predictions are for research, not for diagnosis or for decisions on care."
)


def open_prediction(cohort: Any, settings: Mapping[str, Any] | None = None) -> Study:
    """The new cohort, under the task, encoders, resolution and redaction of `predict.run`.

    That is a run's folder, or a params file which is first trained if it has not been.
    """
    own = open_study(cohort, settings).params
    if not (run := own.settings.predict.run):
        raise RecapError(
            "predict.run is not set. Name a finished run there, or use `recap predict RUN FILE`."
        )
    if (folder := resolve(run)).is_file():
        earlier = Study(load_params(run, {"output": own.settings.output}))
        if not ((folder := earlier.folder) / FILE).exists():
            fits(earlier)
    trained = read_trained(folder)
    then = trained["params"]
    taken = {name: then["settings"][name] for name in FROM_THE_RUN}
    taken["recap"] = Recap.stored(taken["recap"]).model_dump()
    taken["encoder"] |= {
        kind: _same_encoder(own, trained, kind)
        for kind in trained["encoders"]
        if kind == "text" or own.cohort.embeds
    }
    asked, unset = own.settings.model_dump(mode="json"), Settings().model_dump(mode="json")
    trained["ignored"] = [
        f"{name}.{key}"
        for name in FROM_THE_RUN
        for key, value in asked[name].items()
        if value not in (unset[name][key], taken[name].get(key))
    ]
    if own.cohort.embeds and "image" not in trained["encoders"]:
        raise RecapError(
            f"{folder} was trained on features made elsewhere, so it cannot embed slides. Extract "
            "the new slides' features the same way, and give them in cohort.features."
        )
    new = own.cohort.model_dump() | {
        "name": prediction_folder(own).name,
        "task": then["cohort"]["task"],
    }
    note_run(study := Study(load_params(new, own.settings.model_dump() | taken), trained=trained))
    return study


def _same_encoder(own: Params, trained: Mapping[str, Any], kind: str) -> str:
    """A name under which the run's very weights are found here."""
    then, recorded = trained["params"]["settings"]["encoder"][kind], trained["encoders"][kind]
    now, cause = getattr(own.settings.encoder, kind), "its files have changed"
    named = [now] * (now != type(own.settings.encoder).model_fields[kind].default)
    for name in (
        *[recorded["folder"]] * resolve(recorded["folder"]).is_dir(),
        *named * resolve(now).is_dir(),
        then,
        *named,
    ):
        try:
            if encoder_key(Study(own), name)[1] == recorded["key"]:
                return name
        except RecapError as error:
            cause = str(error).rstrip(".")
    raise RecapError(
        f"The run's {kind} encoder, {then}, is not to be had ({cause}). Give the folder of those "
        f"same weights in encoder.{kind}."
    )


def _load(study: Study, key: str) -> Stored:
    trained = study.trained or {}
    return load_tensors(trained["folder"] / "models" / trained["files"][key])


@once
def ensemble(study: Study) -> pd.DataFrame:
    """predictions.csv: for each model and patient, the mean of the folds' probabilities.

    `spread` is the largest standard deviation, over the folds, of any of them.
    """
    trained, tables = study.trained or {}, []
    check_features(study)
    models = trained["models"].items()
    for model, keys in track(models, "Predicting", len(models), nested=True):
        people = list(examples(study, model, unlabelled=True).values())
        each = np.stack(
            [predictor(study.store, key, lambda own: _load(study, own))(people) for key in keys]
        )
        p, known = each.mean(0), patients(study).loc[[own.case_id for own in people]]
        rows: dict[str, Any] = {"model": model, "case_id": known.index}
        if study.survival:
            events = pd.array(
                [None if own.label == UNLABELLED else own.label for own in people], "Int64"
            )
            rows |= {"time_days": known["time_days"].to_numpy(), "event": events, "risk": risk(p)}
        else:
            rows |= {
                "label": known["label"].to_numpy(),
                "predicted": np.take(trained["classes"], p.argmax(1)),
            }
        names = HORIZONS if study.survival else trained["classes"]
        rows |= {f"p_{name}": p[:, i] for i, name in enumerate(names)}
        tables.append(pd.DataFrame(rows | {"spread": each.std(0).max(1)}))
    study.write_table("predictions.csv", table := pd.concat(tables, ignore_index=True))
    return table


@once
def ensemble_scores(study: Study) -> pd.DataFrame:
    """metrics.csv, on the patients who have a label of the run's. Empty if none has."""
    table, classes = ensemble(study), (study.trained or {})["classes"]
    known = table[table["event"].notna() if study.survival else table["label"].isin(classes)]
    scored = {}
    if len(known):
        known = known.astype({"event": int}) if study.survival else known
        scored = score_models(known.assign(fold=0), study.settings.seed)
    study.write_table("metrics.csv", estimates := metrics_table(scored))
    if study.publishes:
        differences = differences_table(scored, "c_index" if study.survival else "auc")
        about = [describe_cohort(study), what_is_applied(study)]
        write_summary(study, estimates, differences, about, prediction_warnings(study))
    return estimates


def what_is_applied(study: Study) -> str:
    trained, own = study.trained or {}, study.settings
    models = ", ".join(f"{name} ({len(keys)} folds)" for name, keys in trained["models"].items())
    how = (
        f"{own.patches.size} px patches at {own.patches.mpp:g} mpp"
        if study.cohort.embeds
        else "ready-made features"
    )
    return (
        f"Applying the run '{trained['params']['cohort']['name']}', trained on "
        f"{len(trained['patients'])} patients with {how}: {models}."
    )


def prediction_warnings(study: Study) -> list[str]:
    trained, people, table = study.trained or {}, patients(study), ensemble(study)
    said = [
        "The run was trained on synthetic data, and says nothing about real patients."
    ] * trained["synthetic"]
    if ignored := trained["ignored"]:
        said.append(
            f"{some(ignored)} came from the run, not from these settings. To segment a slide "
            "otherwise, use tissue_by_slide."
        )
    if len(lost := people.index.difference(table["case_id"])):
        said.append(f"{len(lost)} patients have no usable slide, and no prediction: {some(lost)}.")
    files = sources(study)
    keys = slide_table(study)["slide_id"].map(lambda slide: getattr(files[slide], "key", None))
    if seen := sorted({*slide_table(study)["case_id"][keys.isin(trained["slides"])]}):
        said.append(
            f"{len(seen)} patients have a slide that the run trained on, so their predictions "
            f"flatter it: {some(seen)}."
        )
    if namesakes := sorted({*people.index} & {*trained["patients"]} - {*seen}):
        said.append(
            f"{len(namesakes)} patients have the id of one that the run trained on: "
            f"{some(namesakes)}."
        )
    if other := sorted({*people["label"]} - {"", *trained["classes"]}):
        said.append(
            f"The run does not know the labels {some(other)}, so those patients are not scored."
        )
    if readers := [own for own in trained["models"] if own in READS_TOKENS + READS_WORDS]:
        bare = sum(
            not own.has_report for own in examples(study, readers[0], unlabelled=True).values()
        )
        said += [
            f"{bare} patients have no report text, so {', '.join(readers)} read only their "
            "demographics."
        ] * bool(bare)
        if lacking := [own for own in trained["demographics"] if own not in demographics(study)]:
            said.append(
                f"The run's prompts gave {some(lacking)}, which most of these patients lack. "
                "Add that to the table, or name its column in cohort.columns."
            )
    if not study.cohort.embeds and not (
        trained["made_by"] and embed_slides(study)["encoder"].any()
    ):
        said.append(
            "The feature files name no encoder. Make sure that they were made as the run's were."
        )
    return said


def ensemble_heatmaps(study: Study) -> Iterator[Heatmap]:
    """One for each slide with coordinates. A patch's score is its mean rank over the folds,
    and its evidence their mean."""
    trained, table = study.trained or {}, ensemble(study)
    model = study.settings.heatmaps.model or best_for_heatmaps(study, trained["models"])
    if model in NO_IMAGE or model not in trained["models"]:
        if study.settings.heatmaps.model:
            raise RecapError(
                f"heatmaps.model: the run has no {model} that scores patches. Name another."
            )
        return
    load = partial(_load, study)
    networks = [attending_network(key, load) for key in trained["models"][model]]
    readers = [evidence_reader(study, key, load) for key in trained["models"][model]]
    people, rows = (
        examples(study, model, unlabelled=True),
        table[table["model"] == model].set_index("case_id"),
    )
    placed = (
        bag_slides(study)
        .groupby("case_id")
        .filter(lambda own: own["placed"].any())
        .groupby("case_id")
    )
    for case, slides in track(placed, "Drawing heatmaps", placed.ngroups, nested=True):
        each = [patch_scores(study, own, people[case]) for own in networks]
        ranks = np.mean([pd.Series(own.scores).rank(pct=True) for own in each], 0)
        kept = np.mean([own.kept for own in each], 0) >= 0.5
        evidence = pd.concat([read(people[case]) for read in readers]).groupby(level=0).mean()
        whole = named_outputs(study, rows.loc[[case]].filter(regex="^p_").to_numpy()).iloc[0]
        parts = np.split(np.arange(len(ranks)), slides["patches"].cumsum().to_numpy()[:-1])
        for slide, part in zip(slides.itertuples(), parts, strict=True):
            if slide.placed:
                said = (
                    f"Slide {slide.slide_id}. The {model} ensemble gives "
                    f"{_guess(study, rows.loc[case])}."
                )
                drawn = slide_heatmap(study, case, slide.slide_id, said, ranks[part], kept[part])
                yield drawn.with_evidence(evidence.iloc[part], whole)


def _guess(study: Study, row: pd.Series) -> str:
    if study.survival:
        return f"a {row[f'p_{HORIZONS[-1]}']:.0%} chance of being alive at {HORIZONS[-1]}"
    return f"a {row['p_' + row['predicted']]:.0%} chance of {row['predicted']}"
