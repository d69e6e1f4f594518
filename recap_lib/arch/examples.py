"""Single bags, for a notebook to show."""

import numpy as np

from recap_lib.arch.data import checked, for_pretraining
from recap_lib.captioning.batches import Loader
from recap_lib.captioning.data.dataset import Example
from recap_lib.study.workspace import CaptionStudy

SHOWN_PX = 256
Shown = tuple[str, list[np.ndarray]]  # a line of text, and its images


def varied(bags: list[Example], count: int, most_images: int = 3) -> list[Example]:
    """The first few, taking each small size of bag in turn."""
    seen: dict[int, int] = {}
    ranked = []
    for place, bag in enumerate(bags):
        size = len(bag.pictures)
        seen[size] = seen.get(size, 0) + 1
        ranked.append((size > most_images, seen[size], size, place))
    return [bags[own[-1]] for own in sorted(ranked)[:count]]


def _training_bags(study: CaptionStudy) -> list[Example]:
    return [bag for own in for_pretraining(study, "captions") for bag in own.data.having("train")]


def example_bags(study: CaptionStudy, count: int = 3) -> list[Shown]:
    bags = varied(_training_bags(study), count)
    return [(bag.captions[0], [own.rgb(SHOWN_PX) for own in bag.pictures]) for bag in bags]


def augmented_views(study: CaptionStudy, count: int = 6) -> list[Shown]:
    """One training image whole, then as the encoder meets it; from a bag of two, if any."""
    patches = (own for each in checked(study).values() for own in each.data.examples[:1])
    pool = varied(_training_bags(study), 2)[::-1] or [*patches]
    loader = Loader(study.settings.network.image_px, study.settings.augment)
    random = np.random.default_rng(study.settings.seed)
    views = [loader(pool[:1])[0], *(loader(pool[:1], random)[0] for _ in range(count))]
    return [("The whole image, and then random views of it", views)]
