"""Step 23: Table 1 and Fig. 7, from the probes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.arch.steps.bridge import bridge_cohort, bridge_scores
from recap_lib.arch.steps.probing import IMAGENET, LAST, Probes, probes
from recap_lib.arch.steps.trainer import NAMES, Trainer, possible_methods, trainer
from recap_lib.core.step import step
from recap_lib.params.captioning import CaptionParams
from recap_lib.report.section import Page, section
from recap_lib.stats import fold_scores, resampling

if TYPE_CHECKING:  # a key follows every other import, and this one reaches all the slide track
    from recap_lib.study.study import Study

PAPER_IMAGES = 15_164
COLUMNS = ["dataset", "method", "metric", "value", "low", "high", "depth", "hidden", "seed_sd"]


def choices(rows: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Table 1's columns for one dataset. The best is picked by validation accuracy."""
    ranked = rows.sort_values(["validation", "loss"], ascending=[False, True], kind="stable")
    imagenet = ranked[ranked["features"] == IMAGENET]
    linear = imagenet[imagenet["hidden"] == 0]
    yield "I-L", linear[linear["depth"] == LAST].iloc[0]
    yield "I-L-O", linear.iloc[0]
    yield "I-B", imagenet.iloc[0]
    for _, row in rows[(rows["features"] != IMAGENET) & (rows["hidden"] == 0)].iterrows():
        yield row["features"], row


@dataclass(frozen=True)
class TransferScores:
    probes: Probes
    seed: int
    seeds: int

    def files(self) -> dict[str, pd.DataFrame]:
        return {"probes.csv": self.grid, "transfer.csv": self.scores}

    @property
    def grid(self) -> pd.DataFrame:
        """Fig. 7's points."""
        table = self.probes.rows.assign(accuracy=self.probes.rows["correct"].map(np.mean))
        return table.drop(columns=["loss", "correct", *["seed"] * (self.seeds == 1)])

    @cached_property
    def _resampled(self) -> dict[str, list[resampling.Scores]]:
        """Test accuracies by dataset, seed and Table 1's column, paired within a dataset."""
        by_dataset = {}
        for name, rows in self.probes.rows.groupby("dataset", sort=False):
            chosen, by_seed = list(choices(rows)), dict[int, resampling.Scores]()
            correct = np.stack([probe["correct"] for _, probe in chosen], 1)
            means = resampling.resampled_means(correct, self.seed)
            for (method, probe), values in zip(chosen, means.T, strict=True):
                values = resampling.with_unseen_errors(values, len(correct))
                by_seed.setdefault(probe["seed"], {})[method] = values
            by_dataset[name] = [by_seed[self.seed] | scores for scores in by_seed.values()]
        return by_dataset

    def _estimate(self, by_seed: list[np.ndarray]) -> tuple[float, float, float, float]:
        """`value, low, high, seed_sd`"""
        mean = fold_scores.over_seeds([{"": values} for values in by_seed], self.seed)[""]
        return *resampling.estimate(mean), pd.Series([values[0] for values in by_seed]).std()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each method's test `accuracy`, and its paired `difference` from I-L."""
        rows = []
        for name, probed in self.probes.rows.groupby("dataset", sort=False):
            by_seed = self._resampled[name]
            for method, probe in dict(choices(probed)).items():
                for metric, values in (
                    ("accuracy", [scores[method] for scores in by_seed]),
                    ("difference", [scores[method] - scores["I-L"] for scores in by_seed]),
                ):
                    *estimate, spread = self._estimate(values)
                    spread = spread if method in NAMES.values() else np.nan
                    decoder = probe["depth"], probe["hidden"]
                    rows.append((name, method, metric, *estimate, *decoder, spread))
        return pd.DataFrame(rows, columns=COLUMNS).drop(columns=["seed_sd"] * (self.seeds == 1))

    def table(self, metric: str = "accuracy") -> pd.DataFrame:
        """Table 1, in per cent; or with `difference`, each column minus I-L."""
        scores = self.scores[self.scores["metric"] == metric].reindex(columns=COLUMNS)
        sign, rows = "+" if metric == "difference" else "", []
        for data in (dataset.data for dataset in self.probes.datasets):
            name = f"{data.name} ({len(data.classes)}{', multi-label' * data.multi_label})"
            row = {"Dataset (classes)": name, "Tested": str(len(data.having("test")))}
            for score in scores[scores["dataset"] == data.name].itertuples():
                estimate = score.value, score.low, score.high, score.seed_sd
                row[score.method] = _in_points(*estimate, sign)
            not_run = self.probes.not_run.items()
            rows.append(row | {m: f"not run: {why}" for (d, m), why in not_run if d == data.name})
        return pd.DataFrame(rows).drop(columns=["I-L"] if sign else [])

    def mean_gains(self) -> pd.DataFrame:
        """Each method minus I-L and its start, and the captions' own share: means over datasets."""
        datasets, rows = self._resampled.values(), []
        # Every dataset was resampled with one seed, so their rows are shuffled apart.
        random = np.random.default_rng(self.seed)
        orders = [[0, *1 + random.permutation(resampling.RESAMPLES)] for _ in datasets]
        for ours, other in [*product(NAMES.values(), ("I-L", "Start")), ("MTL+MIC", "MTL")]:
            if datasets and all({ours, other} <= by_seed[0].keys() for by_seed in datasets):
                gains = [
                    [(scores[ours] - scores[other])[order] for scores in by_seed]
                    for by_seed, order in zip(datasets, orders, strict=True)
                ]
                estimate = self._estimate(list(np.mean(gains, 0)))
                rows.append((f"{ours} minus {other}", _in_points(*estimate, sign="+")))
        return pd.DataFrame(rows, columns=["Comparison", "Points of accuracy"])

    def handed_back(self) -> str:
        """How many of Table 1's encoders are their start; "" if they had none."""
        counts: dict[str, dict[str, bool]] = {}
        for (_, method, _), job in self.probes.jobs.items():
            if job.spec.start:
                counts.setdefault(method, {})[job.key] = job.log["share"] == 0
        parts = [f"{sum(jobs.values())} of {len(jobs)} for {name}" for name, jobs in counts.items()]
        return f"Validation preferred the start in {', and '.join(parts)}." if parts else ""


def _in_points(value: float, low: float, high: float, seed_sd: float, sign: str) -> str:
    spread = f" ± {100 * seed_sd:.1f}" if pd.notna(seed_sd) else ""
    return f"{100 * value:{sign}.1f}{spread} ({100 * low:.1f} to {100 * high:.1f})"


@step(needs=[probes], settings=["seed", "pretrain.seeds"], writes=TransferScores.files)
def transfer_scores(probes: Probes, params: CaptionParams) -> TransferScores:
    """Choose among the probes, and resample their test images."""
    return TransferScores(probes, params.settings.seed, params.settings.pretrain.seeds)


def _scale_note(trainer: Trainer, imagenet: str, start: str | None) -> str:
    """How this study's pre-training compares with the paper's, for a caption."""
    network, pretrain = trainer.settings.network, trainer.settings.pretrain
    trained, validated = (
        sum(len(bag.pictures) for bag in trainer.datasets.bags(role))
        for role in ("train", "validation")
    )
    narrow = f" with {network.channels} channels in place of 64" if network.channels != 64 else ""
    others = ", ".join(f"{NAMES[method]} {steps:,}" for method, steps in pretrain.steps_for.items())
    size, steps = f"{network.image_px} px", f"at most {pretrain.steps:,} steps"
    note = f"ImageNet is {Path(imagenet).name}, at its own input size. "
    if start:
        note += f"The others start from {Path(start).name}, and were trained at {size} for {steps}"
    else:
        note += f"The others are ResNet-18s{narrow}, at {size}: Random is untrained, "
        note += f"and the rest were trained from scratch for {steps}"
    note += f" ({others})." if others else "."
    if images := trained + validated:
        note += f" MIC had {images:,} captioned images, {trained:,} of them to train on;"
        note += f" the paper had {PAPER_IMAGES:,}."
        if images < PAPER_IMAGES / 4 and not start:
            note += " So few are not expected to beat ImageNet."
    return note


def _has_something_to_score(study: Any) -> bool:
    cohort = study.cohort
    evaluates = cohort.pretrains_on("classes") or any(d.evaluate for d in cohort.classes.values())
    return evaluates or bool(possible_methods(study) and study.settings.bridge.params)


@section(
    "23_transfer",
    "Transfer",
    needs=[transfer_scores, bridge_cohort, bridge_scores, trainer],
    settings=["transfer.imagenet", "start.encoder", "cohort.synthetic"],
    applies=_has_something_to_score,
    display=False,
)
def transfer(
    scores: TransferScores,
    slides: "Study | None",
    bridge: pd.DataFrame,
    trainer: Trainer,
    params: CaptionParams,
    page: Page,
) -> None:
    """How well each encoder's features serve other tasks."""
    from recap_lib.arch import plots

    note = _scale_note(trainer, params.settings.transfer.imagenet, params.settings.start.encoder)
    if len(grid := scores.grid):
        caption = f"Test accuracy in per cent, by features and decoder. {note}"
        page.figure(plots.probe_grid(grid), "fig7", caption)
        seeds = f"± is the standard deviation over {scores.seeds} seeds. " * (scores.seeds > 1)
        seeds += scores.handed_back()
        caption = f"Test accuracy in per cent, with 95% intervals. {note} {seeds}".strip()
        page.table(scores.table(), "table1", caption)
        caption = "Each column minus I-L, in points of accuracy, with paired 95% intervals."
        page.table(scores.table("difference"), "table1_differences", caption)
        caption = "Means over the datasets, with paired 95% intervals."
        page.table(scores.mean_gains(), "table1_mean", f"{caption} {seeds}".strip())
    if slides:
        caption = f"Out-of-fold scores on the cohort '{slides.cohort.name}', with 95% intervals."
        if slides.is_synthetic:
            alike = ", and drawn from the same textures as the captioned images"
            caption += f" Its slides are synthetic{alike if params.cohort.synthetic else ''}."
        table = resampling.with_intervals(bridge, ["encoder", "model"], "metric")
        page.table(table, "bridge", f"{caption} {note}")
