import numpy as np
import pandas as pd

from recap_lib import plots


def test_a_forest_prints_each_row_on_one_log_axis_and_says_what_is_not_estimable():
    rows = [("abmil", "risk", 1.5, 1.2, 1.875, 0.0004), ("abmil", "$stage$", *[np.nan] * 4)]
    rows += [("linear", "risk", 0.8, 0.2, 3.2, 0.75)]
    table = pd.DataFrame(rows, columns=["model", "term", "value", "low", "high", "p"])
    figure = plots.forest(table)
    figure.draw_without_rendering()
    first, second = figure.axes
    printed = [text.get_text() for text in first.texts]
    assert printed == ["1.50 (1.20 to 1.88)", "p < 0.001", "not estimable", ""]
    assert [label.get_text() for label in first.get_yticklabels()] == ["risk", "$stage$"]
    assert (second.get_title("left"), second.get_xscale()) == ("Linear on mean features", "log")
    assert first.get_xlim()[0] < 0.2 and first.get_xlim()[1] > 3.2
    assert len(plots.forest(table.drop(columns="model")).axes) == 1
