"""One label of a screen: what kind it is, what a regression learns of it, and its score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from recap_lib.cohort.covariates import read_covariate
from recap_lib.core.errors import RecapError
from recap_lib.stats import metrics, resampling
from recap_lib.stats.cox import FollowUp
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.stats.survival import c_index
from recap_lib.steps.data.patients import Patients
from recap_lib.tasks.regression import spearman

FEWEST_PATIENTS, FEWEST_OF_A_CLASS = 30, 10
SURVIVAL = "survival"
METRICS = {"subtype": ("auc", 0.5), SURVIVAL: ("c_index", 0.5)}
METRICS |= dict.fromkeys(("ordinal", "regression"), ("spearman", 0.0))


@dataclass(frozen=True)
class Outcome:
    task: str
    table: pd.DataFrame  # by patient: a `value`; for survival the event, and `days`

    @classmethod
    def read(cls, name: str, slides: pd.DataFrame, patients: Patients) -> Self:
        """From a column of `slides`, which are indexed by patient. Its values say which task it
        is: two values or names are classes, stages are ordinal, and other numbers a regression."""
        task = patients.cohort.task
        if name == SURVIVAL:
            known = slides[slides["label"] != ""]
            event = known["label"] == patients.task.classes[1]
            return cls(name, pd.DataFrame({"value": event * 1.0, "days": known["time_days"]}))
        if name == "label" and task != "regression":
            values = slides["label"].map({c: i for i, c in enumerate(patients.task.classes)})
            return cls(task, values.dropna().to_frame("value"))
        try:
            column = read_covariate(name, slides["label_value" if name == "label" else name])
        except RecapError as error:
            raise RecapError(str(error).replace("cohort.covariates", "screen.labels")) from None
        values = column.values.dropna()
        task = {"category": "subtype", "stage": "ordinal", "number": "regression"}[column.kind]
        return cls("subtype" if values.nunique() <= 2 else task, values.to_frame("value"))

    def among(self, people: pd.Index) -> tuple["Outcome", str]:
        """Of those who have a value, in a class that is large enough; and why it cannot be
        screened, if so."""
        table = self.table[self.table.index.isin(people)]
        table = table[~table.reset_index().duplicated().to_numpy()].sort_index()
        counts, reason = table["value"].value_counts(), ""
        if not table.index.is_unique:
            reason = "some patients have several values"
        elif len(table) < FEWEST_PATIENTS:
            reason = f"fewer than {FEWEST_PATIENTS} patients have a value"
        elif self.task == SURVIVAL:
            reason = f"fewer than {FEWEST_OF_A_CLASS} events" * bool(
                counts.get(1, 0) < FEWEST_OF_A_CLASS
            )
        elif self.task != "subtype":
            few = bool(len(table) - counts.max() < FEWEST_OF_A_CLASS)
            reason = f"fewer than {FEWEST_OF_A_CLASS} patients differ from the rest" * few
        elif (counts >= FEWEST_OF_A_CLASS).sum() < 2:
            reason = f"fewer than {FEWEST_OF_A_CLASS} patients of a second class"
        else:
            table = table[table["value"].map(counts) >= FEWEST_OF_A_CLASS]
        return Outcome(self.task, table), reason

    def responses(self, folds: np.ndarray) -> np.ndarray:
        """[patients, K]: indicators of classes, ranks, or log-rank scores. The last two are taken
        within each fold, so that a test patient's outcome is in no other's response."""
        if self.task == "subtype":
            indicators = pd.get_dummies(self.table["value"]).to_numpy(float)
            return indicators[:, 1:] if indicators.shape[1] == 2 else indicators
        responses = np.zeros((len(folds), 1))
        for members in metrics.fold_members(folds, len(folds)):
            values = self.table["value"].to_numpy(float)[members]
            if self.task == SURVIVAL:  # the event, less Nelson and Aalen's hazard up to then
                days = self.table["days"].to_numpy(float)[members]
                steps, order = values / rankdata(-days, "max"), np.argsort(days)
                reached = rankdata(days, "max") - 1
                responses[members, 0] = values - steps[order].cumsum()[reached]
            else:
                responses[members, 0] = rankdata(values) / (len(values) + 1) - 0.5
        return responses

    def scores(self, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray) -> np.ndarray:
        values, predicted = self.table["value"].to_numpy(), predicted.astype(float)
        with np.errstate(invalid="ignore"):
            if self.task == "subtype":
                return metrics.mean_auc(self.responses(folds).T == 1, predicted.T, counts, folds)
            if self.task == SURVIVAL:
                truth = FollowUp(values, self.table["days"].to_numpy(float))
                return c_index(truth, predicted[:, 0], counts, folds)
            return spearman(values.astype(float), predicted[:, 0], counts, folds)

    def estimate(
        self, predicted: np.ndarray, folds: np.ndarray, groups: pd.Series | None, seed: int
    ) -> resampling.Estimate:
        (metric, chance), people = METRICS[self.task], [*self.table.index]
        scores = self.scores(predicted, resampling.resample_cases(people, seed, groups), folds)
        sampling = Sampling.of(pd.DataFrame({"case_id": people, "fold": folds}), groups)
        return Bootstrap({metric: scores}, sampling, metric, chance).estimates[metric]
