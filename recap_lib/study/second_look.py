"""The patches that a budget left out, and a second budget around those that scored highest."""

import numpy as np

from recap_lib.core.errors import SlideError
from recap_lib.core.store import is_stored
from recap_lib.slides.budget import around_highest, not_among
from recap_lib.study.embed import encodings, read_slide_coords
from recap_lib.study.features import features_path, open_features
from recap_lib.study.tissue import read_grid
from recap_lib.study.workspace import Study

NONE = np.empty((0, 2), np.int64)


def unseen_patches(study: Study, slide_id: str) -> np.ndarray:
    """The corners [N, 2] of the slide's patches that `patches.budget` left out."""
    if not (study.cohort.embeds and study.settings.patches.budget):
        return NONE
    grid = read_grid(study.store, encodings(study)[slide_id].grid)[0]
    return grid[not_among(grid, read_slide_coords(study, slide_id)[0])]


def second_look(study: Study, slide_id: str, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coords and features of up to `heatmaps.budget` further patches, from the `scores` of
    those that were embedded. They are stored, and count towards any later budget."""
    budget, unseen = study.settings.heatmaps.budget, unseen_patches(study, slide_id)
    if not (budget and len(unseen)):
        return NONE, NONE
    coords = around_highest(unseen, read_slide_coords(study, slide_id)[0], scores, budget)
    encoding = encodings(study)[slide_id]
    if not is_stored(features_path(study.store, key := encoding.key_of(coords.tolist()))):
        try:
            encoding.store(key, coords)
        except SlideError as error:
            print(f"Warning: {slide_id} gets no second look. {error}", flush=True)
            return NONE, NONE
    with open_features(study.store, key) as file:
        return file["coords"][()], file["features"][()]
