"""A finished run's folds, as one ensemble, on a cohort of new patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.devices import device_in_use
from recap_lib.core.errors import format_list
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.core.titles import model_title
from recap_lib.params import Params, Threshold
from recap_lib.stats.cuts import Cut
from recap_lib.steps.data.bags import Bags, bags
from recap_lib.steps.data.labels import AGAINST_READ, CIRCULAR, SCORED_ON_READ
from recap_lib.steps.prediction.new_patients import AppliedRun, applied_run
from recap_lib.steps.prediction.newcomers import compare_with_run, overlap_warnings, unfamiliar_note
from recap_lib.steps.training.locking import demographics
from recap_lib.steps.training.scoring import Evaluation, score_models
from recap_lib.tasks import Task

if TYPE_CHECKING:
    from recap_lib.mil.fitted import Fitted

FEW_SCORED = 10
NOT_FOR_DIAGNOSIS = (
    "These predictions are for research, not for diagnosis or for decisions on care."
)


@dataclass(frozen=True)
class Ensemble:
    applied: AppliedRun
    bags: Bags
    task: Task
    cut: Cut | None  # None if the run stored no threshold
    newcomers: pd.DataFrame  # as `compare_with_run` gives it
    seed: int

    @property
    def models(self) -> dict[str, Any]:
        """By name, their classes."""
        return self.applied.models

    def fold_models(self, name: str) -> list["Fitted"]:
        return self.applied.run.fold_models(name, self.models[name], self.task)

    @property
    def thresholds(self) -> dict[str, float]:
        return (self.applied.run.threshold or {}).get("models", {})

    @property
    def _deciding(self) -> dict[str, Task]:
        """By model, the task that decides at the run's threshold. Held-out patients share a table
        with the out-of-fold ones, and so are given a class as those are."""
        cut, thresholds = None if self.applied.is_own else self.cut, self.thresholds.items()
        return {name: self.task.at_threshold(cut, at) for name, at in thresholds} if cut else {}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """For each model and patient, the mean of the folds' probabilities.

        `spread` is the largest standard deviation, over the folds, of any of them. Then come the
        call or risk group at the run's threshold, `unfamiliar` and `in_training`.
        """
        tables, cases = [], [*self.bags.everyone]
        print(f"Predicting on {device_in_use()}", flush=True)
        for name, model in track(self.models.items(), "Predicting", len(self.models), nested=True):
            opened = self.bags.open([*self.bags.examples(model, cases).values()])
            by_fold = np.stack([fitted.predict(opened) for fitted in self.fold_models(name)])
            task = self._deciding.get(name, self.task)
            columns = task.table_for_new(self.bags.patients.table.loc[cases], by_fold.mean(0))
            columns = {"model": name, "case_id": cases, **columns}
            rows = pd.DataFrame(columns | {"spread": by_fold.std(0).max(1)})
            if self.cut and name in self.thresholds:
                rows[self.cut.column] = self.cut.apply(rows, self.thresholds[name])
            tables.append(rows.join(self.newcomers[["unfamiliar", "in_training"]], "case_id"))
        return pd.concat(tables, ignore_index=True)

    @property
    def _labelled(self) -> pd.Series:
        """By `case_id` of those who were predicted: whether they have one of the run's labels."""
        return self.bags.patients.table["label"][self.newcomers.index].isin(self.task.classes)

    @property
    def _seen(self) -> pd.Series:
        return self.newcomers["in_training"] | self.newcomers["same_id"]

    @property
    def _report_readers(self) -> list[str]:
        return [name for name, model in self.models.items() if model.reads_report()]

    @cached_property
    def evaluation(self) -> Evaluation:
        """Of the labelled patients, but for those whose slide or id the run trained on."""
        rows = self.predictions[self.predictions["case_id"].map(self._labelled & ~self._seen)]
        if self.bags.patients.labels.are_read:
            rows = rows[~rows["model"].isin(self._report_readers)]
        counts = rows.select_dtypes("Int64")  # nullable only for the sake of the other patients
        rows = rows.astype(dict.fromkeys(counts, int)).reset_index(drop=True)
        groups = self.bags.patients.groups
        scored = score_models(self.task, rows, self.seed, groups, self._deciding)
        given = self.bags, self.task, self.models, rows, scored, self.seed
        return Evaluation(*given, self.cut, self.thresholds, is_external=True, groups=groups)

    @property
    def with_covariates(self) -> Evaluation:
        """Of the models that read them."""
        return self.evaluation.only(
            [n for n, m in self.models.items() if m.reads_any("covariates")]
        )

    @property
    def scores(self) -> pd.DataFrame:
        """Empty if no patient has one of the run's labels."""
        return self.evaluation.scores

    def files(self) -> dict[str, Any]:
        return {
            "predictions.csv": self.predictions,
            "metrics.csv": self.scores,
            "comparisons.csv": self.evaluation.comparisons,
        }

    def who_was_scored(self) -> str:
        """A sentence that says how many of the new patients were left out, and why."""
        known, total, outcome = self._labelled, len(self.bags.patients.table), self.task.outcome
        if not known.any():
            return f"No patient has {outcome} that the run knows, so there are no scores."
        left_out = {
            "with a slide or an id that the run trained on": (known & self._seen).sum(),
            f"without {outcome} that the run knows": (~known).sum(),
            "without a usable slide": total - len(known),
        }
        scored = self.evaluation.rows["case_id"].nunique()
        reasons = ", ".join(f"{count} {why}" for why, count in left_out.items() if count)
        units = self.evaluation.resampled_units
        limit = f" The 95% intervals resample {units}, and so speak only of these hospitals."
        ending = f"; left out: {reasons}." if reasons else "."
        return f"{scored} of {total} patients were scored{ending}{limit * (scored > 0)}"

    def what_is_applied(self) -> str:
        run, features, sizes = self.applied.run, self.bags.features, []
        for name in self.models:
            seeds = run.seeds.get(name, 1)
            each = f", {seeds} seeds each" * (seeds > 1)
            sizes.append(f"{model_title(name)} ({len(run.models[name]) // seeds} folds{each})")
        whom = "different patients" if self.bags.patients.source.has_several_cases else "patients"
        how, patches = "ready-made features", features.grids.patches
        if features.encoder:
            how = f"{patches.size} px patches at {patches.mpp:g} mpp"
        return (
            f"Applying the run '{run.cohort['name']}', trained on {run.patient_count} {whom} "
            f"with {how}: {', '.join(sizes)}."
        )

    def run_warnings(self, overlap: Sequence[str] = ()) -> list[str]:
        """Those that hold for a single patient too, around those of a cohort's `overlap`."""
        applied, (note, warns) = self.applied, unfamiliar_note(self.applied.run, self.newcomers)
        stale = f"The run is out of date, and is applied as it stands. {' '.join(applied.stale)}"
        return (
            [stale] * bool(applied.stale) + [*applied.unknown_models(), *overlap] + [note] * warns
        )

    def warnings(self) -> list[str]:
        run, people, features = self.applied.run, self.bags.patients.table, self.bags.features
        sentences = self.run_warnings(overlap_warnings(run, self.newcomers))
        sentences += [] if self.applied.is_own else self._training_warnings()
        if self.bags.patients.labels.are_read:
            sentences += [f"{name} is not scored: {CIRCULAR}." for name in self._report_readers]
        if ignored := self.applied.ignored:
            sentences.append(
                f"{format_list(ignored)} came from the run, not from these settings."
                + " To segment a slide otherwise, use tissue_by_slide."
                * ("tissue." in str(ignored))
            )
        if len(lost := people.index.difference(self.newcomers.index)):
            sentences.append(
                f"{len(lost)} patients have no usable slide, and no prediction: "
                f"{format_list(lost)}."
            )
        if 0 < (count := self.evaluation.rows["case_id"].nunique()) < FEW_SCORED:
            sentences.append(
                f"The scores rest on {count} of the patients, too few for them or their intervals "
                "to mean much."
            )
        if other := sorted({*people["label"]} - {"", *self.task.classes}):
            sentences.append(
                f"The run does not know the labels {format_list(other)}, so those patients are not "
                "scored."
            )
        sentences += self._prompt_warnings()
        named = features.encoder or (run.made_by and features.table["encoder"].any())
        if not (named or self.applied.is_own):
            by_values = "at another resolution" if run.signature.can_tell else "by another"
            sentences.append(
                "The feature files name no encoder, and their values cannot tell whether they were "
                f"made {by_values}. Make sure that they were made as the run's were."
            )
        return sentences

    def _training_warnings(self) -> list[str]:
        """Those that a study's own training gives too."""
        run, synthetic = self.applied.run, "synthetic data, and says nothing about real patients"
        sentences = {
            f"The run was trained on {AGAINST_READ}.": run.labels_were_read,
            SCORED_ON_READ: self.bags.patients.labels.are_read,
            f"The run was trained on {synthetic}.": run.synthetic,
        }
        return [sentence for sentence, holds in sentences.items() if holds]

    def _prompt_warnings(self) -> list[str]:
        if not (readers := self._report_readers):
            return []
        sentences, present = self.bags.prompts.language_warnings(), demographics(self.bags.patients)
        if bare := (self.bags.prompts.table["description"][self.newcomers.index] == "").sum():
            sentences.append(
                f"{bare} patients have no report text, so their prompt for {', '.join(readers)} "
                "holds only their demographics."
            )
        if lacking := [field for field in self.applied.run.demographics if field not in present]:
            sentences.append(
                f"The run's prompts gave {format_list(lacking)}, which most of these patients "
                "lack. Add that to the table, or name its column in cohort.columns."
            )
        return sentences


@step(
    needs=[applied_run, bags],
    settings=["seed", "threshold", "train.balance", "cohort.features_are"],
    writes=Ensemble.files,
)
def ensemble(applied: AppliedRun, bags: Bags, params: Params) -> Ensemble:
    """Check the new patients against the run, and predict them."""
    settings, patients = params.settings, bags.patients
    threshold = Threshold(**locked["setting"]) if (locked := applied.run.threshold) else None
    task = patients.deciding(settings.train.balance, threshold or settings.threshold)
    cut = task.cut(threshold, patients.table["label"]) if threshold else None
    newcomers = compare_with_run(applied.run, bags, params.cohort.features_are)
    return Ensemble(applied, bags, task, cut, newcomers, settings.seed)
