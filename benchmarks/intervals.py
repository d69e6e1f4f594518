"""How often a 95% statement is wrong, with real training: python benchmarks/intervals.py [DRAWS]

Each draw generates a cohort, cross-validates `linear` and the network `mean` on it, and states
what a run would. With no effect the truth is known. With one, it is the mean over all the draws:
what that model reaches on cohorts of that size. It takes under an hour on two cores.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from recap_lib.cohort.folds import make_splits
from recap_lib.mil.bags import Bag
from recap_lib.mil.baselines import MeanPool
from recap_lib.mil.linear import MeanLinear
from recap_lib.mil.training import train
from recap_lib.params import Fit, Folds, Recap
from recap_lib.stats.resampling import estimate
from recap_lib.stats.survival import compare_risk_groups, in_risk_groups, risk_ratios
from recap_lib.steps.analysis.review.hazards import standardised_risk
from recap_lib.steps.training.scoring import resampled_scores
from recap_lib.tasks import Task
from recap_lib.tasks.subtype import Subtype
from recap_lib.tasks.survival import Survival

WIDTH = 32
EFFECTS = {"none": 0, "real": 1, "strong": 3}  # log odds or twice the log hazard, per SD
FIT = Fit(steps=40, batch_size=128, learning_rate=0.003, validate_every=10)
TASKS: dict[str, Task] = {"subtype": Subtype(["a", "b"]), "survival": Survival()}


class Design(NamedTuple):
    task: str
    effect: str
    patients: int
    hospitals: int  # that the folds hold out; 0 for folds by patient


SIZES = (100, 0), (500, 0), (100, 5), (500, 15)
DESIGNS = [Design(t, e, *size) for t, e, size in product(TASKS, ("none", "real"), SIZES)]
DESIGNS += [Design("subtype", "strong", 100, 0), Design("subtype", "strong", 500, 0)]
DESIGNS += [Design("survival", "none", 100, 3)]


def generate(design: Design, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and a feature vector for each patient. Hospitals differ in their size, their
    features and their outcomes."""
    count, sites = design.patients, max(design.hospitals, 1)
    shares = np.linspace(1, 3, sites)
    hospital = np.searchsorted(shares.cumsum() / shares.sum(), (np.arange(count) + 0.5) / count)
    features = random.normal(size=(count, WIDTH))
    odds = EFFECTS[design.effect] * features[:, :4].sum(1) / 2
    if design.hospitals:
        features += random.normal(0, 0.3, (sites, WIDTH))[hospital]
        odds += random.normal(0, 0.5, sites)[hospital]
    table = pd.DataFrame({"case_id": [f"p{i:03d}" for i in range(count)], "hospital": hospital})
    if design.task == "subtype":
        table["label"] = np.where(random.logistic(size=count) < odds, "b", "a")
    else:
        death = random.exponential(1200 * np.exp(-odds / 2))
        last_seen = random.uniform(200, 2500, count)
        table["time_days"] = np.minimum(death, last_seen)
        table["label"] = np.where(death < last_seen, "died", "censored")
    return table, features.astype("f4")


def cross_validate(design: Design, draw: int) -> pd.DataFrame:
    """Laid out as predictions.csv, with each patient's hospital. Where there is nothing to learn,
    `other` is `linear` on other features, and so exactly as good."""
    random = np.random.default_rng([DESIGNS.index(design), draw])
    table, features = generate(design, random)
    parts = [out_of_fold(design, draw, table, features, model) for model in ("linear", "mean")]
    if design[:2] == ("subtype", "none"):
        parts.append(out_of_fold(design, draw, table, generate(design, random)[1], "other"))
    return pd.concat(parts, ignore_index=True)


def out_of_fold(
    design: Design, draw: int, table: pd.DataFrame, features: np.ndarray, model: str
) -> pd.DataFrame:
    task, people = TASKS[design.task], table.set_index("case_id")
    bags = {
        case: replace(Bag.of(vector[None], target), case_id=case)
        for case, vector, target in zip(people.index, features, task.targets(people), strict=True)
    }
    by = "hospital" if design.hospitals else "case_id"
    parts = []
    for split in make_splits(table, Folds(k=min(design.hospitals or 5, 5), group_by=by), draw):
        training, validation, test = (
            [bags[case] for case in role] for role in (split.train, split.validation, split.test)
        )
        if model == "mean":
            fitted = train(
                MeanPool, task, training, validation, FIT, Recap(), 9 * draw + split.fold
            )
        else:
            fitted = MeanLinear.fit(task, training, validation)
        columns = task.table(people.loc[[*split.test]], fitted.predict(test))
        first = {"model": model, "fold": split.fold, "case_id": split.test}
        parts.append(pd.DataFrame(first | columns))
    return pd.concat(parts, ignore_index=True).join(people["hospital"], "case_id")


def statements(design: Design, rows: pd.DataFrame, *, corrected: bool = True) -> dict[str, tuple]:
    """By name: a value and its interval. The log-rank test is given as the interval of its truth,
    which is empty if it rejects. Unless `corrected`, they are the plain bootstrap's and Wald's."""
    task, models = TASKS[design.task], dict(list(rows.groupby("model")))
    groups = models["linear"].set_index("case_id")["hospital"] if design.hospitals else None
    scored = {model: resampled_scores(task, of, 0, groups) for model, of in models.items()}
    scored["difference"] = scored["linear"] - scored["mean"]
    if "other" in scored:
        scored["difference, two linear"] = scored["linear"] - scored.pop("other")
    stated = {
        name: scores.estimates[task.metric] if corrected else estimate(scores.scores[task.metric])
        for name, scores in scored.items()
        if task.metric in scores.scores
    }
    for model, of in models.items() if task.reads_follow_up and corrected else ():
        people = in_risk_groups(of)
        risk = standardised_risk(task, of)[people["case_id"]].to_frame()
        ratio = risk_ratios(people, risk, groups).loc[0, ["value", "low", "high"]]
        stated[f"ratio, {model}"] = tuple(np.log(ratio.to_numpy(float)))
        p = compare_risk_groups(people, groups)["p"]
        if design.effect == "none":
            stated[f"log-rank, {model}"] = 0, 0.05 - p, np.inf
    return stated


def misses(design: Design, draws: list[dict[str, tuple]]) -> dict[str, float]:
    """For each statement, the per cent of the draws in which its interval misses the truth."""
    shares = {}
    for name in draws[0]:
        value, low, high = np.array([draw[name] for draw in draws if name in draw]).T
        null = TASKS[design.task].chance if name in ("linear", "mean") else 0
        truth = null if design.effect == "none" else np.nanmean(value)
        shares[name] = 100 * np.mean((truth < low) | (high < truth))
    return shares | {"score": np.mean([draw["linear"][0] for draw in draws])}


def one_draw(design: Design, draw: int) -> tuple[dict[str, tuple], dict[str, tuple]]:
    with threadpool_limits(1):
        rows = cross_validate(design, draw)
        return statements(design, rows), statements(design, rows, corrected=False)


def summary(design: Design, draws: list[tuple[dict[str, tuple], dict[str, tuple]]]) -> str:
    ours, plain = (misses(design, [*kind]) for kind in zip(*draws, strict=True))
    widths = [
        [draw["linear"][2] - draw["linear"][1] for draw in kind]
        for kind in zip(*draws, strict=True)
    ]
    cells = [f"score {ours.pop('score'):.2f}", f"{np.median(np.divide(*widths)):.2f} times as wide"]
    for name, share in ours.items():
        cells.append(
            f"{name} {share:.1f}" + (f" (plain {plain[name]:.1f})" if name in plain else "")
        )
    return f"{design}: {'; '.join(cells)}"


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 250
    with ProcessPoolExecutor() as pool:
        for design in DESIGNS:
            print(
                summary(design, [*pool.map(one_draw, [design] * count, range(count))]), flush=True
            )
