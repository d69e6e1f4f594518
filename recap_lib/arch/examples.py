"""Single bags, for a notebook to show."""

import numpy as np

from recap_lib.arch.data import checked, for_pretraining, require
from recap_lib.captioning.batches import Loader
from recap_lib.captioning.data.dataset import Example
from recap_lib.study.workspace import CaptionStudy

SHOWN_PX = 256
Shown = tuple[str, list[np.ndarray]]  # a line of text, and its images


def varied(bags: list[Example], count: int, most_images: int = 3) -> list[Example]:
    """`count` bags, cycling through the sizes up to `most_images`. Larger bags come last."""
    count_by_size: dict[int, int] = {}
    ranked = []
    for place, bag in enumerate(bags):
        size = len(bag.pictures)
        count_by_size[size] = count_by_size.get(size, 0) + 1
        ranked.append((size > most_images, count_by_size[size], size, place))
    return [bags[place] for *_, place in sorted(ranked)[:count]]


def training_bags(study: CaptionStudy) -> list[Example]:
    """The bags that MIC learns from. Empty if no captioned image is present."""
    datasets = for_pretraining(study, "captions")
    return [bag for dataset in datasets for bag in dataset.data.having("train")]


def example_bags(study: CaptionStudy, count: int = 3) -> list[Shown]:
    bags = varied(training_bags(study), count)
    return [(bag.captions[0], [picture.rgb(SHOWN_PX) for picture in bag.pictures]) for bag in bags]


def augmented_views(study: CaptionStudy, count: int = 6) -> list[Shown]:
    """One training image whole, then `count` augmented views; from a bag of two, if any."""
    patches = (patch for dataset in checked(study).values() for patch in dataset.data.examples[:1])
    pool = varied(training_bags(study), 2)[::-1] or [*patches]
    if not pool:  # no image is usable, and `require` says why
        for dataset in checked(study).values():
            require(dataset)
    loader = Loader(study.settings.network.image_px, study.settings.augment)
    random = np.random.default_rng(study.settings.seed)
    views = [loader(pool[:1])[0], *(loader(pool[:1], random)[0] for _ in range(count))]
    return [("The whole image, and then random views of it", views)]
