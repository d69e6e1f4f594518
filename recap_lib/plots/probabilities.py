"""Each class's ROC, precision-recall and calibration curves, from predictions.csv."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.core.titles import capitalised, class_title, model_title
from recap_lib.params import Threshold
from recap_lib.plots.style import (
    GUIDE,
    MAX_COLOURED_CLASSES,
    Predicted,
    by_cohort,
    by_model,
    class_colours,
    legend,
    line_legend,
    model_colour,
    model_line,
    notice,
    panels,
    shorten,
    style_legend,
    table_panels,
)
from recap_lib.stats import fold_scores, metrics, resampling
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
    cohorts: Mapping[str, pd.DataFrame],
    names: list[str],
    xlabel: str,
    ylabel: str,
    below: float = 0,
) -> tuple[Figure, dict[tuple[str, str], Axes]]:
    """A panel from 0 to 1 for each cohort and class, with `below` inches under it. Many classes get
    small panels, which share their axes' labels."""
    many, keys = len(names) > MAX_COLOURED_CLASSES, [*product(cohorts, names)]
    side, letters = (1.9, 14) if many else (3.4, 28)
    figure, all_axes = panels(len(keys), side, side + below)
    for axes, (cohort, name) in zip(all_axes, keys, strict=True):
        labels = cohorts[cohort].drop_duplicates("case_id")["label"]
        title = f"{shorten(class_title(name), letters)} ({(labels == name).sum()} of {len(labels)})"
        axes.set_title(
            cohort.replace(" ", "\n" if many else " ") + title, size=8 if many else 10, y=1
        )
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        if many:
            axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
            axes.tick_params(labelsize=7)
        else:
            axes.set(xlabel=xlabel, ylabel=ylabel)
    if many:
        figure.supxlabel(xlabel, fontsize=10)
        figure.supylabel(ylabel, fontsize=10)
    return figure, dict(zip(keys, all_axes, strict=True))


def _curve_legends(
    figure: Figure, all_axes: Iterable[Axes], models: Sequence[str], title: str
) -> None:
    """Each curve's label is its score. Small panels name the models once, beside them."""
    for axes in all_axes:
        if small := not axes.get_xlabel():
            line_legend(axes, [*axes.lines], **INNER_LEGEND)
        else:
            named = [
                f"{model_title(line.get_gid() or '')}: {line.get_label()}" for line in axes.lines
            ]
            axes.legend([*axes.lines], named, **LOWER_LEGEND, title=title)
    if small:
        _model_legend(figure, models, f"{title} of")


def _model_legend(figure: Figure, models: Iterable[str], title: str = "") -> None:
    figure.set_figwidth(figure.get_figwidth() + 1.3)
    keys = {model: model_line(model) for model in models}
    style_legend(figure, keys, loc="outside right upper", title=title)


def _class_aucs(
    rows: pd.DataFrame, names: list[str], groups: pd.Series | None, seed: int
) -> dict[str, resampling.Estimate]:
    """Of one model's rows, for those of the classes that have an AUC against the rest."""

    def scorer(
        positive: np.ndarray, p: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> resampling.Scores:
        return dict(zip(names, metrics.binary_aucs(positive.T, p.T, counts, folds), strict=True))

    positive = rows[["label"]].to_numpy() == np.array(names, object)
    p = rows[[f"p_{name}" for name in names]].to_numpy()
    sampling = Sampling.of(rows, groups)
    return {
        name: Bootstrap({"auc": aucs}, sampling, "auc", 0.5).estimates["auc"]
        for name, aucs in fold_scores.score_rows(scorer, rows, positive, p, seed, groups).items()
    }


def roc(
    predictions: pd.DataFrame,
    groups: pd.Series | None = None,
    seed: int = 0,
    task: Task | None = None,
    validation: Predicted | None = None,
    thresholds: Mapping[str, float] | None = None,
) -> Figure:
    """A panel for each class that has an AUC, against the rest; one panel for two classes.

    A curve is the mean of its folds' curves. Its interval resamples patients, or their `groups`.
    A dot marks each model's `thresholds`, for the `task`'s positive class.
    """
    names, cohorts = shown_classes(predictions, task), by_cohort((predictions, groups), validation)
    curves = {
        (cohort, model): (rows, _class_aucs(rows, names, units, seed))
        for cohort, (table, units) in cohorts.items()
        for model, rows in (by_model(table) if names else {}).items()
    }
    if not (names := [n for n in names if any(n in aucs for _, aucs in curves.values())]):
        return notice("No ROC curve: too few patients of a class can be compared.")
    models, labels = [*by_model(predictions)], ("1 \N{MINUS SIGN} specificity", "Sensitivity")
    below = 0 if len(names) > MAX_COLOURED_CLASSES else 0.2 + 0.17 * len(models)
    figure, panel = _class_panels({c: t for c, (t, _) in cohorts.items()}, names, *labels, below)
    for ((cohort, model), (rows, aucs)), name in product(curves.items(), names):
        if name not in aucs:
            continue
        axes = panel[cohort, name]
        ill = (rows["label"] == name).to_numpy()
        p = rows[f"p_{name}"].to_numpy()
        curve = metrics.roc_curve(
            ill, p, fold_scores.fits_of(rows), not fold_scores.splits_overlap(rows)
        )
        axes.plot(*curve, label=str(aucs[name]), gid=model, clip_on=False, **model_line(model))
        if task and name == task.threshold.positive and model in (thresholds := thresholds or {}):
            x, y = [(p[side] >= thresholds[model]).mean() for side in (~ill, ill)]
            axes.scatter(x, y, s=24, c=model_colour(model), ec="white", zorder=3, clip_on=False)
    _curve_legends(figure, panel.values(), models, "AUC (95% interval)")
    for axes in panel.values():
        axes.plot([0, 1], [0, 1], **GUIDE)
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
    models, labels = by_model(predictions), ("Recall (sensitivity)", "Precision")
    below = 0 if len(names) > MAX_COLOURED_CLASSES else 0.2 + 0.17 * len(models)
    figure, panel = _class_panels({"": predictions}, names, *labels, below)
    for (model, rows), name in product(models.items(), names):
        ill, p = (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy()
        folds = fold_scores.fits_of(rows)
        each = 1 / rows.groupby("case_id")["label"].transform("size")
        (score,) = metrics.average_precision(ill, p, each.to_numpy()[None], folds)
        curve = RECALLS, _precisions(ill, p, folds)
        panel["", name].plot(*curve, label=f"{score:.3f}", gid=model, **model_line(model))
    _curve_legends(figure, panel.values(), [*models], "AP")
    shares = predictions.drop_duplicates("case_id")["label"].value_counts(normalize=True)
    for name in names:
        panel["", name].axhline(shares[name], **GUIDE)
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
                observed = resampling.grouped_wilson(inside & positive, inside, groups)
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
        figure, panel = _class_panels({"": predictions}, names, xlabel, ylabel)
        all_axes = [*panel.values()]
        _model_legend(figure, models)
    else:
        figure, all_axes = panels(len(models), 2.8, 2.8, beside=1)
        legend(figure, colours := class_colours(names))
        reach = 0, min(1, 1.05 * table[["predicted", "high"]].max(axis=None))
        for axes, model in zip(all_axes, models, strict=True):
            axes.set(title=model_title(model), xlim=reach, ylim=reach, xlabel=xlabel, ylabel=ylabel)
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


def net_benefit(table: pd.DataFrame) -> Figure:
    """Decision curves, from net_benefit.csv: a panel for each cohort and outcome."""
    titles = table["outcome"].map(capitalised)
    titles = table["cohort"] + ": " + table["outcome"] if "cohort" in table else titles
    figure, drawn = table_panels(dict(list(table.groupby(titles, sort=False))), 3, 2.7, beside=1.4)
    styles = {model: model_line(model) for model in table["model"].unique()}
    for axes, _, rows in drawn:
        for model, curve in by_model(rows).items():
            axes.plot(curve["threshold"], curve["net_benefit"], **styles[model])
        axes.plot(curve["threshold"], curve["all"], **GUIDE)
        axes.axhline(0, color="black", linewidth=0.6)
        top = max(rows["net_benefit"].max(), 0.01)
        useful = np.max(rows["threshold"][rows["net_benefit"] > 0.05 * top].to_numpy(), initial=0.1)
        axes.set(xlim=(0, min(1, useful + 0.1)), ylim=(-0.2 * top, 1.1 * top))
        axes.set(xlabel="Threshold probability", ylabel="Net benefit")
    others = {"Treat all": GUIDE, "Treat none": {"color": "black", "linewidth": 0.6}}
    style_legend(figure, styles | others, loc="outside right upper")
    return figure
