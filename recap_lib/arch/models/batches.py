"""Which examples make each step, and their pixels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.data.pictures import Box, Picture
from recap_lib.arch.models.augment import augment, find_letters, resize
from recap_lib.core.errors import RecapError
from recap_lib.params.captioning import Augment

CACHE_BYTES = 2**30  # of decoded pictures. All are used equally often, so none is evicted
MicroBatch = list[list[Sample]]  # what passes through the encoder at once: examples for each task


def pack(examples: Iterable[Sample], most_images: int) -> Iterator[list[Sample]]:
    """Whole bags, in order, in batches of at most `most_images`."""
    batch: list[Sample] = []
    images = 0
    for example in examples:
        if len(example.pictures) > most_images:
            raise RecapError(
                f"The bag '{example.name}' has {len(example.pictures)} images, and a batch holds "
                f"{most_images}. Divide the bag, or raise batch_images."
            )
        if images + len(example.pictures) > most_images:
            yield batch
            batch, images = [], 0
        batch.append(example)
        images += len(example.pictures)
    if batch:
        yield batch


def thinned(examples: Sequence[Sample], most: int) -> list[Sample]:
    """A shuffled sample, the same at every call."""
    return [examples[i] for i in np.random.default_rng(0).permutation(len(examples))[:most]]


def epochs(examples: Sequence[Sample], most_images: int, *seed: int) -> Iterator[list[Sample]]:
    """Batches without end, packed anew from each epoch's shuffle.

    An epoch's last batch is dropped if it is under half full: its batch statistics are noisy.
    """
    for epoch in count():
        order = np.random.default_rng([*seed, epoch]).permutation(len(examples))
        *full, last = pack((examples[i] for i in order), most_images)
        yield from full
        if not full or 2 * sum(len(example.pictures) for example in last) >= most_images:
            yield last


def mix(batches: Sequence[Sequence[Sample]]) -> list[MicroBatch]:
    """Divide one batch of each task into as many parts as tasks, each with some of every task.

    Gradients are accumulated over the parts. A part from one dataset alone would be normalised
    by that dataset's statistics, which the frozen encoder could not reproduce.
    """
    parts: list[MicroBatch] = [[[] for _ in batches] for _ in batches]
    images = [0] * len(parts)
    for task, batch in enumerate(batches):
        for example in batch:
            emptiest = images.index(min(images))
            parts[emptiest][task].append(example)
            images[emptiest] += len(example.pictures)
    return [part for part, size in zip(parts, images, strict=True) if size]


class Loader:
    """Examples to pixels: augmented when given a random generator, else only resized."""

    def __init__(self, side_px: int, augmentation: Augment | None = None) -> None:
        self._side_px, self._augmentation = side_px, augmentation
        self._decoded: dict[Picture, np.ndarray] = {}
        self._room = CACHE_BYTES
        self._letters: dict[Picture, Box | None] = {}

    def __call__(
        self, examples: Sequence[Sample], random: np.random.Generator | None = None
    ) -> np.ndarray:
        """uint8 [images, S, S, 3]."""
        pairs = [(example, picture) for example in examples for picture in example.pictures]
        return np.stack([self._view(example, picture, random) for example, picture in pairs])

    def _view(
        self, example: Sample, picture: Picture, random: np.random.Generator | None
    ) -> np.ndarray:
        if (rgb := self._decoded.get(picture)) is None:
            rgb = picture.rgb(2 * self._side_px if self._augmentation else self._side_px)
            if rgb.nbytes <= self._room:
                self._decoded[picture], self._room = rgb, self._room - rgb.nbytes
        if random is None or self._augmentation is None:
            return resize(rgb, self._side_px)
        is_figure = bool(example.captions) and not example.slide
        if is_figure and picture not in self._letters:
            self._letters[picture] = find_letters(rgb)
        keep = self._letters.get(picture)
        if is_figure and keep is None and len(example.pictures) > 1:  # a letter is likely
            keep = 0, 0, rgb.shape[1], rgb.shape[0]
        return augment(rgb, self._side_px, self._augmentation, keep, random)
