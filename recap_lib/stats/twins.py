"""Slides that are one slide: copied, converted or saved again.

Compressing an image again moves its features, but each patch stays far nearer to its own copy than
to any other patch of its slide, or of the slides that come next.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recap_lib.stats.familiarity import Sketch, are_vectors

MAX_COPIES = 4
MAX_MEAN_RATIO, MAX_PATCH_RATIO = 0.8, 0.67  # of a twin's distance to that of what comes next
MAX_FALSE_MATCH_RATE = 1e-7  # at most, that another slide's patches come as near
MAX_VECTOR_RATIO = 0.15  # for one vector a slide. Other patients' came as near as 0.29


def near_twins(
    slides: Sequence[Sketch], read: Callable[[int], np.ndarray], first: int = 0
) -> Iterator[tuple[int, int]]:
    """The places of each slide from `first` on, and of its twin. `read` gives all its features."""
    from scipy.spatial.distance import cdist
    from sklearn.neighbors import NearestNeighbors

    if len(slides) < 3:
        return
    means = np.stack([slide.mean for slide in slides])
    count = min(MAX_COPIES + 1, len(slides) - 1)
    distances, places = NearestNeighbors(n_neighbors=count).fit(means).kneighbors()
    gram = np.cov(means.T).reshape(means.shape[1], -1)
    dimensions = np.trace(gram) ** 2 / ((gram**2).sum() or 1)  # in which the slides really differ
    most = MAX_VECTOR_RATIO if are_vectors(slides) else MAX_PATCH_RATIO
    for place in range(first, len(slides)):
        ratios = (distances[place, :-1] + 1e-12) / (distances[place, 1:] + 1e-12)
        if ratios[last := int(ratios.argmin())] >= MAX_MEAN_RATIO:
            continue
        sample = slides[place].patches
        nearest = (cdist(sample, read(other)).min(1) for other in places[place, : last + 2])
        *twins, next_slide = map(np.median, nearest)
        own = cdist(sample, read(place))
        own_slide = np.median(np.where(own > 0, own, np.inf).min(1))
        by_chance = MAX_FALSE_MATCH_RATE ** (2 / max(dimensions * (len(sample) + 1), 1e-9))
        limit = min(most, by_chance) * min(own_slide, next_slide)
        for other, distance in zip(places[place], twins, strict=False):
            if distance < limit:
                yield place, int(other)
