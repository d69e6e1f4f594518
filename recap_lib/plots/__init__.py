"""Tables or arrays in, a Figure out. Importing this sets the project's matplotlib style."""

# ruff: noqa: F401
import inspect
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from recap_lib.plots.agreement import (
    bland_altman,
    confusion,
    level_confusion,
    level_spread,
    predicted_against_true,
)
from recap_lib.plots.attention import extremes, heatmap, shaded_words, steering, word_map
from recap_lib.plots.cohort import (
    classes,
    coverage,
    field_coverage,
    folds,
    histogram,
    label_coverage,
)
from recap_lib.plots.features import (
    archive_map,
    feature_map,
    feature_matrix,
    matrix,
    per_patch,
    projection,
    slide_scatter,
    token_similarity,
)
from recap_lib.plots.flow import flow
from recap_lib.plots.forests import (
    ablations,
    audit,
    forest,
    gain,
    heatmap_scores,
    scores,
    subgroups,
)
from recap_lib.plots.probabilities import calibration, net_benefit, precision_recall, roc
from recap_lib.plots.screening import screen
from recap_lib.plots.survival import horizon_calibration, kaplan_meier, risk_groups
from recap_lib.plots.tissue import contact_sheet, patch_grid, patches, segmentation
from recap_lib.plots.training import efficiency, learning_curves
from recap_lib.tasks import Task


def of_task(task: Task, predictions: pd.DataFrame, **offered: Any) -> dict[str, Figure]:
    """The figures that `task.plots` asks for, each given what it takes of the `offered`.

    One with intervals resamples `groups`; `people` has the patient of each case, where some have
    several. One that takes no `validation` is drawn again for those patients.
    """
    figures, offered = {}, offered | {"task": task}
    for name, (plot, _) in task.plots.items():
        draw: Any = globals()[plot] if isinstance(plot, str) else plot
        asked = {key: offered[key] for key in inspect.signature(draw).parameters if key in offered}
        figures[name] = draw(predictions, **asked)
        if (held := offered.get("validation")) and "validation" not in asked:
            theirs = dict.fromkeys(asked.keys() & {"groups", "people"}, held[1])
            figures[f"{name}_validation"] = draw(held[0], **asked | theirs)
    return figures
