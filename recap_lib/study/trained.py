"""What a finished run must remember in order to predict new patients: trained.json."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.files import resolve
from recap_lib.core.store import is_damaged, load_json, make_key
from recap_lib.names import MODELS
from recap_lib.stats.signature import MIN_PROFILE_CORRELATION, Signature, has_main_axes
from recap_lib.study.cohort import class_counts, is_synthetic, patients, slide_table
from recap_lib.study.covariates import covariate_kinds, known_values
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import examples
from recap_lib.study.familiar import (
    STATISTICS,
    content_digests,
    runs_statistics,
    sketches,
    stored_statistics,
)
from recap_lib.study.fingerprint import fingerprint, source_fingerprint
from recap_lib.study.fits import fit_path, load_fit
from recap_lib.study.image_encoder import encoder_key, image_encoder
from recap_lib.study.labels import labels_are_read
from recap_lib.study.outliers import usual_norm
from recap_lib.study.per_slide import sources, spread, usable
from recap_lib.study.prompts import hospital_names, redacted_tests, redaction_terms
from recap_lib.study.recipes import model_named
from recap_lib.study.result import Result
from recap_lib.study.thresholds import threshold_record
from recap_lib.study.workspace import Study, once

FILE = "trained.json"
RUN = "the run that predicts it"
PYTHON = ".".join(platform.python_version_tuple()[:2])  # another compiles the same code otherwise


def fit_files(results: Sequence[Result]) -> dict[str, str]:
    """By key, each fit's file in models/."""
    files = {}
    for result in results:
        for seed, jobs in result.repeats.items():
            for job in (*jobs, *(part for whole in jobs for part in whole.parts)):
                repeat = f"_seed{seed}" if len(result.repeats) > 1 and job.depends_on_seed else ""
                name = job.recipe.name.replace("/", "_").replace("\\", "_")
                files[job.key] = f"{name}{repeat}_fold{job.fold}.safetensors"
    return files


def model_files(results: Sequence[Result]) -> dict[str, Path]:
    """By its name in models/, each stored file that prediction needs."""
    study = results[0].study
    files = {name: fit_path(study.store, key) for key, name in fit_files(results).items()}
    return files | ({STATISTICS: path} if (path := stored_statistics(study)) else {})


def trained_record(results: Sequence[Result]) -> dict[str, Any]:
    """Of results that share a study."""
    study = results[0].study
    good, names = usable(embed_slides(study)), study.settings.encoder
    encoders = {"image": names.image} if study.cohort.embeds else {}
    if any(result.recipe.model.reads_tokens() for result in results):
        encoders["text"] = names.text
    signature = Signature.of(sketches(study, [*good["key"].iloc[spread(len(good), 100)]]))
    people, slides, files = sorted(examples(study)), slide_table(study), sources(study)
    seen = slides["slide_id"][
        slides["case_id"].isin(people) & slides["slide_id"].isin(good["slide_id"])
    ]
    features = good["key"][good["slide_id"].isin(seen)].tolist()
    return {
        "params": study.params.model_dump(mode="json"),
        "synthetic": is_synthetic(study),
        "classes": study.task.classes,
        "class_counts": class_counts(study),
        "models": {result.name: [job.key for job in result.all_jobs] for result in results},
        "seeds": {result.name: len(result.repeats) for result in results},
        "code": {result.name: _code(result.recipe.model) for result in results},
        "files": fit_files(results),
        "redact": redaction_terms(study),
        "tests": redacted_tests(study),
        "labels_were_read": labels_are_read(study),
        "hospitals": hospital_names(study),
        "encoders": {
            kind: {"key": encoder_key(study, name)[1], "folder": str(resolve(name))}
            for kind, name in encoders.items()
        },
        "encoder_variant": image_encoder(study).variant if study.cohort.embeds else "",
        "made_by": good["encoder"].iloc[0],
        "width": int(good["width"].iloc[0]),
        "norm": usual_norm(good["norm"]),
        "profile": signature.profile.tolist(),
        "has_main_axes": bool(signature.patches),
        "min_correlation": signature.min_correlation,
        "familiarity": STATISTICS if stored_statistics(study) else None,
        "threshold": threshold_record(results),
        "contents": sorted(content_digests(study, features)),
        "features": features,
        "patients": people,
        "patient_count": len(people),
        "slides": sorted(getattr(files[slide], "key", "") for slide in seen),
        "demographics": demographics(study),
        "covariates": covariate_kinds(study),
        "covariate_values": {name: asdict(known) for name, known in known_values(study).items()},
        "description_alone": True,
        "rare_words": _rare_words(results),
        "scores": [row for result in results for row in _scores(result)],
    }


def _rare_words(results: Sequence[Result]) -> list[str]:
    """Those in the models' vocabularies that few patients have. An export leaves them out."""
    from recap_lib.mil.text import COMMON, count_ngrams

    study, rare = results[0].study, set[str]()
    for result in (result for result in results if result.recipe.model.reads_any("words")):
        counts = count_ngrams(p.prompt for p in examples(study, result.recipe.model).values())
        for key in fit_files([result]):
            words = load_fit(study.store, key)[1].get("vocabulary", ())
            rare |= {word for word in words if counts[word] < COMMON}
    return sorted(rare)


def _scores(result: Result) -> list[dict[str, Any]]:
    table = result.scores[["model", "metric", "value", "low", "high"]]
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _code(model: type) -> dict[str, str]:
    """Enough to know the class again."""
    if built_in := [name for name in MODELS if model_named(name) is model]:
        return {"built_in": built_in[0]}
    digest = fingerprint(model, library=False)
    source = source_fingerprint(model)
    return {"class": model.__name__, "fingerprint": digest, "python": PYTHON, "source": source}


def known_models(trained: Mapping[str, Any], offered: Sequence[type]) -> dict[str, Any]:
    """The class of each of the run's models that is built in, or is among those `offered`."""
    classes: dict[str, Any] = {}
    for name in trained["models"]:
        code = trained.get("code", {}).get(name, {"built_in": name})
        if code.get("built_in") in MODELS:
            classes[name] = model_named(code["built_in"])
        elif namesakes := [model for model in offered if model.__name__ == code.get("class")]:
            by = "fingerprint" if code["python"] == PYTHON else "source"
            unchanged = [m for m in namesakes if code.get(by) and _code(m).get(by) == code[by]]
            if not (unchanged or (code.get(by) and _code(namesakes[-1]).get(by))):
                raise RecapError(
                    f"{trained['folder']} was trained under Python {code['python']}, and under "
                    f"{PYTHON} nothing tells whether {code['class']} has been edited since. Use "
                    f"Python {code['python']}, or train again with the class in a file."
                )
            if not unchanged:
                raise RecapError(
                    f"{code['class']} has been edited since {trained['folder']} was trained, so "
                    "its stored weights would mean something else. Undo the edit, or train again."
                )
            classes[name] = unchanged[-1]
    return classes


def note_run(study: Study) -> None:
    """For a study that a finished run predicts: keep that run's key in `study.read`."""
    if study.trained:
        run = read_trained(study.trained["folder"])
        study.read[RUN] = make_key("run", 1, run["models"], *filter(None, [run.get("threshold")]))


def demographics(study: Study) -> list[str]:
    """Those of the prompt's fields that most patients have."""
    fields = patients(study)[["age", "sex", "specimen"]]
    return [name for name, cells in fields.items() if (cells.notna() & (cells != "")).mean() > 0.5]


def read_trained(folder: Path) -> dict[str, Any]:
    if not (folder / FILE).exists():
        runs = [file.parent.name for file in sorted(folder.parent.glob(f"*/{FILE}"))]
        hint = f" {suggest(folder.name, runs)}" if runs else ""
        raise RecapError(
            f"{folder} is not a finished run: it has no {FILE}. Give the folder of one, such as "
            f"runs/demo, or finish it with `recap run FILE train`.{hint}"
        )
    if is_damaged(folder / FILE):
        raise RecapError(f"{folder / FILE} is damaged. Copy it again, or train the run again.")
    record = load_json(folder / FILE)
    names = filter(None, [*record["files"].values(), record.get("familiarity")])
    files = {name: folder / "models" / name for name in names}
    if lost := [name for name, file in files.items() if not file.exists() or is_damaged(file)]:
        raise RecapError(
            f"In {folder / 'models'}, these are missing or damaged: {', '.join(lost)}. They are "
            "links, so move a run with `recap export`; or train again, which computes only these."
        )
    return {"patient_count": len(record["patients"])} | record | {"folder": folder}


@once
def check_features(study: Study) -> list[str]:
    """The slides whose ready-made features are not of the kind that the run was trained on.

    If they are most of the cohort, it is refused.
    """
    trained, odd = study.trained or {}, set[str]()
    for slides, cause in () if study.cohort.embeds else _mismatches(study, trained):
        odd.update(slides)
        if 2 * len(odd) > len(usable(embed_slides(study))):
            embedded = "image" in trained["encoders"]
            remedy = (
                "Give the slides, without `features`"
                if embedded
                else "Extract them as the run's were"
            )
            raise RecapError(f"The features of {format_list(slides, 3)} {cause}. {remedy}.")
    return sorted(odd)


def _mismatches(study: Study, trained: Mapping[str, Any]) -> Iterator[tuple[pd.Index, str]]:
    good = usable(embed_slides(study)).set_index("slide_id")
    odd = good["width"][good["width"] != trained["width"]]
    yield odd.index, f"are {odd.max():.0f} wide, and the run's {trained['width']}"
    comparable = (good["encoder"] != "") & bool(trained["made_by"]) | (
        "image" in trained["encoders"]
    )
    odd = good["encoder"][comparable & (good["encoder"] != trained["made_by"])]
    name = "".join(odd[:1]) or "an unnamed encoder"
    yield odd.index, f"are from '{name}', and the run's from '{trained['made_by']}'"
    theirs, ours = trained["params"]["cohort"].get("features_are"), study.cohort.features_are
    if ours and theirs and ours != theirs:
        yield good.index, f"are '{ours}', and the run's '{theirs}'"
    signature = runs_signature(study)
    slides = sketches(study, [*good["key"]]) if signature.can_tell else []
    for is_odd, cause in (
        (signature.is_foreign, "do not resemble the run's at all, so another encoder made them"),
        (signature.is_rescaled, "are on another scale than the run's"),
    ):
        yield good.index[[i for i, slide in enumerate(slides) if is_odd(slide)]], cause


def runs_signature(study: Study) -> Signature:
    trained, statistics = study.trained or {}, runs_statistics(study)
    least = trained.get("min_correlation", MIN_PROFILE_CORRELATION)
    if statistics and not trained.get("has_main_axes", has_main_axes(statistics.patches)):
        statistics = None
    return Signature(
        np.array(trained["profile"]), statistics.patches if statistics else None, least
    )
