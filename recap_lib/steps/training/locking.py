"""From cross-validations to a finished run: its record, and the files of models/."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.cohort.known_values import KnownValues
from recap_lib.core.code import code_key
from recap_lib.core.files import resolve
from recap_lib.core.store import is_stored, make_key, save_tensors
from recap_lib.stats.cuts import Cut
from recap_lib.stats.familiarity import FEWEST_PATIENTS, Familiarity, Sketch
from recap_lib.stats.signature import Signature
from recap_lib.steps.data.bag_reader import Example
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.data.encoder import encoder_key
from recap_lib.steps.data.lookalikes import content_digests, sketches, slide_features
from recap_lib.steps.data.outliers import usual_norm
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.data.slides import spread
from recap_lib.steps.training.cross_validation import CrossValidation
from recap_lib.steps.training.fits import fit_path, load_fit
from recap_lib.steps.training.trained_run import TrainedRun, code_of

STATISTICS = "familiarity.safetensors"  # in models/
MOST_PATIENTS = 1000  # that the statistics are taken from


def lock(results: Sequence[CrossValidation], cut: Cut | None) -> tuple[TrainedRun, dict[str, Path]]:
    """Of results that share an experiment. The record still lacks its params."""
    experiment = results[0].experiment
    bags, store, patients = experiment.bags, experiment.store, experiment.patients
    features, good, prompts = bags.features, bags.features.usable, bags.prompts
    encoders = {"image": experiment.settings.encoder.image} if features.encoder else {}
    if any(result.recipe.model.reads_tokens() for result in results):
        encoders["text"] = bags.tokens.encoder
    signature = Signature.of(sketches(store, [*good["key"].iloc[spread(len(good), 100)]]))
    seen = bags.slides[bags.slides["case_id"].isin([*bags.labelled])]
    statistics, names = _stored_statistics(bags), _fit_files(results)
    threshold: dict[str, Any] | None = None
    if cut:
        chosen = chosen_thresholds(results, cut)
        threshold = {"setting": cut.setting.model_dump(), "of": cut.of, "models": chosen}
    people = patients.people[[*bags.labelled]]
    run = TrainedRun(
        synthetic=patients.source.synthetic,
        classes=experiment.task.classes,
        class_counts=dict(patients.class_counts),
        labels_were_read=patients.labels.are_read,
        scores=[row for result in results for row in _scores(result)],
        threshold=threshold,
        models={result.name: [job.key for job in result.all_jobs] for result in results},
        files=names,
        seeds={result.name: len(result.repeats) for result in results},
        code={result.name: code_of(result.recipe.model) for result in results},
        redact=prompts.terms,
        tests=prompts.redaction.tests,
        hospitals=prompts.redaction.hospitals,
        demographics=demographics(patients),
        description_alone=bags.description_alone,
        rare_words=_rare_words(results),
        covariates=bags.covariates.kinds,
        covariate_values=_known_values(bags),
        encoders={
            kind: {"key": encoder_key(store, name)[1], "folder": str(resolve(name))}
            for kind, name in encoders.items()
        },
        encoder_variant=features.encoder.variant if features.encoder else "",
        made_by=good["encoder"].iloc[0],
        width=int(good["width"].iloc[0]),
        norm=usual_norm(good["norm"]),
        profile=signature.profile.tolist(),
        has_main_axes=bool(signature.patches),
        min_correlation=signature.min_correlation,
        familiarity=STATISTICS if statistics else None,
        patients=sorted({*people.index, *people}),
        patient_count=people.nunique(),
        slides=sorted(features.grids.slides.files[slide].key for slide in seen["slide_id"]),
        contents=sorted(content_digests(store, [*seen["key"]])),
        features=[*seen["key"]],
    )
    files = {name: fit_path(store, key) for key, name in names.items()}
    return run, files | ({STATISTICS: statistics} if statistics else {})


def chosen_thresholds(results: Sequence[CrossValidation], cut: Cut | None) -> dict[str, float]:
    """By model, from its out-of-fold predictions."""
    chosen = {result.name: cut.choose(result.predictions) for result in results} if cut else {}
    return {name: threshold for name, threshold in chosen.items() if threshold is not None}


def demographics(patients: Patients) -> list[str]:
    """Those of the prompt's fields that most patients have."""
    fields = patients.table[["age", "sex", "specimen"]]
    return [name for name, cells in fields.items() if (cells.notna() & (cells != "")).mean() > 0.5]


def patient_sketch(bags: Bags, person: Example) -> Sketch:
    return Sketch.of(np.concatenate([slide_features(bags.store, key) for key in person.features]))


def _known_values(bags: Bags) -> dict[str, dict[str, Any]]:
    """A level is rare by its patients, however many cases they have."""
    known = {}
    for name, column in bags.covariates.analysed.items():
        values = column.values
        repeated = values.to_frame("value").join(bags.patients.people).duplicated()
        known[name] = asdict(KnownValues.of(name, replace(column, values=values[~repeated])))
    return known


def _stored_statistics(bags: Bags) -> Path | None:
    """Of the patients that are trained on; None if they are too few."""
    first_cases = bags.patients.people[[*bags.labelled]].drop_duplicates().index
    if len(people := [bags.labelled[case] for case in first_cases]) < FEWEST_PATIENTS:
        return None
    people = [people[i] for i in spread(len(people), MOST_PATIENTS)]
    key = make_key("familiarity", code_key(Familiarity), [person.features for person in people])
    if not is_stored(path := bags.store.path("familiarity", key, ".safetensors")):
        save_tensors(path, Familiarity.fit([patient_sketch(bags, p) for p in people]).arrays(), {})
    return path


def _fit_files(results: Sequence[CrossValidation]) -> dict[str, str]:
    """By key, each fit's file in models/."""
    files = {}
    for result in results:
        for seed, jobs in result.repeats.items():
            for job in (*jobs, *(part for whole in jobs for part in whole.parts)):
                repeat = f"_seed{seed}" if len(result.repeats) > 1 and job.depends_on_seed else ""
                name = job.recipe.name.replace("/", "_").replace("\\", "_")
                files[job.key] = f"{name}{repeat}_fold{job.fold}.safetensors"
    return files


def _rare_words(results: Sequence[CrossValidation]) -> list[str]:
    """Those in the models' vocabularies that few patients have."""
    from recap_lib.mil.text import COMMON, count_ngrams

    bags, rare = results[0].experiment.bags, set[str]()
    for result in (result for result in results if result.recipe.model.reads_any("words")):
        prompts = pd.Series({c: p.prompt for c, p in bags.examples(result.recipe.model).items()})
        counts = count_ngrams(prompts.groupby(bags.patients.people).agg(" ".join))
        for key in _fit_files([result]):
            words = load_fit(bags.store, key)[1].get("vocabulary", ())
            rare |= {word for word in words if counts[word] < COMMON}
    return sorted(rare)


def _scores(result: CrossValidation) -> list[dict[str, Any]]:
    table = result.scores[["model", "metric", "value", "low", "high"]]
    return table.astype(object).where(table.notna(), None).to_dict("records")
