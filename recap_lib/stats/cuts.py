"""Cutting a prediction in two: a call for a class, or a risk group.

A threshold is chosen on one model's out-of-fold rows of predictions.csv, and then locked. Each cut
has the column of predictions.csv that it is `of`, the `column` that new patients' predictions gain,
and the `setting` that gives it again, whatever the patients.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.titles import class_title
from recap_lib.params import Threshold
from recap_lib.stats.resampling import grouped_wilson, with_intervals
from recap_lib.stats.survival import RISK_GROUPS, in_risk_groups

LOW_RISK, HIGH_RISK = RISK_GROUPS
MIN_USEFUL_RATE = 0.25  # a sensitivity or specificity that an aim for the other has left


def refuse_threshold(setting: Threshold) -> None:
    """For a task without classes."""
    if setting != Threshold():
        raise RecapError(
            "`threshold` cuts the probability of a class, for `task: subtype`. Remove it."
        )


@dataclass(frozen=True)
class Call:
    """One class against the rest. It is called where its probability reaches the threshold."""

    column = "call"
    setting: Threshold
    positive: str
    negative: str

    @classmethod
    def among(cls, classes: Sequence[str], setting: Threshold, labels: pd.Series) -> Self | None:
        """Of two classes the rarer is positive, unless one is named. Of more, one must be."""
        if setting.positive:
            spelt = {name.casefold(): name for name in classes}
            if (positive := spelt.get(setting.positive.casefold())) is None:
                raise RecapError(
                    f"threshold.positive: there is no class '{setting.positive}'. "
                    f"{suggest(setting.positive, classes)}"
                )
        elif len(classes) == 2:
            positive = min(reversed(classes), key=lambda name: (labels == name).sum())
        elif setting == Threshold():
            return None
        else:
            raise RecapError(
                "`threshold` sets one class against the rest. Name one of "
                f"{format_list(classes, 12)} in threshold.positive."
            )
        others = [name for name in classes if name != positive]
        negative = others[0] if len(others) == 1 else f"not {positive}"
        return cls(setting.model_copy(update={"positive": positive}), positive, negative)

    @property
    def of(self) -> str:
        return f"p_{self.positive}"

    @property
    def _aims(self) -> Mapping[str, float]:
        return self.setting.model_dump(exclude={"positive"}, exclude_none=True)

    @property
    def rule(self) -> str:
        """How the threshold is chosen, for a caption."""
        aims = [f"a {name} of {100 * share:g}%" for name, share in self._aims.items()]
        aim = aims[0] if aims else "the highest sum of sensitivity and specificity"
        name = class_title(self.positive)
        return f"Patients were called {name} from a probability chosen for {aim}"

    def events(self, rows: pd.DataFrame) -> pd.Series:
        """For each labelled row, whether the patient has what the cut is meant to find."""
        return rows["label"] == self.positive

    def choose(self, rows: pd.DataFrame) -> float | None:
        """It lies halfway to the next patient of the other side, which costs nothing here and
        leaves a margin for new patients. None if these patients cannot give one."""
        sides = rows[self.events(rows)], rows[~self.events(rows)]
        positives, negatives = (np.sort(side[self.of].to_numpy(float)) for side in sides)
        if not (len(positives) and len(negatives)):
            return None
        if share := self.setting.specificity:
            highest = -_lowest_kept(-negatives, sides[1]["case_id"].nunique(), share)
            above = positives[positives > highest]
            return float((highest + (above[0] if len(above) else max(1, highest + 1e-6))) / 2)
        if share := self.setting.sensitivity:
            lowest = _lowest_kept(positives, sides[0]["case_id"].nunique(), share)
        else:
            missed, cleared = (
                np.searchsorted(s, positives) / len(s) for s in (positives, negatives)
            )
            lowest = positives[np.argmax((cleared - missed).round(9))]
        return float((lowest + negatives[negatives < lowest].max(initial=0)) / 2)

    def apply(self, rows: pd.DataFrame, threshold: float) -> np.ndarray:
        return np.where(rows[self.of].to_numpy(float) >= threshold, self.positive, self.negative)

    def scores(
        self, rows: pd.DataFrame, threshold: float, groups: pd.Series | None = None
    ) -> pd.DataFrame:
        """`metric, value, low, high`, and the `patients` that each is a share of. The cases of one
        of `groups` are not independent."""
        cells = {"ill": self.events(rows), "called": self.apply(rows, threshold) == self.positive}
        people = pd.DataFrame(cells).groupby(rows["case_id"].to_numpy()).mean()  # over the seeds
        ill, called = people["ill"], people["called"]
        found, cleared = ill * called, (1 - ill) * (1 - called)
        shares = {
            "sensitivity": (found, ill),
            "specificity": (cleared, 1 - ill),
            "ppv": (found, called),
            "npv": (cleared, 1 - called),
        }
        return pd.DataFrame(
            [
                (name, *grouped_wilson(part, whole, groups), round(whole.sum()))
                for name, (part, whole) in shares.items()
            ],
            columns=["metric", "value", "low", "high", "patients"],
        )

    def readable(self, scores: pd.DataFrame) -> pd.DataFrame:
        """All models' `scores`, for a page."""
        return with_intervals(scores, ["model", "threshold", "chosen_on"], "metric")

    def shortfalls(self, scores: pd.DataFrame) -> list[str]:
        """Sentences on the models that clearly miss their threshold's aim, or pay dearly for it."""
        sentences = []
        for name, share in self._aims.items():
            short = scores[(scores["metric"] == name) & (scores["high"] < share)]
            if reached := [f"{row.model} ({row.value:.0%})" for row in short.itertuples()]:
                sentences.append(
                    f"The threshold was chosen for a {name} of {100 * share:g}% for "
                    f"{self.positive}. Clearly short of it here: {format_list(reached, 20)}."
                )
            by_model = scores.set_index(["model", "metric"])
            other = next(iter({"sensitivity", "specificity"} - {name}))
            for row in scores[
                (scores["metric"] == other) & (scores["value"] < MIN_USEFUL_RATE)
            ].itertuples():
                part, count = by_model.loc[(row.model, name), ["value", "patients"]]
                sentences.append(
                    f"For a {name} of {100 * share:g}%, the threshold of {row.model} leaves a "
                    f"{other} of {row.value:.0%}. It gets {part * count:.0f} of {count:.0f} right, "
                    "and the hardest of those patients score as the other side does. Lower "
                    f"threshold.{name}, or add patients."
                )
        return sentences


@dataclass(frozen=True)
class RiskGroups:
    """High risk is above the training patients' median."""

    of, column = "risk", "risk_group"
    rule = "High risk was above the median risk (in a cross-validation, each fold's own)"
    setting: Threshold

    def __post_init__(self) -> None:
        refuse_threshold(self.setting)

    def events(self, rows: pd.DataFrame) -> pd.Series:
        return rows["event"] == 1

    def choose(self, rows: pd.DataFrame) -> float:
        return float(np.median(rows[self.of].to_numpy(float)))

    def apply(self, rows: pd.DataFrame, threshold: float) -> np.ndarray:
        return np.where(rows[self.of].to_numpy(float) > threshold, HIGH_RISK, LOW_RISK)

    def scores(
        self, rows: pd.DataFrame, threshold: float, groups: pd.Series | None = None
    ) -> pd.DataFrame:
        """`risk_group, patients, events`, of the groups that the Kaplan-Meier curves show."""
        people = in_risk_groups(rows)
        sides = {LOW_RISK: ~people["high"], HIGH_RISK: people["high"]}
        return pd.DataFrame(
            [(name, kept.sum(), int(people["event"][kept].sum())) for name, kept in sides.items()],
            columns=[self.column, "patients", "events"],
        )

    def readable(self, scores: pd.DataFrame) -> pd.DataFrame:
        return scores

    def shortfalls(self, scores: pd.DataFrame) -> list[str]:
        return []


Cut = Call | RiskGroups  # what `Task.cut` gives


def _lowest_kept(values: np.ndarray, patients: int, share: float) -> float:
    """The value that `share` of new patients reach, and at least that share of these.

    Of n patients, a new one comes before the k-th with a chance of k / (n + 1).
    """
    rank = min((patients + 1) * (1 - share), math.floor(round(patients * (1 - share), 9)) + 1)
    place = round(rank * len(values) / patients, 9)  # a patient has a row for each seed
    return float(np.interp(place, np.arange(len(values)) + 1, np.sort(values)))
