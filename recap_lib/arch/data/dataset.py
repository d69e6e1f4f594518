"""The classes that hold a dataset of any kind: captions, classes or masks."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from recap_lib.arch.data.pictures import Picture

Kind = Literal["captions", "classes", "masks"]


@dataclass(frozen=True)
class Sample:
    """A bag with its caption, an image with its labels, or an image with its mask."""

    name: str
    pictures: tuple[Picture, ...]
    captions: tuple[str, ...] = ()  # COCO has five; the first is trained on
    labels: tuple[str, ...] = ()
    mask: Picture | None = None
    group: str = ""  # a patient, say: examples that share one share a role
    role: str = ""  # train, validation or test
    slide: str = ""  # for tiles that were cut from a slide, a hash of its file
    origins: tuple[str, ...] = ()  # every name that its table gives of its patient and slide


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    examples: tuple[Sample, ...]

    @property
    def classes(self) -> list[str]:
        return sorted({label for example in self.examples for label in example.labels})

    @property
    def multi_label(self) -> bool:
        return any(len(example.labels) > 1 for example in self.examples)

    def having(self, role: str) -> list[Sample]:
        return [example for example in self.examples if example.role == role]

    def pictures(self) -> list[Picture]:
        """Every image and every mask."""
        return [p for example in self.examples for p in (*example.pictures, example.mask) if p]

    def holding(self, examples: Iterable[Sample]) -> "Dataset":
        return replace(self, examples=tuple(examples))

    def usable(self, bad: Container[Picture] = ()) -> "Dataset":
        """Without the `bad` pictures, and without examples that lack an image or a target."""
        multi_label = self.multi_label  # there, an empty label means that no class is present
        kept = []
        for example in self.examples:
            pictures = tuple(picture for picture in example.pictures if picture not in bad)
            has_mask = example.mask is not None and example.mask not in bad
            if pictures and (example.captions or example.labels or multi_label or has_mask):
                kept.append(replace(example, pictures=pictures))
        return self.holding(kept)


def varied(bags: list[Sample], count: int, most_images: int = 3) -> list[Sample]:
    """`count` bags, cycling through the sizes up to `most_images`. Larger bags come last."""
    count_by_size, ranked = Counter[int](), []
    for place, size in enumerate(len(bag.pictures) for bag in bags):
        count_by_size[size] += 1
        ranked.append((size > most_images, count_by_size[size], size, place))
    return [bags[place] for *_, place in sorted(ranked)[:count]]
