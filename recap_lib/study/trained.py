"""What a finished run must remember in order to predict new patients: trained.json."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.files import resolve
from recap_lib.store import load_json, make_key, save_json
from recap_lib.study.cohort import class_names, is_synthetic, patients, slide_table
from recap_lib.study.embed import embed_slides, slide_means
from recap_lib.study.examples import READS_TOKENS, examples
from recap_lib.study.fits import Job
from recap_lib.study.image_encoder import encoder_key
from recap_lib.study.per_slide import sources, usable
from recap_lib.study.prompts import hospital_names, redaction_terms
from recap_lib.study.workspace import Study

FILE = "trained.json"
RUN = "the run that predicts it"
TYPICAL, ALIEN = 0.7, 0.3  # correlations with the training slides' mean feature vector
RESCALED = 3  # times its length, either way


def record_trained(
    study: Study, fits: Mapping[str, Sequence[Job]], files: Mapping[str, str]
) -> None:
    """`files` names each fit's file in models/, by its key."""
    good, names = usable(embed_slides(study)), study.settings.encoder
    used = {"image": names.image} if study.cohort.embeds else {}
    used |= {"text": names.text} if {*READS_TOKENS} & {*fits} else {}
    means = slide_means(study, 100).to_numpy()
    likeness = np.nan_to_num([_correlation(own, means.mean(0)) for own in means])
    people, slides = sorted(examples(study, "mean")), slide_table(study)
    seen = slides["slide_id"][
        slides["case_id"].isin(people) & slides["slide_id"].isin(good["slide_id"])
    ]
    files_by_slide = sources(study)
    record = {
        "params": study.params.model_dump(mode="json"),
        "synthetic": is_synthetic(study),
        "classes": class_names(study),
        "models": {model: [job.key for job in jobs] for model, jobs in fits.items()},
        "files": files,
        "redact": redaction_terms(study),
        "hospitals": hospital_names(study),
        "encoders": {
            kind: {"key": encoder_key(study, name)[1], "folder": str(resolve(name))}
            for kind, name in used.items()
        },
        "made_by": good["encoder"].iloc[0],
        "width": int(good["width"].iloc[0]),
        # Of use only where the slides resemble their mean, as standardised features do not.
        "profile": means.mean(0).tolist()
        if means.shape[1] >= 32 and np.quantile(likeness, 0.05) > TYPICAL
        else [],
        "patients": people,
        "slides": sorted(getattr(files_by_slide[slide], "key", "") for slide in seen),
        "demographics": demographics(study),
    }
    save_json(study.folder / FILE, record)
    study.record(FILE, [FILE])


def note_run(study: Study) -> None:
    """For a study that a finished run predicts: keep that run's key in `study.read`."""
    if study.trained:
        models = read_trained(study.trained["folder"])["models"]
        study.read[RUN] = make_key("run", 1, models)


def demographics(study: Study) -> list[str]:
    """Those of the prompt's fields that most patients have."""
    known = patients(study)[["age", "sex", "specimen"]]
    return [name for name, own in known.items() if (own.notna() & (own != "")).mean() > 0.5]


def read_trained(folder: Path) -> dict[str, Any]:
    if not (folder / FILE).exists():
        raise RecapError(
            f"{folder} is not a finished run: it has no {FILE}. Give the folder of one, such as "
            "runs/demo, or finish it with `recap run FILE train`."
        )
    record = load_json(folder / FILE)
    if lost := [
        name for name in record["files"].values() if not (folder / "models" / name).exists()
    ]:
        raise RecapError(
            f"{folder} lacks models/{some(lost, 2)}. Copy a run with `cp -rL`, since those are "
            "links, or train it again."
        )
    return record | {"folder": folder}


def check_features(study: Study) -> None:
    """Refuse ready-made features that are not of the kind that the run was trained on."""
    trained = study.trained or {}
    for slides, cause in () if study.cohort.embeds else _mismatches(study, trained):
        if len(slides):
            embedded = "image" in trained["encoders"]
            remedy = (
                "Give the slides, without `features`"
                if embedded
                else "Extract them as the run's were"
            )
            raise RecapError(f"The features of {some(slides, 3)} {cause}. {remedy}.")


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
    if profile := trained["profile"]:
        means = slide_means(study, len(good))
        likeness = np.array([_correlation(own, profile) for own in means.to_numpy()])
        yield (
            means.index[~(likeness >= ALIEN)],
            "do not resemble the run's at all, so another encoder made them",
        )
        ratio = np.linalg.norm(means, axis=1) / np.linalg.norm(profile)
        yield (
            means.index[abs(np.log(ratio)) > np.log(RESCALED)],
            "are on another scale than the run's",
        )


def _correlation(a: np.ndarray, b: Sequence[float] | np.ndarray) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(a, b)[0, 1]) if len(a) > 1 else 0.0
