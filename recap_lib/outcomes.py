"""What a model predicts: a class, or survival. Each knows its logits and their likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

YEARS = (1, 2, 5)
YEAR_DAYS = 365.25
HORIZONS = tuple(f"{year}y" for year in YEARS)
SPANS = np.diff(YEARS, prepend=0)  # each interval's years
STATUSES = ("censored", "died")  # by the table's `event`


@dataclass(frozen=True)
class Classes:
    """Logits give class probabilities through a softmax."""

    labels: np.ndarray
    outputs: int

    def __getitem__(self, rows: np.ndarray) -> "Classes":
        return Classes(self.labels[rows], self.outputs)

    def prior(self) -> np.ndarray:
        """The logits of a model that knows nothing but these patients."""
        shares = np.bincount(self.labels, minlength=self.outputs) / len(self.labels)
        return np.log(np.maximum(shares, 1e-9))

    def loss(self, logits: np.ndarray) -> float:
        return -log_softmax(logits, 1)[np.arange(len(self.labels)), self.labels].sum()


@dataclass(frozen=True)
class Survival:
    """Logits are the log death rates a year over 0-1, 1-2 and 2-5 years.

    A patient counts for exactly the time observed, part of an interval included.
    """

    labels: np.ndarray  # 1 if they died
    days: np.ndarray
    outputs: int = len(YEARS)

    def __getitem__(self, rows: np.ndarray) -> "Survival":
        return Survival(self.labels[rows], self.days[rows])

    @property
    def years(self) -> np.ndarray:
        return np.maximum(self.days, 0.5) / YEAR_DAYS  # a death on day 0 took some time too

    def exposure(self) -> np.ndarray:
        """[patients, 3]: the years observed in each interval."""
        return np.clip(self.years[:, None] - (YEARS - SPANS), 0, SPANS)

    def deaths(self) -> np.ndarray:
        """[patients, 3]: 1 in the interval of a death. A death after five years is in none."""
        interval = np.searchsorted(YEARS, self.years)[:, None] == np.arange(len(YEARS))
        return (interval * self.labels[:, None]).astype(float)

    def status(self) -> np.ndarray:
        """[patients, 3]: at each horizon, 1 if dead, 0 if alive, and -1 if censored before it."""
        dead = self.deaths().cumsum(1) > 0
        reached = self.days[:, None] >= np.multiply(YEARS, 365)  # five years are often 1825 days
        return np.where(dead, 1, np.where(reached, 0, -1))

    def prior(self) -> np.ndarray:
        """Deaths over years observed. Half a death at the overall rate keeps each one finite."""
        deaths, years = self.deaths().sum(0), self.exposure().sum(0)
        overall = (deaths.sum() + 0.5) / years.sum()
        return np.log((deaths + 0.5) / (years + 0.5 / overall))

    def loss(self, logits: np.ndarray) -> float:
        return (np.exp(logits) * self.exposure() - self.deaths() * logits).sum()


Outcome = Classes | Survival


def to_probabilities(logits: np.ndarray, survival: bool) -> np.ndarray:
    """Of each class, or of being alive at each horizon, which can only fall."""
    if survival:
        return np.exp(-(np.exp(np.minimum(logits, 30)) * SPANS).cumsum(1))
    return softmax(logits, 1)


def to_logits(probabilities: np.ndarray, survival: bool) -> np.ndarray:
    logs = np.log(np.maximum(probabilities, 1e-9))
    return np.log(np.maximum(-np.diff(logs, prepend=0) / SPANS, 1e-9)) if survival else logs


def risk(alive: np.ndarray) -> np.ndarray:
    """The mean chance of being dead at the three horizons."""
    return 1 - alive.mean(1)
