"""One shape for all three kinds of dataset."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from recap_lib.captioning.data.pictures import Picture

Kind = Literal["captions", "classes", "masks"]


@dataclass(frozen=True)
class Example:
    """A bag with its caption, an image with its labels, or an image with its mask."""

    name: str
    pictures: tuple[Picture, ...]
    captions: tuple[str, ...] = ()  # COCO has five; the first is trained on
    labels: tuple[str, ...] = ()
    mask: Picture | None = None
    group: str = ""  # a patient, say: examples that share one share a role
    role: str = ""  # train, validation or test


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    examples: tuple[Example, ...]

    @property
    def classes(self) -> list[str]:
        return sorted({label for own in self.examples for label in own.labels})

    @property
    def multi_label(self) -> bool:
        return any(len(own.labels) > 1 for own in self.examples)

    def having(self, role: str) -> list[Example]:
        return [own for own in self.examples if own.role == role]

    def pictures(self) -> list[Picture]:
        """Masks included."""
        return [own for each in self.examples for own in (*each.pictures, each.mask) if own]

    def holding(self, examples: Iterable[Example]) -> "Dataset":
        return replace(self, examples=tuple(examples))

    def usable(self, bad: Container[Picture] = ()) -> "Dataset":
        """Without the `bad` pictures, and without examples that lack an image or a target."""
        unlabelled_counts = self.multi_label  # there, no label means none of them
        kept = (
            replace(own, pictures=tuple(each for each in own.pictures if each not in bad))
            for own in self.examples
            if own.captions or own.labels or unlabelled_counts or (own.mask and own.mask not in bad)
        )
        return self.holding(own for own in kept if own.pictures)
