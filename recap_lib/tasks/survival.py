"""Whether a patient is alive at 1, 2 and 5 years, learned from censored follow-up."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.cohort.folds import missing_classes
from recap_lib.cohort.values import STATUSES
from recap_lib.metrics import Scores
from recap_lib.survival import YEAR_DAYS, FollowUp, c_index, concordant_pairs, kaplan_meier
from recap_lib.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor

YEARS = (1, 2, 5)
HORIZONS = tuple(f"{year}y" for year in YEARS)
SPANS = np.diff(YEARS, prepend=0)  # each interval's years
CENSORED, DIED = STATUSES
FEWEST_DEATHS = 5  # for a horizon to have an AUC
HAZARD_PENALTY = 1.0
TOO_FEW_DEATHS = (
    "Only {count} of the patients died, fewer than the {folds} folds, so there is no c-index or "
    "verdict. Add patients, or lower folds.k."
)


def _years(target: np.ndarray) -> np.ndarray:
    return np.maximum(target[:, 0], 0.5) / YEAR_DAYS  # a death on day 0 took some time too


def exposure(target: np.ndarray) -> np.ndarray:
    """[patients, 3]: the years observed in each interval."""
    return np.clip(_years(target)[:, None] - (YEARS - SPANS), 0, SPANS)


def deaths(target: np.ndarray) -> np.ndarray:
    """[patients, 3]: 1 in the interval of a death. A death after five years is in none."""
    interval = np.searchsorted(YEARS, _years(target))[:, None] == np.arange(len(YEARS))
    return interval * target[:, 1:].astype(float)


def status(target: np.ndarray) -> np.ndarray:
    """[patients, 3]: at each horizon, 1 if dead, 0 if alive, and -1 if censored before it."""
    reached = target[:, :1] >= np.multiply(YEARS, 365)  # five years are often 1825 days
    return np.where(deaths(target).cumsum(1) > 0, 1, np.where(reached, 0, -1))


def risk(alive: np.ndarray) -> np.ndarray:
    """The mean chance of being dead at the three horizons."""
    return 1 - alive.mean(1)


def _follow_up(target: np.ndarray) -> FollowUp:
    return FollowUp(died=target[:, 1], days=target[:, 0])


class Survival(Task):
    """The target [B, 2] is the days of follow-up, and 1 for a death.

    The logits are log death rates a year over 0-1, 1-2 and 2-5 years, and the prediction is the
    chance of being alive at each horizon. A patient counts for exactly the time observed.
    """

    metric, metric_name, chance = "c_index", "c-index", 0.5
    outputs = len(YEARS)
    columns, reads_follow_up, outcome = ("time_days",), True, "a time or an event"
    least_evidence = 0.01  # enough to keep the patients' order
    plots: ClassVar[Mapping[str, Any]] = {
        "curves_by_risk": ("risk_groups", "Survival by out-of-fold risk.")
    }
    wording: ClassVar[Mapping[str, str]] = {
        "within a class": "within an outcome",
        "class": "outcome",
        "leak the label": "foretell the outcome",
        "label": "outcome",
    }

    @classmethod
    def prepare(cls, slides: pd.DataFrame) -> pd.DataFrame:
        return slides.assign(label=slides["status"]).drop(columns="status")

    @classmethod
    def classes_among(cls, labels: pd.Series) -> list[str]:
        return list(STATUSES)

    def lacks(self, labels: set[str]) -> str:
        return "" if DIED in labels else "patients who died, with their time_days and an event of 1"

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        return missing_classes(folds, [DIED], TOO_FEW_DEATHS)

    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        return np.stack([patients["time_days"], patients["label"] == DIED], 1).astype(float)

    def outcome_group(self, label: str, target: Any) -> tuple[Any, ...]:
        """The same event, after passing the same horizons."""
        return label, int(np.searchsorted(YEARS, target[0] / YEAR_DAYS))

    def plotted_group(self, label: str, target: Any) -> str | None:
        names = [f"alive at {YEARS[-1]} years", f"died within {YEARS[-1]} years", None]
        return names[status(np.array([target]))[0, -1]]

    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """The negative log-likelihood of constant death rates within each interval."""
        follow_up = target.cpu().double().numpy()
        years, died = logits.new_tensor(exposure(follow_up)), logits.new_tensor(deaths(follow_up))
        return (logits.clamp(max=20).exp() * years - died * logits).sum(1).mean()

    def predict(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-(np.exp(np.minimum(logits, 30)) * SPANS).cumsum(1))

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        rates = -np.diff(np.log(np.maximum(predicted, 1e-9)), prepend=0) / SPANS
        return np.log(np.maximum(rates, 1e-9))

    def prior(self, target: np.ndarray) -> np.ndarray:
        """Deaths over years observed. Half a death at the overall rate keeps each one finite."""
        died, years = deaths(target).sum(0), exposure(target).sum(0)
        overall = (died.sum() + 0.5) / years.sum()
        return np.log((died + 0.5) / (years + 0.5 / overall))

    def majority_guess(self, target: np.ndarray) -> np.ndarray:
        """Each horizon's share alive, among those whose status is known."""
        alive, known = (status(target) == 0).sum(0), (status(target) >= 0).sum(0)
        return np.tile(alive / np.maximum(known, 1), (len(target), 1))

    def summed_loss(self, logits: np.ndarray, target: np.ndarray) -> float:
        return (np.exp(logits) * exposure(target) - deaths(target) * logits).sum()

    def fit_linear(self, x: Any, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Proportional hazards: one set of weights. The biases are drawn towards the prior."""
        from scipy.optimize import minimize

        prior, years, died, count = self.prior(target), exposure(target), deaths(target), len(YEARS)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            logits = (x @ flat[count:])[:, None] + prior + flat[:count]
            expected = np.exp(logits) * years
            slopes = expected - died
            gradient = np.concatenate([slopes.sum(0), x.T @ slopes.sum(1)])
            loss = (expected - died * logits).sum()
            return loss + HAZARD_PENALTY * flat @ flat / 2, gradient + HAZARD_PENALTY * flat

        best = minimize(objective, np.zeros(count + x.shape[1]), jac=True, method="L-BFGS-B").x
        return np.tile(best[count:], (count, 1)), prior + best[:count]

    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        event = patients["label"].map({CENSORED: 0, DIED: 1})
        truth = {
            "time_days": patients["time_days"].to_numpy(),
            "event": event.astype("Int64").array if event.isna().any() else event.to_numpy(int),
        }
        alive = {f"p_{horizon}": predicted[:, i] for i, horizon in enumerate(HORIZONS)}
        return truth | {"risk": risk(predicted)} | alive

    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        alive = rows[[f"p_{horizon}" for horizon in HORIZONS]]
        return rows[["time_days", "event"]].to_numpy(float), alive.to_numpy()

    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """A horizon is scored on the patients whose status at it is known. `accuracy` and `auc`
        are the means over the horizons that have one."""
        accuracies, aucs = Scores(), Scores()
        for horizon, dead, alive in zip(HORIZONS, status(target).T, predicted.T, strict=True):
            if not (dead == 0).any():  # or the dead alone would be scored
                continue
            known = dead >= 0
            given = dead[known], np.stack([alive, 1 - alive], 1)[known], counts[:, known]
            accuracies[f"accuracy_{horizon}"] = metrics.accuracy(*given)
            auc = metrics.auc(*given, folds[known])
            if counts[0, dead == 1].sum().round() >= FEWEST_DEATHS and not np.isnan(auc[0]):
                aucs[f"auc_{horizon}"] = auc
        by_horizon = {"accuracy": accuracies, "auc": aucs}
        means = {name: np.mean([*rows.values()], 0) for name, rows in by_horizon.items() if rows}
        ranking = c_index(_follow_up(target), risk(predicted), counts, folds)
        return {"c_index": ranking} | means | accuracies | aucs

    def pairs(self, target: np.ndarray) -> int:
        once_each = np.ones((1, len(target)))
        return int(concordant_pairs(_follow_up(target), once_each[0], once_each)[1, 0])

    def tables(self, predictions: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, str]]:
        return {"horizons": (horizons(predictions), "Observed and mean predicted survival.")}

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"risk": risk(predicted)})

    def describe(self, predicted: np.ndarray) -> str:
        return f"a {predicted[-1]:.0%} chance of being alive at {HORIZONS[-1]}"


def horizons(predictions: pd.DataFrame) -> pd.DataFrame:
    """At each horizon: the patients whose status is known, and predicted against observed survival.

    The observed share is Kaplan-Meier's over all patients, which censoring does not bias.
    """
    task = Survival()
    target = task.read(predictions.drop_duplicates("case_id"))[0]
    dead, curve = status(target), kaplan_meier(_follow_up(target))
    observed = curve[np.searchsorted(curve[:, 0], np.multiply(YEARS, YEAR_DAYS), "right") - 1, 1]
    first = predictions[predictions["model"] == predictions["model"].iloc[0]]
    scored = metrics.score_rows(task.scores, first, *task.read(first), seed=0)
    table = {
        "horizon": HORIZONS,
        "status known": (dead >= 0).sum(0),
        "deaths": (dead == 1).sum(0),
        "has an AUC": ["yes" if f"auc_{horizon}" in scored else "no" for horizon in HORIZONS],
        "alive: observed": np.where(
            (dead == 0).any(0) | (observed == 0), observed.round(3), np.nan
        ),
    }
    means = predictions.groupby("model", sort=False)[[f"p_{name}" for name in HORIZONS]].mean()
    return pd.DataFrame(table | {model: row.round(3).tolist() for model, row in means.iterrows()})
