"""Whether a patient is free of an event, such as death, at each of a few horizons."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from recap_lib.cohort.endpoints import DEATH, Endpoint
from recap_lib.cohort.folds import missing_classes
from recap_lib.core.errors import RecapError
from recap_lib.core.titles import listed
from recap_lib.params import Cohort, Threshold
from recap_lib.stats import fold_scores, metrics
from recap_lib.stats.cuts import RiskGroups
from recap_lib.stats.resampling import Scores
from recap_lib.stats.ridge import Loss
from recap_lib.stats.survival import (
    REACHED_DAYS,
    YEAR_DAYS,
    FollowUp,
    c_index,
    censoring_weights,
    concordant_pairs,
    followed_up,
    horizon_name,
    horizons_of,
    in_years,
    kaplan_meier,
    share_event_free,
)
from recap_lib.stats.usefulness import Risk
from recap_lib.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor

YEARS = (1, 2, 5)  # unless cohort.horizons_years gives others
MIN_EVENTS = 5  # for a horizon to have an AUC


def _years(target: np.ndarray) -> np.ndarray:
    return np.maximum(target[:, 0], 0.5) / YEAR_DAYS  # an event on day 0 took some time too


def exposure(target: np.ndarray, years: Sequence[float] = YEARS) -> np.ndarray:
    """[patients, horizons]: the years observed in the interval up to each."""
    return np.clip(_years(target)[:, None] - [0, *years[:-1]], 0, np.diff(years, prepend=0))


def deaths(target: np.ndarray, years: Sequence[float] = YEARS) -> np.ndarray:
    """[patients, horizons]: 1 in the interval of an event. One after the last is in none."""
    interval = np.searchsorted(years, _years(target))[:, None] == np.arange(len(years))
    return interval * target[:, 1:].astype(float)


def status(target: np.ndarray, years: Sequence[float] = YEARS) -> np.ndarray:
    """[patients, horizons]: 1 after an event, 0 if event-free, and -1 if censored before it."""
    reached = target[:, :1] >= np.multiply(years, REACHED_DAYS)
    return np.where(deaths(target, years).cumsum(1) > 0, 1, np.where(reached, 0, -1))


def risk(alive: np.ndarray) -> np.ndarray:
    """The mean, over the horizons, of the chance of having had the event."""
    return 1 - alive.mean(1)


def _follow_up(target: np.ndarray) -> FollowUp:
    return FollowUp(died=target[:, 1], days=target[:, 0])


def _with_mean(name: str, by_horizon: Scores) -> Scores:
    return {name: np.mean([*by_horizon.values()], 0)} if by_horizon else {}


class Survival(Task):
    """The target [B, 2] is the days of follow-up, and 1 for an event.

    The logits are log event rates a year between the horizons, as over 0-1, 1-2 and 2-5 years, and
    the prediction is the chance of being event-free at each horizon. A patient counts for exactly
    the time observed, up to the last horizon. The `endpoint` names the classes.
    """

    metric, metric_name, chance = "c_index", "c-index", 0.5
    columns, reads_follow_up, outcome = ("time_days",), True, "a time or an event"
    least_evidence = 0.01  # enough to keep the patients' order
    report_holds_answer, second_metric = False, "auc"
    shares_weights = True  # proportional hazards
    wording: ClassVar[Mapping[str, str]] = {
        "within a class": "within an outcome",
        "class": "outcome",
        "label": "outcome",
    }

    def __init__(
        self,
        classes: Sequence[str] = (),
        years: Sequence[float] = YEARS,
        endpoint: Endpoint = DEATH,
    ) -> None:
        super().__init__(endpoint.classes)
        self.years, self.endpoint, self.note = tuple(map(float, years)), endpoint, endpoint.sentence
        self.horizons = tuple(map(horizon_name, years))
        self.spans = np.diff(self.years, prepend=0)  # each interval's years

    @classmethod
    def of_cohort(cls, cohort: Cohort, classes: Sequence[str]) -> Self:
        return cls(classes, cohort.horizons_years, Endpoint.of_cohort(cohort.model_dump()))

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self:
        return cls((), horizons_of(predictions), Endpoint.of_table(predictions))

    @property
    def identity(self) -> Any:
        return self.classes, self.years

    @property
    def outputs(self) -> int:
        return len(self.years)

    @property
    def plots(self) -> Mapping[str, Any]:  # type: ignore[override]
        share = f"share {self.endpoint.event_free}{self.endpoint.aside}"
        curves = (
            f"The {share} by predicted risk; a tick is a censored patient. HR is the hazard ratio "
            f"of high against low risk. {self.endpoint.competing_risks}"
        ).strip()
        calibration = (
            f"Predicted against observed risk{self.endpoint.aside}, by quantile of risk, with "
            "Kaplan-Meier's 95% intervals. A calibrated model lies on the diagonal."
        )
        return {
            "curves_by_risk": ("risk_groups", curves),
            "calibration": ("horizon_calibration", calibration),
        }

    def _facts(self) -> Mapping[str, object]:
        facts = {"endpoint": self.endpoint.name, "horizons": ", ".join(self.horizons)}
        return {**facts, **super()._facts()}

    @classmethod
    def prepare(cls, slides: pd.DataFrame) -> pd.DataFrame:
        return slides.assign(label=slides["status"]).drop(columns="status")

    def lacks(self, labels: set[str]) -> str:
        whom = f"patients who {self.endpoint.had_event}{self.endpoint.aside}"
        return (
            "" if self.classes[1] in labels else f"{whom}, with their time_days and an event of 1"
        )

    def check_targets(self, target: np.ndarray) -> list[str]:
        event, aside, years = self.endpoint.event, self.endpoint.aside, _years(target)
        if not deaths(target, self.years).any():
            raise RecapError(
                f"No {event}{aside} comes within {in_years(self.years[-1])}, the last horizon, so "
                f"there is nothing to learn: the first is at {years[target[:, 1] == 1].min():.2f} "
                "years. Raise cohort.horizons_years, or check the unit of the table's times."
            )
        return [
            f"Nobody is known to be {self.endpoint.event_free}{aside} at {in_years(horizon)}: the "
            f"longest follow-up is {years.max():.2f} years. That horizon gets no score, and its "
            "predictions are guesses. Lower cohort.horizons_years, or check the unit of the "
            "table's times."
            for horizon, state in zip(self.years, status(target, self.years).T, strict=True)
            if not (state == 0).any()
        ]

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        too_few = (
            f"Only {{count}} of the patients {self.endpoint.had_event}, fewer than the {{folds}} "
            "folds, so there is no c-index or verdict. Add patients, or lower folds.k."
        )
        return [
            sentence.replace("event patient", f"patient with an event{self.endpoint.aside}")
            for sentence in missing_classes(folds, self.classes[1:], too_few)
        ]

    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        event = patients["label"] == self.classes[1]
        return np.stack([patients["time_days"], event], 1).astype(float)

    def outcome_group(self, label: str, target: Any) -> tuple[Any, ...]:
        """The same event, after passing the same horizons."""
        return label, int(np.searchsorted(self.years, target[0] / YEAR_DAYS))

    def plotted_group(self, label: str, target: Any) -> str | None:
        last = in_years(self.years[-1])
        names = [f"{self.endpoint.event_free} at {last}", f"{self.classes[1]} within {last}", None]
        return names[status(np.array([target]), self.years)[0, -1]]

    def with_all_follow_up(self, target: np.ndarray) -> Self:
        """One more interval, for the events after the last horizon."""
        last = _years(target)[target[:, 1] == 1].max(initial=0)
        later = [last] if last > self.years[-1] else []
        return type(self)(self.classes, (*self.years, *later), self.endpoint)

    def _observed(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each patient's years and events in each interval."""
        return exposure(target, self.years), deaths(target, self.years)

    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """The negative log-likelihood of constant event rates within each interval."""
        years, events = map(logits.new_tensor, self._observed(target.cpu().double().numpy()))
        return (logits.clamp(max=20).exp() * years - events * logits).sum(1).mean()

    def predict(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(-(np.exp(np.minimum(logits, 30)) * self.spans).cumsum(1))

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        rates = -np.diff(np.log(np.maximum(predicted, 1e-9)), prepend=0) / self.spans
        return np.log(np.maximum(rates, 1e-9))

    def prior(self, target: np.ndarray) -> np.ndarray:
        """Events over years observed. Half an event at the overall rate keeps each one finite."""
        years, events = (observed.sum(0) for observed in self._observed(target))
        overall = (events.sum() + 0.5) / years.sum()
        return np.log((events + 0.5) / (years + 0.5 / overall))

    def majority_guess(self, target: np.ndarray) -> np.ndarray:
        """Kaplan-Meier's event-free share at each horizon."""
        curve = kaplan_meier(_follow_up(target))
        steps = np.searchsorted(curve[:, 0], np.multiply(self.years, YEAR_DAYS), "right") - 1
        return np.tile(curve[steps, 1], (len(target), 1))

    def linear_loss(self, target: np.ndarray) -> Loss:
        years, events = self._observed(target)

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            expected = np.exp(logits) * years
            return (expected - events * logits).sum(), expected - events

        return loss

    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        event = patients["label"].map({name: code for code, name in enumerate(self.classes)})
        truth = {
            **self.endpoint.column,
            "time_days": patients["time_days"].to_numpy(),
            "event": event.astype("Int64").array if event.isna().any() else event.to_numpy(int),
        }
        event_free = {f"p_{horizon}": predicted[:, i] for i, horizon in enumerate(self.horizons)}
        return truth | {"risk": risk(predicted)} | event_free

    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        event_free = rows[[f"p_{horizon}" for horizon in self.horizons]]
        return rows[["time_days", "event"]].to_numpy(float), event_free.to_numpy()

    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """At a horizon, a patient whose status is known also stands for those like them who were
        censored earlier (Graf et al. 1999). `accuracy`, `auc` and `brier` are the means over the
        horizons that have one."""
        accuracies, aucs, briers = Scores(), Scores(), Scores()
        for years, horizon, state, free in zip(
            self.years, self.horizons, status(target, self.years).T, predicted.T, strict=True
        ):
            if not (state == 0).any():  # or those with an event alone would be scored
                continue
            known = state >= 0
            weight = censoring_weights(_follow_up(target), counts, years * REACHED_DAYS)
            given = state[known], np.stack([free, 1 - free], 1)[known], weight[:, known]
            outlived = np.where(counts @ (state == 0) > 0, 1, np.nan)
            accuracies[f"accuracy_{horizon}"] = metrics.accuracy(*given) * outlived
            briers[f"brier_{horizon}"] = metrics.brier(*given) * outlived
            auc = metrics.auc(*given, folds[known])
            if counts[0, state == 1].sum().round() >= MIN_EVENTS and not np.isnan(auc[0]):
                aucs[f"auc_{horizon}"] = auc
        ranking = {"c_index": c_index(_follow_up(target), risk(predicted), counts, folds)}
        means = _with_mean("accuracy", accuracies) | _with_mean("auc", aucs)
        return ranking | means | accuracies | aucs | _with_mean("brier", briers) | briers

    def pairs(self, target: np.ndarray) -> int:
        once_each = np.ones((1, len(target)))
        return int(concordant_pairs(_follow_up(target), once_each[0], once_each)[1, 0])

    def tables(self, predictions: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, str]]:
        share = f"share {self.endpoint.event_free}{self.endpoint.aside}"
        caption = f"The observed and the mean predicted {share}."
        if (table := horizons(predictions))[f"{self.endpoint.event_free}: observed"].isna().any():
            caption += " A horizon beyond all follow-up has no observed share and no score."
        return {"horizons": (table, caption)}

    def cut(self, setting: Threshold, labels: pd.Series) -> RiskGroups:
        return RiskGroups(setting)

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"risk": risk(predicted)})

    def risks(self, target: np.ndarray, predicted: np.ndarray) -> list[Risk]:
        """At the horizons that somebody is known to have outlived."""
        expected = (np.exp(self.logits_of(predicted)) * exposure(target, self.years)).cumsum(1)
        event, (days, had) = self.endpoint.event, target.T
        return [
            Risk(
                f"{event} by {in_years(y)}",
                1 - predicted[:, i],
                had,
                False,
                y,
                days,
                expected[:, i],
            )
            for i, y in enumerate(self.years)
            if (status(target, self.years)[:, i] == 0).any()
        ]

    def question(self, column: str) -> str:
        return self.endpoint.name

    def describe_outcome(self) -> str:
        years = listed(f"{years:g}" for years in self.years)
        return (
            f"Hazards were modelled as constant between horizons at {years} years (Friedman, "
            f"1982). {self.endpoint.competing_risks}"
        ).strip()

    def describe(self, predicted: np.ndarray) -> str:
        state = f"{self.endpoint.event_free} at {self.horizons[-1]}{self.endpoint.aside}"
        return f"a {predicted[-1]:.0%} chance of being {state}"


def horizons(predictions: pd.DataFrame) -> pd.DataFrame:
    """At each horizon: the patients whose status is known, and the observed share without an event
    beside each model's mean prediction.

    The observed share is Kaplan-Meier's over all patients, which censoring does not bias.
    """
    task, rows = Survival.of_table(predictions), followed_up(predictions)
    if rows.empty:
        return pd.DataFrame(
            {"horizon": task.horizons, f"{task.endpoint.event_free}: observed": None}
        )
    target = task.read(rows.drop_duplicates("case_id"))[0]
    state = status(target, task.years)
    first = rows[rows["model"] == rows["model"].iloc[0]]
    once_each = np.ones((1, first["case_id"].nunique()))
    scored = fold_scores.mean_scores(
        fold_scores.score_seeds(task.scores, first, *task.read(first), once_each)
    )
    observed = [share_event_free(_follow_up(target), years)[0] for years in task.years]
    table = {
        "horizon": task.horizons,
        "status known": (state >= 0).sum(0),
        f"{task.endpoint.event}s": (state == 1).sum(0),
        "has an AUC": ["yes" if f"auc_{horizon}" in scored else "no" for horizon in task.horizons],
        f"{task.endpoint.event_free}: observed": np.round(observed, 3),
    }
    means = rows.groupby("model", sort=False)[[f"p_{name}" for name in task.horizons]].mean()
    return pd.DataFrame(table | {model: row.round(3).tolist() for model, row in means.iterrows()})
