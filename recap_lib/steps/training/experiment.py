"""What every cross-validation of a study shares, and planning and training a model's fits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from recap_lib.cohort.folds import Split
from recap_lib.core.errors import RecapError, no_such
from recap_lib.core.step import step
from recap_lib.core.store import Store, is_stored
from recap_lib.encoders.weights import UNPROJECTED, is_joint
from recap_lib.names import MAJORITY, MODELS
from recap_lib.params import Params, Settings
from recap_lib.params.model import Train
from recap_lib.steps.data.bag_reader import Example
from recap_lib.steps.data.bags import Bags, bags
from recap_lib.steps.data.encoder import encoder_key
from recap_lib.steps.data.folds import Splits, folds
from recap_lib.steps.data.labels import CIRCULAR
from recap_lib.steps.data.lookalikes import twin_patients
from recap_lib.steps.data.models import checked_model, model_named
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.data.tokens import read_tokens
from recap_lib.steps.data.topics import FEWEST_REPORTS, ReportTopics, report_topics
from recap_lib.steps.training.fits import (
    ClassPrompts,
    Job,
    Recipe,
    fit_and_store,
    fit_path,
    load_fit,
)
from recap_lib.tasks import Task


@dataclass(frozen=True)
class Experiment:
    bags: Bags
    folds: Splits
    topics: ReportTopics
    task: Task
    settings: Settings  # those of training
    store: Store

    @property
    def patients(self) -> Patients:
        return self.bags.patients

    def folds_by_hospital(self) -> dict[str, Any]:
        """The settings of `folds` that hold out hospitals; an error says why there are none."""
        if (sites := self.patients.hospitals()[self.patients.table["label"] != ""].nunique()) < 2:
            raise RecapError("All patients are from one hospital.")
        return {"group_by": "hospital", "k": min(self.folds.settings.folds.k, sites), "file": None}

    def recipe(self, model: Any, loss: Callable[..., Any] | None = None, name: str = "") -> Recipe:
        """`model` is a built-in name, `file.Class` in the study folder, a class or a recipe."""
        if isinstance(model, Recipe):
            return model.as_of_now()
        chosen = model_named(model) if isinstance(model, str) else checked_model(model)
        if chosen.without_reports and not self.patients.may_read_reports:
            name, chosen = name or getattr(model, "__name__", model), chosen.without_reports
        if not name:
            name = model if isinstance(model, str) else chosen.__name__
            if name in (*MODELS, MAJORITY) and (loss is not None or not isinstance(model, str)):
                name = f"my {name}"
        recipe = Recipe(name, chosen, loss, type(self.task))
        is_function = callable(loss) and not isinstance(loss, type)
        if loss is not None and not (is_function and recipe.is_network):
            raise RecapError(
                f"{name} cannot be trained with that loss. A loss is a function of (logits, "
                "target), or an instance such as CrossEntropyLoss(), and only a network takes one."
            )
        return self.recipe(recipe)

    def why_not(self, recipe: Recipe) -> str:
        """Why a model cannot run on this cohort; "" if it can."""
        model, settings = recipe.model, self.settings
        if model.reads_report() and self.patients.labels.are_read:
            return CIRCULAR
        if model.reads_any("covariates") and not self.bags.covariates.columns:
            return "it needs cohort.covariates, such as [age, stage]"
        if model.is_taught and len(self.topics.terms) < FEWEST_REPORTS:
            return f"it is taught by reports, and needs {FEWEST_REPORTS} that name a diagnosis"
        samples = any(fit.patches for fit in settings.train.candidates())
        if samples and (reason := model.needs_whole_bags(settings.recap)):
            return reason
        return self._why_not_zero_shot() if model.reads_any("class_prompts") else ""

    def _why_not_zero_shot(self) -> str:
        if not self.task.outputs_are_classes:
            return "it has class prompts for subtypes only"
        features, needs = self.bags.features, "it needs one joint image-text encoder, such as PLIP"
        folder, text = encoder_key(self.store, self.bags.tokens.encoder)
        if not is_joint(folder) or encoder_key(self.store, self.settings.encoder.image)[1] != text:
            return needs
        if features.encoder and features.encoder.variant == UNPROJECTED:
            return "it needs CONCH's features in the text's space: set encoder.projected to true"
        vector = read_tokens(self.store, self._class_prompts().keys[0][0], pooled=True)
        return "" if vector.shape[1] == features.usable["width"].iloc[0] else needs

    def _class_prompts(self) -> ClassPrompts:
        from recap_lib.mil.zero_shot import TEMPLATES

        settings, classes = self.settings.mi_zero, self.task.classes
        for name in sorted(settings.names.keys() - {*classes}):
            raise no_such("class for mi_zero.names called", name, classes)
        spellings = [settings.names.get(label, [label]) for label in classes]
        texts = [[form.format(name) for form in TEMPLATES for name in names] for names in spellings]
        keys = self.bags.tokens.keys(text for of_class in texts for text in of_class)
        return ClassPrompts(
            tuple(tuple(keys[text] for text in row) for row in texts), settings.top_k
        )

    def _teachers(self, split: Split) -> tuple[Example, ...]:
        """All who have a report, with a label or not; but no test patient, and nobody who shares a
        slide or a held-out hospital with one."""
        from recap_lib.mil.taught import TERM_SEPARATOR

        people, groups, held = self.patients.people, self.folds.groups, {*split.test}
        if groups is not None:
            held |= {*groups.index[groups.isin(groups[[*held]])]}
        held = held.union(*(t for t in twin_patients(self.store, self.bags.slides) if held & {*t}))
        tested, teachers = {*people[[*held]]}, dict[str, Example]()  # one case a patient
        for case, one in self.bags.everyone.items():
            if people[case] not in tested and (terms := self.topics.terms.get(case)):
                prompt = TERM_SEPARATOR.join(sorted(terms))
                teacher = Example(case, features=one.features, size=one.size, prompt=prompt)
                teachers.setdefault(people[case], teacher)
        return tuple(teachers.values())

    def plan(
        self, model: Any, people: Mapping[str, Example] | None = None, seed: int | None = None
    ) -> list[Job]:
        """A job per fold. `people` replaces the model's usual examples, and `seed` its training's.

        A grid is trained here, and each fold takes the point with its lowest validation loss.
        """
        recipe, settings = self.recipe(model), self.settings
        people = people or self.bags.examples(recipe.model)
        seed = settings.training_seeds[0] if seed is None else seed
        parts = [self.plan(part, seed=seed) for part in recipe.model.joins]
        network: Any = recipe.model if recipe.is_network else None
        class_prompts = self._class_prompts() if recipe.model.reads_any("class_prompts") else None
        by_fold = [
            [
                Job(
                    recipe,
                    self.task,
                    split.fold,
                    train=tuple(people[case] for case in split.train),
                    validation=tuple(people[case] for case in split.validation),
                    test=tuple(people[case] for case in split.test),
                    seed=1000 * seed + split.fold if network else None,
                    fit=fit,
                    recap=network.recap_settings(settings.recap) if network else None,
                    parts=tuple(part[i] for part in parts),
                    class_prompts=class_prompts,
                    teachers=self._teachers(split) if recipe.model.is_taught else (),
                )
                for fit in (settings.train.candidates() if network else [None])
            ]
            for i, split in enumerate(self.folds.trained)
        ]
        if len(by_fold[0]) == 1:
            return [job for (job,) in by_fold]
        self.fit(job for grid in by_fold for job in grid)

        def validation_loss(job: Job) -> float:
            return min(
                row["validation_loss"] for row in load_fit(self.store, job.key)[1]["history"]
            )

        return [min(grid, key=validation_loss) for grid in by_fold]

    def fit(self, jobs: Iterable[Job]) -> None:
        """Train those that are not yet stored; a fused model waits for its parts."""
        jobs, store = list(jobs), self.store
        singles = [single for job in jobs for single in job.parts or [job]]
        for stage, verb in ((singles, "Training"), ([job for job in jobs if job.parts], "Fusing")):
            missing = [job for job in stage if not is_stored(fit_path(store, job.key))]
            tasks = {job.key: partial(fit_and_store, store, job) for job in missing}
            networks = any(job.fit or job.parts for job in missing)
            store.run(tasks, f"{verb} (model, fold) pairs", on_gpu=networks)


@step(
    needs=[folds, bags, report_topics],
    settings=[
        *(f"train.{key}" for key in Train.model_fields if key != "models"),
        *("recap", "mi_zero", "seed", "encoder.image"),
    ],
)
def experiment(
    folds: Splits, bags: Bags, topics: ReportTopics, params: Params, store: Store
) -> Experiment:
    """All that a cross-validation needs but the model."""
    task = bags.patients.deciding(params.settings.train.balance)
    return Experiment(bags, folds, topics, task, params.settings, store)
