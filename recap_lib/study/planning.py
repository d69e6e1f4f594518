"""Which fits a study needs, and training those that are not yet stored."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from recap_lib.core.errors import no_such
from recap_lib.core.parallel import run_all
from recap_lib.core.store import is_stored
from recap_lib.encoders.weights import UNPROJECTED, is_joint
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import Example, examples
from recap_lib.study.fits import ClassPrompts, Job, fit_and_store, fit_path, load_fit
from recap_lib.study.folds import usable_splits
from recap_lib.study.image_encoder import encoder_key, image_encoder
from recap_lib.study.labels import CIRCULAR, labels_are_read
from recap_lib.study.per_slide import usable
from recap_lib.study.recipes import Recipe, recipe_for
from recap_lib.study.tokens import embed_texts, read_tokens
from recap_lib.study.workspace import Study


def why_not(study: Study, recipe: Recipe) -> str:
    """Why a model cannot run on this cohort; "" if it can."""
    if recipe.model.reads_report() and labels_are_read(study):
        return CIRCULAR
    if recipe.model.reads_any("covariates") and not study.cohort.covariates:
        return "it needs cohort.covariates, such as [age, stage]"
    samples = any(fit.patches for fit in study.settings.train.candidates())
    if samples and (reason := recipe.model.needs_whole_bags(study.settings.recap)):
        return reason
    if not recipe.model.reads_any("class_prompts"):
        return ""
    if not study.task.outputs_are_classes:
        return "it has class prompts for subtypes only"
    encoder, needs = study.settings.encoder, "it needs one joint image-text encoder, such as PLIP"
    folder, text = encoder_key(study, encoder.text)
    if not is_joint(folder) or encoder_key(study, encoder.image)[1] != text:
        return needs
    if study.cohort.embeds and image_encoder(study).variant == UNPROJECTED:
        return "it needs CONCH's features in the text's space: set encoder.projected to true"
    vector = read_tokens(study.store, _class_prompts(study).keys[0][0], pooled=True)
    return "" if vector.shape[1] == usable(embed_slides(study))["width"].iloc[0] else needs


def _class_prompts(study: Study) -> ClassPrompts:
    from recap_lib.mil.zero_shot import TEMPLATES

    settings, classes = study.settings.mi_zero, study.task.classes
    for name in sorted(settings.names.keys() - {*classes}):
        raise no_such("class for mi_zero.names called", name, classes)
    spellings = [settings.names.get(label, [label]) for label in classes]
    texts = [[form.format(name) for form in TEMPLATES for name in names] for names in spellings]
    keys = embed_texts(study, (text for of_class in texts for text in of_class))
    return ClassPrompts(tuple(tuple(map(keys.__getitem__, row)) for row in texts), settings.top_k)


def plan(
    study: Study, model: Any, people: Mapping[str, Example] | None = None, seed: int | None = None
) -> list[Job]:
    """A job per fold. `people` replaces the model's usual examples, and `seed` its training's.

    A grid is trained here, and each fold takes the point with its lowest validation loss.
    """
    recipe, settings, splits = recipe_for(study, model), study.settings, usable_splits(study)
    people = people or examples(study, recipe.model)
    seed = settings.training_seeds[0] if seed is None else seed
    parts = [plan(study, part, seed=seed) for part in recipe.model.joins]
    network: Any = recipe.model if recipe.is_network else None
    class_prompts = _class_prompts(study) if recipe.model.reads_any("class_prompts") else None
    by_fold = [
        [
            Job(
                recipe,
                study.task,
                split.fold,
                train=tuple(people[case] for case in split.train),
                validation=tuple(people[case] for case in split.validation),
                test=tuple(people[case] for case in split.test),
                seed=1000 * seed + split.fold if network else None,
                fit=fit,
                recap=network.recap_settings(settings.recap) if network else None,
                parts=tuple(part[i] for part in parts),
                class_prompts=class_prompts,
            )
            for fit in (settings.train.candidates() if network else [None])
        ]
        for i, split in enumerate(splits)
    ]
    if len(by_fold[0]) == 1:
        return [job for (job,) in by_fold]
    run_fits(study, (job for grid in by_fold for job in grid))

    def validation_loss(job: Job) -> float:
        return min(row["validation_loss"] for row in load_fit(study.store, job.key)[1]["history"])

    return [min(grid, key=validation_loss) for grid in by_fold]


def run_fits(study: Study, jobs: Iterable[Job]) -> None:
    """Train those that are not yet stored; a fused model waits for its parts."""
    jobs = list(jobs)
    singles = [single for job in jobs for single in job.parts or [job]]
    for stage, verb in ((singles, "Training"), ([job for job in jobs if job.parts], "Fusing")):
        missing = {job.key: job for job in stage if not is_stored(fit_path(study.store, job.key))}
        tasks = [partial(fit_and_store, study.store, job) for job in missing.values()]
        networks = any(job.fit or job.parts for job in missing.values())
        what = f"{verb} (model, fold) pairs"
        run_all(tasks, study.settings.compute, what, study.store.root, on_gpu=networks)
