"""Each class's ROC, precision-recall and calibration curves, from predictions.csv."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.params import Threshold
from recap_lib.plots.style import (
    GUIDE,
    MAX_COLOURED_CLASSES,
    by_model,
    class_colours,
    legend,
    line_legend,
    model_line,
    notice,
    panels,
    shorten,
    style_legend,
)
from recap_lib.stats import metrics
from recap_lib.stats.cuts import Call
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.tasks import Task
from recap_lib.tasks.subtype import Subtype

EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # narrow at the ends, where most patients lie
MIN_BIN_PATIENTS = 5
RECALLS = np.linspace(0, 1, 201)
INNER_LEGEND: dict[str, Any] = {"loc": "lower right", "borderaxespad": 0, "fontsize": 6.5}
INNER_LEGEND |= {"handlelength": 1.4, "handletextpad": 0.4, "labelspacing": 0.1}
LOWER_LEGEND: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.16)}
LOWER_LEGEND |= {"fontsize": 8, "title_fontsize": 8, "alignment": "left"}


def shown_classes(predictions: pd.DataFrame, task: Task | None = None) -> list[str]:
    """Those with patients. Of two, the one that the `task`'s threshold finds says it all."""
    classes, labels = Subtype.of_table(predictions).classes, predictions["label"]
    if len(classes) == 2 and labels.nunique() == 2:
        call = Call.among(classes, task.threshold if task else Threshold(), labels)
        classes = (call.positive,) if call else classes
    present = {*labels.unique()}
    return [name for name in classes if name in present]


def _class_panels(
    predictions: pd.DataFrame, names: list[str], xlabel: str, ylabel: str, below: float = 0
) -> tuple[Figure, list[Axes]]:
    """A panel from 0 to 1 for each class, with `below` inches under it. Many classes get small
    panels, which share their axes' labels."""
    many = len(names) > MAX_COLOURED_CLASSES
    side, per_row, letters = (1.9, 6, 14) if many else (3.5, 3, 28)
    figure, all_axes = panels(len(names), side, side + below, per_row)
    counts = predictions.drop_duplicates("case_id")["label"].value_counts()
    for axes, name in zip(all_axes, names, strict=True):
        title = f"{shorten(name, letters)} ({counts[name]} of {counts.sum()})"
        axes.set_title(title, fontsize=8 if many else 10, y=1)
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        if many:
            axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
            axes.tick_params(labelsize=7)
        else:
            axes.set(xlabel=xlabel, ylabel=ylabel)
    if many:
        figure.supxlabel(xlabel, fontsize=10)
        figure.supylabel(ylabel, fontsize=10)
    return figure, all_axes


def _model_legend(figure: Figure, models: Iterable[str], title: str = "") -> None:
    figure.set_figwidth(figure.get_figwidth() + 1.3)
    keys = {model: model_line(model) for model in models}
    style_legend(figure, keys, loc="outside right upper", title=title)


def _class_aucs(
    rows: pd.DataFrame, names: list[str], groups: pd.Series | None, seed: int
) -> dict[str, metrics.Estimate]:
    """Of one model's rows, for those of the classes that have an AUC against the rest."""

    def scorer(
        positive: np.ndarray, p: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> metrics.Scores:
        return dict(zip(names, metrics.binary_aucs(positive.T, p.T, counts, folds), strict=True))

    positive = rows[["label"]].to_numpy() == np.array(names, object)
    p = rows[[f"p_{name}" for name in names]].to_numpy()
    sampling = Sampling.of(rows, groups)
    return {
        name: Bootstrap({"auc": aucs}, sampling, "auc", 0.5).estimates["auc"]
        for name, aucs in metrics.score_rows(scorer, rows, positive, p, seed, groups).items()
    }


def roc(
    predictions: pd.DataFrame,
    groups: pd.Series | None = None,
    seed: int = 0,
    task: Task | None = None,
) -> Figure:
    """A panel for each class that has an AUC, against the rest; one panel for two classes.

    A curve is the mean of its folds' curves. Its interval resamples patients, or their `groups`.
    """
    names = shown_classes(predictions, task)
    models = by_model(predictions) if names else {}
    aucs = {model: _class_aucs(rows, names, groups, seed) for model, rows in models.items()}
    if not (names := [name for name in names if any(name in of for of in aucs.values())]):
        return notice("No ROC curve: too few patients of a class can be compared.")
    many = len(names) > MAX_COLOURED_CLASSES
    below = 0 if many else 0.2 + 0.17 * len(models)
    labels = "False positive rate", "True positive rate"
    figure, all_axes = _class_panels(predictions, names, *labels, below)
    for model, rows in models.items():
        folds, by_pairs = metrics.fits_of(rows), not metrics.splits_overlap(rows)
        for axes, name in zip(all_axes, names, strict=True):
            given = (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy(), folds
            auc = aucs[model].get(name, "no AUC")
            label = str(auc) if many else f"{model}: {auc}"
            curve = metrics.roc_curve(*given, by_pairs)
            axes.plot(*curve, label=label, clip_on=False, **model_line(model))
    title = f"AUC (95% interval); n = {predictions['case_id'].nunique()}"
    for axes in all_axes:
        options = INNER_LEGEND if many else LOWER_LEGEND | {"title": title}
        line_legend(axes, [*axes.lines], **options)
        axes.plot([0, 1], [0, 1], alpha=0.4 if many else 1, **GUIDE)
    if many:
        _model_legend(figure, models, "AUC (95% interval) of")
    return figure


def _precisions(positive: np.ndarray, p: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """At `RECALLS`: the folds' mean, each weighted by its patients of the class."""
    from sklearn.metrics import precision_recall_curve

    curves, weights = [], []
    for members in metrics.fold_members(folds, len(p)):
        if positive[members].any():
            precision, recall, _ = precision_recall_curve(positive[members], p[members])
            reached = np.searchsorted(recall[::-1], RECALLS.clip(1e-9))
            curves.append(precision[::-1][reached])
            weights.append(positive[members].sum())
    return np.average(curves, 0, weights)


def precision_recall(predictions: pd.DataFrame, task: Task | None = None) -> Figure:
    """A panel for each class against the rest."""
    if not (names := shown_classes(predictions, task)):
        return notice("No precision-recall curve: no patient has one of the classes.")
    models = by_model(predictions)
    figure, all_axes = _class_panels(predictions, names, "Recall (sensitivity)", "Precision")
    shares = predictions.drop_duplicates("case_id")["label"].value_counts(normalize=True)
    for axes, name in zip(all_axes, names, strict=True):
        for model, rows in models.items():
            given = (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy()
            axes.plot(RECALLS, _precisions(*given, metrics.fits_of(rows)), **model_line(model))
        axes.axhline(shares[name], **GUIDE)
    _model_legend(figure, models)
    return figure


def reliability(
    predictions: pd.DataFrame, task: Task | None = None, groups: pd.Series | None = None
) -> pd.DataFrame:
    """For each model, class and band of probability: the mean `predicted` and the `observed` share,
    from `low` to `high`. A patient counts once, with their mean over seeds."""
    table, names = [], shown_classes(predictions, task)
    for model, rows in predictions.groupby("model", sort=False):
        people = rows.groupby(["case_id", "label"])[[f"p_{name}" for name in names]].mean()
        for name, p in zip(names, people.to_numpy().T, strict=True):
            positive, bands = people.index.get_level_values("label") == name, np.digitize(p, EDGES)
            for band in np.unique(bands)[:, None] == bands:
                inside = pd.Series(band, people.index.get_level_values("case_id"))
                observed = metrics.grouped_wilson(inside & positive, inside, groups)
                table.append((model, name, band.sum(), p[band].mean(), *observed))
    columns = ["model", "class", "patients", "predicted", "observed", "low", "high"]
    return pd.DataFrame(table, columns=columns)


def calibration(
    predictions: pd.DataFrame, task: Task | None = None, people: pd.Series | None = None
) -> Figure:
    """A panel for each model with a line for each class; for many classes, the other way round."""
    table = reliability(predictions, task, people).query("patients >= @MIN_BIN_PATIENTS")
    if table.empty:
        return notice("No calibration curve: there are too few patients.")
    names, models = [*table["class"].unique()], [*table["model"].unique()]
    xlabel, ylabel = "Predicted probability", "Observed share"
    if many := len(names) > MAX_COLOURED_CLASSES:
        figure, all_axes = _class_panels(predictions, names, xlabel, ylabel)
        _model_legend(figure, models)
    else:
        figure, all_axes = panels(len(models), 2.8, 2.8, beside=1)
        legend(figure, colours := class_colours(names))
        for axes, model in zip(all_axes, models, strict=True):
            axes.set(title=model, xlim=(0, 1), ylim=(0, 1), xlabel=xlabel, ylabel=ylabel)
    for axes in all_axes:
        axes.axline((0, 0), slope=1, **GUIDE)
    for (model, name), points in table.groupby(["model", "class"]):
        axes = all_axes[names.index(name) if many else models.index(model)]
        calibration_line(axes, points, **model_line(model) if many else {"color": colours[name]})
    return figure


def calibration_line(axes: Axes, points: pd.DataFrame, **style: Any) -> None:
    """`observed` against `predicted`, with a bar from `low` to `high`."""
    x, style = points["predicted"], {"marker": "o", "ms": 3.5, "linewidth": 1, **style}
    axes.vlines(x, points["low"], points["high"], color=style["color"], linewidth=0.8, alpha=0.5)
    axes.plot(x, points["observed"], clip_on=False, **style)
