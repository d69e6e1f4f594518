"""Which fits a study needs, and training those that are not yet stored."""

from collections.abc import Iterable, Mapping
from functools import partial

from recap_lib.cohort.folds import Split
from recap_lib.encoders.weights import is_joint
from recap_lib.errors import RecapError, suggest
from recap_lib.parallel import run_all
from recap_lib.params import Recap
from recap_lib.study.cohort import class_names, folds, splits
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import Example, examples
from recap_lib.study.fits import Job, ZeroShot, fit_and_store, fit_path, load_fit
from recap_lib.study.image_encoder import encoder_key
from recap_lib.study.per_slide import usable
from recap_lib.study.tokens import embed_texts, read_tokens
from recap_lib.study.workspace import Study, once

NOT_NETWORKS = ("text_only", "recap_fused", "mi_zero", "linear")


@once
def usable_splits(study: Study) -> list[Split]:
    """The folds, less the patients who have no usable slide."""
    folds(study)
    cases = set(examples(study, "mean"))
    return [own for split in splits(study) if (own := split.among(cases)).test]


def tests_each_once(study: Study) -> bool:
    """False for published splits that are repeated draws, or that leave patients out."""
    tested = sorted(case for split in usable_splits(study) for case in split.test)
    return tested == sorted(examples(study, "mean"))


def why_not(study: Study, model: str) -> str:
    """Why a model cannot run on this cohort; "" if it can."""
    if model != "mi_zero":
        return ""
    if study.survival:
        return "it has class prompts for subtypes only"
    encoder, needs = study.settings.encoder, "it needs one joint image-text encoder, such as PLIP"
    folder, text = encoder_key(study, encoder.text)
    if not is_joint(folder) or encoder_key(study, encoder.image)[1] != text:
        return needs
    vector = read_tokens(study.store, _zero_shot(study).prompts[0][0], pooled=True)
    return "" if vector.shape[1] == usable(embed_slides(study))["width"].iloc[0] else needs


def _zero_shot(study: Study) -> ZeroShot:
    from recap_lib.mil.zero_shot import TEMPLATES

    settings, classes = study.settings.mi_zero, class_names(study)
    for name in sorted(settings.names.keys() - {*classes}):
        raise RecapError(f"mi_zero.names: there is no class '{name}'. {suggest(name, classes)}")
    texts = [
        [template.format(name) for template in TEMPLATES for name in settings.names.get(own, [own])]
        for own in classes
    ]
    keys = embed_texts(study, (text for own in texts for text in own))
    return ZeroShot(tuple(tuple(keys[text] for text in own) for own in texts), settings.top_k)


def candidates(
    study: Study, model: str, people: Mapping[str, Example] | None = None
) -> list[list[Job]]:
    """For each fold, a job for each point of `train.grid`."""
    settings, people = study.settings, people or examples(study, model)
    parts = [plan(study, part) for part in ("recap_plus", "text_only") if model == "recap_fused"]
    network = model not in NOT_NETWORKS
    # Only `recap` reads the scale, so a change of it must not train the others again.
    printed = settings.recap.model_copy(update={"scale": "printed"})
    recap = {"recap": settings.recap, "recap_printed": printed, "recap_plus": printed}
    recap["image_top_k"] = Recap(scale="printed", top_k=settings.recap.top_k)
    zero_shot = _zero_shot(study) if model == "mi_zero" else None
    return [
        [
            Job(
                "recap" if model == "recap_printed" else model,
                tuple(class_names(study)),
                train=tuple(people[case] for case in split.train),
                validation=tuple(people[case] for case in split.validation),
                test=tuple(people[case] for case in split.test),
                seed=1000 * settings.seed + split.fold if network else None,
                fit=fit,
                recap=recap.get(model),
                parts=tuple(part[i] for part in parts),
                zero_shot=zero_shot,
            )
            for fit in (settings.train.candidates() if network else [None])
        ]
        for i, split in enumerate(usable_splits(study))
    ]


def plan(study: Study, model: str, people: Mapping[str, Example] | None = None) -> list[Job]:
    """A job per fold. `people` replaces the model's usual examples.

    A grid is trained here, and each fold takes the point with its lowest validation loss.
    """
    by_fold = candidates(study, model, people)
    if len(by_fold[0]) == 1:
        return [job for (job,) in by_fold]
    run_fits(study, (job for own in by_fold for job in own))

    def loss(job: Job) -> float:
        return min(own["validation_loss"] for own in load_fit(study.store, job.key)[1]["history"])

    return [min(own, key=loss) for own in by_fold]


def run_fits(study: Study, jobs: Iterable[Job]) -> None:
    """Train those that are not yet stored; a fused model waits for its parts."""
    jobs = list(jobs)
    singles = [own for job in jobs for own in job.parts or [job]]
    for stage, what in ((singles, "Training"), ([job for job in jobs if job.parts], "Fusing")):
        missing = {job.key: job for job in stage if not fit_path(study.store, job.key).exists()}
        tasks = [partial(fit_and_store, study.store, job) for job in missing.values()]
        networks = any(job.fit for job in missing.values())
        what = f"{what} (model, fold) pairs"
        run_all(tasks, study.settings.compute, what, study.store.root, on_gpu=networks)
