"""Datasets whose images have been checked and hashed, and what is wrong with them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.data.pictures import Picture
from recap_lib.arch.data.splitting import split, straddling
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.progress import track
from recap_lib.core.store import Store, make_key
from recap_lib.core.threads import ahead, cores
from recap_lib.params.captioning import DatasetSource, SplitShares

ROLES = ("train", "validation", "test")


@dataclass(frozen=True)
class CheckedDataset:
    listed: Dataset  # as its files list it
    data: Dataset  # what can be used of it
    missing: list[Picture]
    unreadable: list[Picture]
    content: dict[Picture, str]  # a hash of each picture's pixels
    pretrain: bool
    evaluate: bool
    key: str  # of its files; once it is split, also of the targets and roles of `data`
    notes: tuple[str, ...] = ()  # on slides that gave no tiles, and on bags that are held out

    @property
    def name(self) -> str:
        return self.data.name

    def required(self) -> "CheckedDataset":
        """Itself, unless it cannot be trained on and evaluated."""
        data, roles = self.data, ROLES[: 2 if self.data.kind == "captions" else 3]
        if lacking := [role for role in roles if not data.having(role)]:
            remedy = [*self.notes[:3], "Add examples, or correct its split and group columns."]
            if unusable := self.missing + self.unreadable:
                remedy = [
                    f"{len(unusable)} of its images are missing or unreadable, such as "
                    f"{unusable[0]}. Put them there, or name their folder in `images`."
                ]
            raise RecapError(
                f"The dataset '{data.name}' has {len(data.examples)} usable examples, and none for "
                f"{' or '.join(lacking)}. {' '.join(remedy)}"
            )
        if data.kind == "classes" and len(data.classes) < 2:
            raise RecapError(
                f"The dataset '{data.name}' has one class, '{data.classes[0]}'. Give the folder "
                "that holds a subfolder for each class."
            )
        return self

    def apart_from(self, other: "CheckedDataset") -> "CheckedDataset":
        """Without the images that the other set has too."""
        if all(kept := self._not_among({*other.content.values()})):
            return self
        return self._keeping(kept, make_key("apart", 1, self.key, other.key))

    def never_tested(self, datasets: Sequence["CheckedDataset"]) -> "CheckedDataset":
        """Without the images that any of these sets tests on."""
        tested = {d.content[patch.pictures[0]] for d in datasets for patch in d.data.having("test")}
        kept = self._not_among(tested)
        return self._keeping(kept, make_key("never tested", 1, self.key, kept))

    def _not_among(self, hashes: set[str]) -> list[bool]:
        return [self.content[patch.pictures[0]] not in hashes for patch in self.data.examples]

    def _keeping(self, kept: list[bool], key: str) -> "CheckedDataset":
        return replace(self, data=self.data.holding(compress(self.data.examples, kept)), key=key)

    def counts(self) -> dict[str, object]:
        """What it lists, what is wrong with it, and how the rest is split."""
        listed = self.listed.examples
        return {
            "dataset": self.name,
            "kind": "multi-label" if self.listed.multi_label else self.data.kind,
            "classes": format_list(self.data.classes, 3),
            "listed": len(listed),
            "images": sum(len(example.pictures) for example in listed),
            "missing images": len(self.missing),
            "unreadable": len(self.unreadable),
            "empty caption or label": len(listed) - len(self.listed.usable().examples),
            **{role: len(self.data.having(role)) for role in ROLES},
        }

    def warnings(self) -> list[str]:
        data, warnings = self.data, [*self.notes]
        for fault, pictures in (("missing", self.missing), ("unreadable", self.unreadable)):
            if pictures:
                names = format_list((picture.name for picture in pictures), 2)
                warnings.append(f"{len(pictures)} images are {fault}, and left out: {names}.")
        if shared := straddling(data, self.content):
            warnings.append(f"its own split has {format_list(shared, 3)} on two sides.")
        several = sum(len(example.labels) > 1 for example in data.examples)
        if 0 < several < len(data.examples) / 20:
            warnings.append(
                f"only {several} images have several labels, yet that makes it multi-label."
            )
        for role in ROLES if data.kind == "classes" else ():
            labels = {label for example in data.having(role) for label in example.labels}
            if absent := sorted({*data.classes} - labels):
                warnings.append(f"no {role} image has the label {format_list(absent, 3)}.")
        return [f"{self.name}: {warning}" for warning in warnings]


def check(
    listed: Dataset, source: DatasetSource, notes: Sequence[str], store: Store
) -> CheckedDataset:
    """Decode and hash every picture, once for each change of the files."""
    exists = {picture: picture.exists() for picture in listed.pictures()}
    present = [picture for picture, there in exists.items() if there]
    files = store.digest_many([*dict.fromkeys(picture.file for picture in present)])
    members = [picture.member for picture in present]
    key = make_key("pictures", 1, files, members, [*exists.values()])

    def hash_all() -> list[str]:
        return [*track(ahead(_hash, present, cores()), listed.name, len(present), nested=True)]

    hashes = store.cached("pixels", code_key(_hash), key, hash_all)
    content = dict(zip(present, hashes, strict=True))
    missing = [picture for picture, there in exists.items() if not there]
    unreadable = [picture for picture, digest in content.items() if not digest]
    usable = listed.usable({*missing, *unreadable})
    pretrain = source.pretrain and listed.kind != "masks"
    evaluate = listed.kind == "classes" and (pretrain or source.evaluate)
    return CheckedDataset(
        listed, usable, missing, unreadable, content, pretrain, evaluate, key, (*notes,)
    )


def _hash(picture: Picture) -> str:
    """Empty if it is unreadable."""
    try:
        return hashlib.sha256(picture.rgb().tobytes()).hexdigest()[:16]
    except RecapError:
        return ""


def split_together(
    datasets: Sequence[CheckedDataset], shares: SplitShares, seed: int
) -> list[CheckedDataset]:
    """A caption or an image that two of them share lies on one side of the split."""
    content = {picture: digest for d in datasets for picture, digest in d.content.items()}
    with_roles = split([dataset.data for dataset in datasets], shares, seed, content)
    return [
        replace(dataset, data=data, key=_key(dataset, data))
        for dataset, data in zip(datasets, with_roles, strict=True)
    ]


def _key(unsplit: CheckedDataset, data: Dataset) -> str:
    number = {picture: i for i, picture in enumerate(dict.fromkeys(unsplit.listed.pictures()))}
    rows = [
        ([number[p] for p in (*e.pictures, e.mask) if p], e.captions, e.labels, e.role)
        for e in data.examples
    ]
    return make_key("dataset", 1, data.kind, unsplit.key, rows)


def pooled(datasets: Sequence[CheckedDataset]) -> CheckedDataset:
    """Sets of captions as one."""
    bags = tuple(bag for dataset in datasets for bag in dataset.data.examples)
    data = Dataset("captions", "captions", bags)
    missing = [picture for dataset in datasets for picture in dataset.missing]
    unreadable = [picture for dataset in datasets for picture in dataset.unreadable]
    key = make_key("pooled", 1, [dataset.key for dataset in datasets])
    notes = tuple(note for dataset in datasets for note in dataset.notes)
    return CheckedDataset(data, data, missing, unreadable, {}, True, False, key, notes)
