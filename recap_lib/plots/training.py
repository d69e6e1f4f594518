"""Learning curves, and the quality of out-of-fold predictions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recap_lib.names import MAJORITY
from recap_lib.params import Threshold
from recap_lib.plots.fonts import fallback_families
from recap_lib.plots.probabilities import shown_classes
from recap_lib.plots.style import (
    GREY,
    line_legend,
    model_colour,
    model_dash,
    notice,
    panels,
    shorten,
)
from recap_lib.stats import metrics
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.tasks import Task, metric_label
from recap_lib.tasks.subtype import Subtype, decisions


def learning_curves(curves: pd.DataFrame) -> Figure:
    """Prediction loss per network and fold, with each fold's checkpoint."""
    models = curves.groupby("model", sort=False)
    figure, all_axes = panels(len(models), 2.6, 2.8)
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        colour = model_colour(model)
        for _, fold in rows.groupby(metrics.fits_of(rows)):
            axes.plot(fold["step"], fold["train_loss"], color=GREY, linewidth=0.8, linestyle=":")
            axes.plot(fold["step"], fold["validation_loss"], color=colour, linewidth=1)
        chosen = rows[rows["chosen"]]
        axes.scatter(chosen["step"], chosen["validation_loss"], s=18, color="black", zorder=3)
        axes.set(title=model, xlabel="Step", ylabel="Prediction loss")
        axes.set_ylim(0, 1.05 * curves[["train_loss", "validation_loss"]].max(axis=None))
    keys = {
        "training": Line2D([], [], color=GREY, linestyle=":"),
        "validation": Line2D([], [], color="black", linewidth=1),
        "checkpoint": Line2D([], [], color="black", marker="o", markersize=4, linestyle=""),
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, fontsize=8)
    return figure


def intervals(axes: Axes, rows: pd.DataFrame, names: list[str]) -> None:
    """A dot with its interval for each row of `model, value, low, high`, from the top down."""
    places, colours = np.arange(len(rows)), [model_colour(model) for model in rows["model"]]
    axes.hlines(places, rows["low"], rows["high"], colours, linewidth=1.6)
    axes.scatter(rows["value"], places, s=22, c=colours, zorder=3)
    axes.set_yticks(places, names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def scores(metrics: pd.DataFrame) -> Figure:
    """Each metric with its 95% interval. The dashed line is the majority guess."""
    by_horizon = metrics["metric"].str.contains(r"_\d")  # these are in the table
    groups = metrics[~by_horizon].groupby("metric", sort=False)
    figure, all_axes = panels(len(groups), 3.1, 0.7 + 0.3 * metrics["model"].nunique())
    for axes, (metric, rows) in zip(all_axes, groups, strict=True):
        intervals(axes, rows, list(rows["model"]))
        for guess in rows["value"][rows["model"] == MAJORITY]:
            axes.axvline(guess, color=GREY, linestyle="--", linewidth=0.8)
        axes.set_xlabel(metric_label(metric))
        axes.tick_params(labelleft=axes is all_axes[0])
    return figure


def roc(
    predictions: pd.DataFrame,
    groups: pd.Series | None = None,
    seed: int = 0,
    task: Task | None = None,
) -> Figure:
    """A panel for each class that has an AUC, against the rest; one panel for two classes.

    A curve is the mean of its folds' curves. Its interval resamples patients, or their `groups`.
    """
    models = dict(list(predictions.groupby("model", sort=False)))
    names = shown_classes(predictions, task)
    aucs = {
        name: {model: _class_auc(rows, name, groups, seed) for model, rows in models.items()}
        for name in names
    }
    aucs = {
        name: by_model
        for name, by_model in aucs.items()
        if not np.isnan([*by_model.values()]).all()
    }
    if not aucs:
        return notice("No ROC curve: too few patients of a class can be compared.")
    figure, all_axes = panels(len(aucs), 3.7, 3.7 + 0.17 * len(models), per_row=3)
    for axes, (name, by_model) in zip(all_axes, aucs.items(), strict=True):
        for model, rows in models.items():
            overlap = metrics.splits_overlap(rows)
            curve = metrics.roc_curve(*_against_rest(rows, name), by_pairs=not overlap)
            label = f"{model}: {by_model[model]}"
            axes.plot(
                *curve,
                model_dash(model),
                color=model_colour(model),
                linewidth=1.3,
                label=label,
                clip_on=False,
            )
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=0.8)
        axes.set(title=f"{shorten(name)} against the rest", aspect="equal")
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        labels = rows.drop_duplicates("case_id")["label"]
        count = f"n = {len(labels)}, {(labels == name).sum()} {shorten(name, 16)}"
        line_legend(
            axes,
            axes.lines[: len(models)],
            title=f"AUC (95% interval); {count}",
            loc="upper center",
            bbox_to_anchor=(0.5, -0.16),
            fontsize=8,
            title_fontsize=8,
            alignment="left",
        )
    return figure


def _against_rest(rows: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    folds = metrics.fits_of(rows)
    return (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy(), folds


def _class_auc(
    rows: pd.DataFrame, name: str, groups: pd.Series | None, seed: int
) -> metrics.Estimate:
    positive, p, _ = _against_rest(rows, name)
    given = positive.astype(int), np.stack([1 - p, p], 1)
    scored = metrics.score_rows(Subtype(["rest", name]).scores, rows, *given, seed, groups)
    estimates = Bootstrap(scored, Sampling.of(rows, groups), "auc", 0.5).estimates
    return estimates.get("auc", metrics.Estimate(np.nan, np.nan, np.nan))


def _decided(rows: pd.DataFrame, task: Task | None) -> tuple[np.ndarray, str]:
    """Each row's class, and by what rule if that is a threshold."""
    if "call" in rows:
        return decisions(rows), "at the run's threshold"
    if isinstance(task, Subtype) and task.threshold != Threshold():
        call = task.cut(task.threshold, rows["label"])
        if call and (threshold := call.choose(rows)) is not None:
            decided = task.at_threshold(call, threshold).decide(task.read(rows)[1])
            return np.take(
                task.classes, decided
            ), f"{shorten(call.positive, 12)} from {threshold:.3g}"
    return decisions(rows), ""


def confusion(predictions: pd.DataFrame, task: Task | None = None) -> Figure:
    """Patients by true and predicted class, shaded by their share of the true class.

    A patient counts once, shared among the seeds or splits that tested them. The decisions are
    those at the `task`'s threshold, if it has one.
    """
    import seaborn

    names, models = (
        [*Subtype.of_table(predictions).classes],
        predictions.groupby("model", sort=False),
    )
    side = 1.7 + 0.4 * len(names)
    figure, all_axes = panels(
        len(models), side + 0.2, side + 0.25, per_row=4 if len(models) == 4 else 3
    )
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        guessed, rule = _decided(rows, task)
        weights = 1 / rows.groupby("case_id")["label"].transform("size").to_numpy()
        counts = pd.crosstab(rows["label"].to_numpy(), guessed, weights, aggfunc="sum")
        counts = counts.reindex(index=names, columns=names).fillna(0)
        shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
        ticks = [shorten(name, 12) for name in names]
        # seaborn measures the names before the figure is drawn.
        axes.tick_params(labelfontfamily=["sans-serif", *fallback_families("".join(ticks))])
        seaborn.heatmap(
            shares,
            annot=counts.round(1),
            fmt="g",
            cmap="Blues",
            vmin=0,
            vmax=1,
            cbar=False,
            square=True,
            xticklabels=ticks,
            yticklabels=ticks,
            ax=axes,
        )
        axes.set(title=model, xlabel=f"Predicted\n{rule}".strip(), ylabel="True")
    return figure
