"""More classes than the palette has colours."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from recap_lib import plots
from recap_lib.plots.style import class_colours, marker
from recap_lib.tasks.subtype import Subtype

TASK = Subtype("abcdefghi")


@pytest.fixture(scope="module")
def rows():
    labels = np.arange(180) % 9
    p = TASK.predict(np.random.default_rng(0).normal(size=(180, 9)) + 2 * np.eye(9)[labels])
    columns = TASK.table(pd.DataFrame({"label": np.take(TASK.classes, labels)}), p)
    return pd.DataFrame({"model": "linear", "case_id": range(180), "fold": 0} | columns)


def cells(axes):
    return {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}


def test_each_class_has_a_panel_of_its_own(rows):
    figures = plots.of_task(TASK, rows)
    for name in ("roc", "precision_recall", "calibration"):
        titles = [axes.get_title() for axes in figures[name].axes]
        assert titles == [f"{label} (20 of 180)" for label in TASK.classes]
    for label, axes in zip(TASK.classes, figures["roc"].axes, strict=True):
        auc = roc_auc_score(rows["label"] == label, rows[f"p_{label}"])
        shown = axes.get_legend().get_texts()[0].get_text().split()[0]
        assert float(shown) == pytest.approx(auc, abs=0.001)
    target, p = TASK.read(rows)
    counts = np.ndenumerate(confusion_matrix(target, p.argmax(1)))
    assert cells(figures["confusion"].axes[0]) == {place: n for place, n in counts if n}


def test_the_folds_are_a_table_of_counts(rows):
    roles = np.repeat(["train", "validation", "test"], [126, 18, 36])
    table = pd.concat(rows.assign(fold=fold, role=roles) for fold in range(2))
    for axes, count in zip(plots.folds(table).axes, (14, 2, 4), strict=True):
        assert cells(axes) == dict.fromkeys(np.ndindex(9, 2), count)


def test_no_two_classes_share_both_colour_and_marker():
    colours = class_colours(f"{number:02d}" for number in range(49)).values()
    assert len({(colour, marker(place)) for place, colour in enumerate(colours)}) == 49
