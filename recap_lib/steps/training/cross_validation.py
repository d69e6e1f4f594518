"""One model, cross-validated."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, no_such
from recap_lib.stats import fold_scores
from recap_lib.stats.intervals import Bootstrap
from recap_lib.steps.data.labels import AGAINST_READ
from recap_lib.steps.training.experiment import Experiment
from recap_lib.steps.training.fits import Job, Recipe, Stored, load_fit, load_fitted
from recap_lib.steps.training.scoring import metrics_table, resampled_scores, seed_spread

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag
    from recap_lib.mil.fitted import Fitted
    from recap_lib.mil.model import Output


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Described):
    """What it says of a patient comes from a fold that never saw them.

    Where it was repeated with several seeds, `attention`, `evidence` and `embeddings` are those of
    the first.
    """

    experiment: Experiment
    recipe: Recipe
    by_seed: dict[int, list[Job]]  # a job per fold
    study: Any = None  # only once it is handed to a user: the Python interface asks it for more

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def jobs(self) -> list[Job]:
        """Those of the first seed."""
        return next(iter(self.by_seed.values()))

    @property
    def repeats(self) -> dict[int, list[Job]]:
        """`by_seed`; or its first alone, for a model that does not depend on the seed."""
        seeds = [*self.by_seed][: None if self.jobs[0].depends_on_seed else 1]
        return {seed: self.by_seed[seed] for seed in seeds}

    @property
    def all_jobs(self) -> list[Job]:
        return [job for jobs in self.repeats.values() for job in jobs]

    @property
    def predictions(self) -> pd.DataFrame:
        """Laid out as predictions.csv."""
        return self._predictions.copy()

    @cached_property
    def _predictions(self) -> pd.DataFrame:
        self.experiment.fit(self.all_jobs)
        table, parts, repeated = self.experiment.patients.table, [], len(self.by_seed) > 1
        for seed, jobs in self.by_seed.items():
            for job in jobs:
                cases = [person.case_id for person in job.test]
                predicted = self._stored(job)[0]["test"]
                columns = {"model": self.name, "seed": seed, "fold": job.fold, "case_id": cases}
                predicted = fold_scores.without_rounding_error(predicted)
                parts.append(pd.DataFrame(columns | job.task.table(table.loc[cases], predicted)))
        rows = pd.concat(parts).sort_values(["seed", "case_id", "fold"], ignore_index=True)
        return rows if repeated else rows.drop(columns="seed")

    @property
    def out_of_fold(self) -> list[pd.DataFrame]:
        """For each seed, the bare predictions [patients, outputs] by `case_id` and `fold`."""
        self.experiment.fit(self.all_jobs)
        return [
            pd.concat(by_fold(job, self._stored(job)[0]["test"]) for job in jobs).sort_index()
            for jobs in self.by_seed.values()
        ]

    def _stored(self, job: Job) -> Stored:
        return load_fit(self.experiment.store, job.key)

    @cached_property
    def resampled(self) -> Bootstrap:
        """Each metric on the cohort, and then on each of its resamples."""
        return self.resampled_as(self.experiment)

    def resampled_as(self, other: Experiment) -> Bootstrap:
        """The same on the resamples of that experiment."""
        given = self._predictions, other.settings.seed, other.folds.groups
        return resampled_scores(self.experiment.task, *given)

    def minus(self, other: "CrossValidation") -> Bootstrap | None:
        """Each metric's difference, on the same resamples of the patients.

        None if the two have different tasks or patients.
        """
        cases = [{*result._predictions["case_id"]} for result in (self, other)]
        if cases[0] != cases[1] or self.recipe.task is not other.recipe.task:
            return None
        ours, theirs = self.experiment, other.experiment
        alike = ours.folds is theirs.folds and ours.settings.seed == theirs.settings.seed
        return self.resampled - (other.resampled if alike else other.resampled_as(ours))

    @cached_property
    def seed_sd(self) -> dict[str, float]:
        """Each metric's standard deviation over the seeds. Empty with one seed."""
        return seed_spread(self.experiment.task, self._predictions)

    @property
    def scores(self) -> pd.DataFrame:
        """Laid out as metrics.csv."""
        table = metrics_table({self.name: self.resampled}, {self.name: self.seed_sd})
        return self.experiment.patients.labels.marked(table)

    @property
    def embeddings(self) -> pd.DataFrame:
        """Each test patient's slide vector, by `case_id`. Two folds' vectors share no space."""
        parts = [
            pd.DataFrame(self.embed(job), [person.case_id for person in job.test])
            for job in self.jobs
        ]
        return pd.concat(parts).rename_axis("case_id").sort_index(kind="stable")

    def embed(self, job: Job) -> np.ndarray:
        return self.fitted(job).embed(self.experiment.bags.open(job.test))

    @property
    def learning_curves(self) -> pd.DataFrame:
        """A row per seed, fold and validation check; `chosen` marks the checkpoint."""
        self.experiment.fit(self.all_jobs)
        rows = []
        for seed, jobs in self.repeats.items():
            repeat = {"model": self.name} | ({"seed": seed} if len(self.by_seed) > 1 else {})
            for job in jobs:
                details = self._stored(job)[1]
                for check in details.get("history", []):
                    chosen = check["step"] == details["best_step"]
                    rows.append({**repeat, "fold": job.fold, **check, "chosen": chosen})
        return pd.DataFrame(rows)

    def fitted(self, job: Job) -> "Fitted":
        self.warn_if_edited()
        self.experiment.fit([job])
        return load_fitted(self.experiment.store, job)

    def warn_if_edited(self) -> None:
        if self.recipe.as_of_now().code != self.recipe.code:
            warnings.warn(
                f"{self.name}, or a value that it reads, has changed since it was cross-validated. "
                "This uses its old weights with the new code: cross-validate it again.",
                stacklevel=1,
            )

    @property
    def notes(self) -> list[str]:
        """What its training noticed about the model."""
        self.experiment.fit(self.all_jobs)
        stored = (self._stored(job)[1].get("notes", ()) for job in self.all_jobs)
        return list(dict.fromkeys(note for notes in stored for note in notes))

    def model(self, fold: int, seed: int | None = None) -> Any:
        """That fold's fitted module. A model without a network gives its weights and `predict`."""
        if seed is not None and seed not in self.by_seed:
            raise no_such("seed", seed, map(str, self.by_seed))
        jobs = {job.fold: job for job in (self.jobs if seed is None else self.by_seed[seed])}
        if fold not in jobs:
            raise RecapError(f"There is no fold {fold!r}. Choose from: {[*jobs]}.")
        fitted = self.fitted(jobs[fold])
        return fitted.network if self.recipe.is_network else fitted

    def held_out(self, case_id: str) -> tuple[Job, "Bag"]:
        """The first fold that neither trained nor validated on a patient, and their bag."""
        self.experiment.bags.check(case_id)
        people = self.experiment.patients.people
        own = {*people.index[people == people[case_id]]}
        for job in self.jobs:
            if own.isdisjoint(person.case_id for person in job.train + job.validation):
                bags = self.experiment.bags
                return job, bags.open([*bags.examples(self.recipe.model, [case_id]).values()])[0]
        raise RecapError(f"Every split of folds.file trains on {case_id}. Choose another patient.")

    def fold_of(self, case_id: str) -> int:
        return self.held_out(case_id)[0].fold

    def predict_bag(self, bag: "Bag") -> pd.Series:
        """What a patient's own test fold says of a bag of theirs, which you may have altered."""
        fitted = self.fitted(self.held_out(bag.case_id)[0])
        return fitted.task.evidence(fitted.predict([bag])).iloc[0].rename(bag.case_id)

    @cached_property
    def has_attention(self) -> bool:
        job, bag = self.held_out(self.jobs[0].test[0].case_id)
        output = output_for(self.fitted(job), bag)
        return output is not None and output.attention is not None

    def attention(self, case_id: str) -> np.ndarray:
        """[N]: the score of each patch of `study.bag(case_id)`."""
        job, bag = self.held_out(case_id)
        output = output_for(self.fitted(job), bag)
        if output is None or output.attention is None:
            raise RecapError(
                f"{self.name} gives no attention. Use its `evidence`, or return "
                "Output(logits, attention=...) from a model's forward."
            )
        return output.attention[0].cpu().numpy()

    def evidence(self, case_id: str) -> pd.DataFrame:
        """[N, classes]: what each patch alone says. For survival the one column is `risk`."""
        job, bag = self.held_out(case_id)
        if not self.recipe.model.reads_any("patches"):
            raise RecapError(f"{self.name} reads no patches, so no patch has evidence.")
        return evidence_of(self.fitted(job), bag)

    def _facts(self) -> Mapping[str, object]:
        task = self.experiment.task
        return {
            "model": self.name,
            **({"cohort": self.study.cohort.name} if self.study else {}),
            self.experiment.patients.source.worded("patients"): self._predictions[
                "case_id"
            ].nunique(),
            "folds": len(self.jobs),
            "seeds": list(self.by_seed),
            task.metric_name: self.resampled.estimates.get(task.metric, "too few patients"),
            **({"against": AGAINST_READ} if self.experiment.patients.labels.are_read else {}),
        }


def planned(experiment: Experiment, model: Any, seeds: Iterable[int] = ()) -> CrossValidation:
    """It trains each fold when that is first needed."""
    recipe = experiment.recipe(model)
    if reason := experiment.why_not(recipe):
        raise RecapError(f"{recipe.name} cannot run: {reason}.")
    seeds = list(seeds) or experiment.settings.training_seeds
    return CrossValidation(experiment, recipe, {s: experiment.plan(recipe, seed=s) for s in seeds})


def by_fold(job: Job, predicted: np.ndarray) -> pd.DataFrame:
    """Predictions for a job's test patients, indexed by `case_id` and `fold`."""
    cases = [person.case_id for person in job.test]
    index = pd.MultiIndex.from_product([cases, [job.fold]], names=["case_id", "fold"])
    return pd.DataFrame(predicted, index)


def output_for(fitted: "Fitted", bag: "Bag") -> "Output | None":
    """What its network gives for one bag; None if it has no network."""
    from recap_lib.mil.training import outputs

    return None if fitted.network is None else next(outputs(fitted.network, [bag]))


def evidence_of(fitted: "Fitted", bag: "Bag") -> pd.DataFrame:
    """What a fit says of each patch as a bag of one."""
    return fitted.task.evidence(fitted.predict(bag.single_patches()))
