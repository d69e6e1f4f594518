"""Tables or arrays in, a Figure out. Importing this sets the project's matplotlib style."""

from recap_lib.plots import arch
from recap_lib.plots.attention import extremes, heatmap, shaded_words, word_map
from recap_lib.plots.auditing import audit, heatmap_scores, steering
from recap_lib.plots.cohort import classes, coverage, folds, histogram
from recap_lib.plots.comparing import ablations, efficiency, projection
from recap_lib.plots.features import feature_map, feature_matrix, slide_scatter, token_similarity
from recap_lib.plots.survival import kaplan_meier
from recap_lib.plots.tissue import contact_sheet, patch_grid, patches, segmentation
from recap_lib.plots.training import confusion, learning_curves, roc, scores

__all__ = [
    "ablations",
    "arch",
    "audit",
    "classes",
    "confusion",
    "contact_sheet",
    "coverage",
    "efficiency",
    "extremes",
    "feature_map",
    "feature_matrix",
    "folds",
    "heatmap",
    "heatmap_scores",
    "histogram",
    "kaplan_meier",
    "learning_curves",
    "patch_grid",
    "patches",
    "projection",
    "roc",
    "scores",
    "segmentation",
    "shaded_words",
    "slide_scatter",
    "steering",
    "token_similarity",
    "word_map",
]
