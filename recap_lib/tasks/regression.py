"""A number for each patient, such as a score or a share."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from recap_lib.cohort.measurements import number, read_numbers
from recap_lib.cohort.table import per_patient
from recap_lib.core.errors import RecapError
from recap_lib.params import Cohort
from recap_lib.stats import metrics, resampling
from recap_lib.stats.resampling import Scores
from recap_lib.stats.ridge import Loss
from recap_lib.stats.usefulness import Risk
from recap_lib.tasks.base import ColourBar, Task

if TYPE_CHECKING:
    from torch import Tensor

QUARTILES = tuple(f"quartile {place}" for place in range(1, 5))
MIN_RANKED_PATIENTS = 3  # any two patients correlate fully


def _centred_ranks(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[resamples, patients]: each one's rank in the resample minus the mean rank, ties averaged."""
    order = np.argsort(values)
    below = np.pad(counts[:, order].cumsum(1), ((0, 0), (1, 0)))
    first, last = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    return (below[:, first] + below[:, last] - below[:, -1:]) / 2


def spearman(
    truth: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The mean of the folds' rank correlations, weighted by their patients.

    A fold whose labels are all equal does not count. One whose predictions are has 0.
    """
    total, patients = np.zeros((2, len(counts)))
    for members in metrics.fold_members(folds, len(truth)):
        drawn = counts[:, members]
        if drawn[0].sum().round() < MIN_RANKED_PATIENTS:
            continue
        a, b = (_centred_ranks(values[members], drawn) for values in (truth, predicted))
        aa, ab, bb = ((drawn * product).sum(1) for product in (a * a, a * b, b * b))
        weight = drawn.sum(1) * (aa > 0)
        total += weight * ab / np.sqrt(np.maximum(aa * bb, 1e-12))
        patients += weight
    mean = total / np.where(patients > 0, patients, np.nan)
    return resampling.with_unseen_errors(mean, patients[0], centre=0)


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


class Regression(Task):
    """The target [B, 1] is the number, which `study.patients` has in `label_value`.

    A fit sees it standardised by its own training patients, and its one logit is in those `units`.
    The classes are the cohort's quartiles: they stratify the folds and colour the plots.
    """

    metric, metric_name, chance = "spearman", "Spearman correlation", 0
    other_metrics: ClassVar[Mapping[str, str]] = {"mae": "Mean absolute error"}
    outputs, columns, labels_are_names, guess = 1, ("label_value",), False, "the median"
    least_evidence = 0.01  # enough to keep the patients' order
    plots: ClassVar[Mapping[str, Any]] = {
        "predicted": (
            "predicted_against_true",
            "Each patient's prediction against their label. On the dashed line the two are equal.",
        ),
        "errors": (
            "bland_altman",
            "Prediction minus label, with its mean and the 95% limits of agreement.",
        ),
    }
    wording: ClassVar[Mapping[str, str]] = {
        "within a class": "between like labels",
        "of the same class": "with nearly the same label",
        "of the right class": "of a patient with nearly the same label",
        "majority guess": "guessing the median",
    }

    @classmethod
    def check_cohort(cls, cohort: Cohort) -> None:
        super().check_cohort(cohort)
        if cohort.classes:
            raise RecapError(
                "cohort.classes reads a class from each report, and regression predicts a number. "
                "Remove it and give the numbers in the table, or set cohort.task to ordinal or "
                "subtype. Terms that must leave the prompts go in cohort.redact."
            )

    @classmethod
    def read_labels(
        cls, labels: pd.Series, cohort: Cohort, lines: Mapping[str, str], *, new: bool = False
    ) -> pd.Series:
        cells = labels.unique()
        if new and all(number(cell, mark) is None for cell in cells for mark in ".,"):
            return labels  # another task's: they are not scored
        spelt = {cell: repr(value) for cell, value in read_numbers(cells, lines).items()}
        return labels.map(lambda cell: spelt.get(cell, ""))

    @classmethod
    def prepare(cls, slides: pd.DataFrame) -> pd.DataFrame:
        """Patients of one value share a quartile, so some quartiles may be empty."""
        labels = per_patient(slides, "label")
        values = labels.map(lambda label: number(label, ".")).astype(float)
        places = (len(QUARTILES) * (values.rank() - 0.5) // values.count()).dropna()
        labels[places.index] = np.take(QUARTILES, places.astype(int))
        cases = slides["case_id"]
        return slides.assign(label=cases.map(labels), label_value=cases.map(values))

    @classmethod
    def classes_among(cls, labels: pd.Series) -> list[str]:
        return list(QUARTILES)

    def _facts(self) -> Mapping[str, object]:
        return {"outputs": self.outputs, "ranked by": self.metric_name}

    def lacks(self, labels: set[str]) -> str:
        return "different numbers in the `label` column" if len(labels) < 2 else ""

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        sizes = folds[folds["role"] == "test"].groupby("fold").size()
        return [
            f"Fold {fold} tests fewer than {MIN_RANKED_PATIENTS} patients, so it gives no "
            f"{self.metric_name}. Add patients, or lower folds.k."
            for fold in sizes.index[sizes < MIN_RANKED_PATIENTS]
        ]

    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        return patients[["label_value"]].to_numpy(float)

    def swap_groups(self, labels: Sequence[str], targets: Sequence[Any]) -> list[Hashable]:
        """Neighbours in value. Inside a quartile, a report could still give the number away."""
        ranks = np.argsort(np.argsort(np.ravel(targets), kind="stable"))
        return np.minimum(ranks // 2, len(ranks) // 2 - 1).tolist()

    def units_of(self, targets: Sequence[Any]) -> list[float]:
        return [float(np.mean(targets)), float(np.std(targets) if np.ptp(targets) else 1)]

    @property
    def _mean_and_std(self) -> Sequence[float]:
        return self.units or (0.0, 1.0)

    def as_trained(self, target: Any) -> Any:
        return tuple(self.logits_of(np.array(target)))

    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """Half the squared error."""
        return (logits - target).square().mean() / 2

    def predict(self, logits: np.ndarray) -> np.ndarray:
        mean, std = self._mean_and_std
        return mean + std * logits

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        mean, std = self._mean_and_std
        return (predicted - mean) / std

    def prior(self, target: np.ndarray) -> np.ndarray:
        return target.mean(0)

    def majority_guess(self, target: np.ndarray) -> np.ndarray:
        """No other constant has a lower absolute error."""
        return np.full(target.shape, np.median(target))

    def linear_loss(self, target: np.ndarray) -> Loss:
        return lambda logits: (((logits - target) ** 2).sum() / 2, logits - target)

    def ridge_penalty(self, target: np.ndarray) -> float:
        return 0.3

    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        return {"label": patients["label_value"].to_numpy(), "predicted": predicted[:, 0]}

    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return rows[["label"]].to_numpy(float), rows[["predicted"]].to_numpy(float)

    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        return {
            "spearman": spearman(target[:, 0], predicted[:, 0], counts, folds),
            "mae": counts @ abs(predicted - target)[:, 0] / counts.sum(1),
        }

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"value": predicted[:, 0]})

    def colour_bar(self, evidence: pd.Series, patient: float) -> ColourBar:
        reach = float((evidence - patient).abs().quantile(0.98)) or 1.0
        return ColourBar("Predicted value", patient - reach, patient + reach)

    def risks(self, target: np.ndarray, predicted: np.ndarray) -> list[Risk]:
        return [Risk("the label", predicted[:, 0], target[:, 0], is_number=True)]

    def question(self, column: str) -> str:
        return f"{column}, a number" if column else "a number"

    def describe_outcome(self) -> str:
        return "It was standardised within each training fold."

    def describe(self, predicted: np.ndarray) -> str:
        return _format_number(predicted[0])

    def describe_label(self, patient: Any) -> str:
        return _format_number(patient["label_value"])
