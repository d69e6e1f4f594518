"""Step 21: the datasets, checked and split."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from recap_lib.captioning.data.captions import read_bags
from recap_lib.captioning.data.dataset import Dataset, Kind
from recap_lib.captioning.data.labelled import read_classes, read_masks
from recap_lib.captioning.data.pictures import Picture
from recap_lib.captioning.data.splitting import split, straddling
from recap_lib.demo import bags
from recap_lib.errors import RecapError, some
from recap_lib.files import atomic_folder, resolve
from recap_lib.params.captioning import Source
from recap_lib.progress import track
from recap_lib.steps.study import CaptionStudy, once
from recap_lib.store import load_json, make_key, save_json
from recap_lib.threads import ahead, cores

READERS = {"captions": read_bags, "classes": read_classes, "masks": read_masks}
ROLES = ("train", "validation", "test")


@dataclass(frozen=True)
class Checked:
    listed: Dataset  # as its files list it
    data: Dataset  # what can be used of it, with roles
    missing: list[Picture]
    unreadable: list[Picture]
    pretrain: bool
    key: str  # of the pixels, targets and roles of `data`


@once
def generated(study: CaptionStudy) -> Path | None:
    """The folder of a synthetic study's data, which is written when first needed."""
    if not (own := study.cohort.synthetic):
        return None
    folder = study.store.path("generated", make_key("bags", bags.VERSION, own), "")
    if not folder.exists():
        print("Generating synthetic images", flush=True)
        with atomic_folder(folder) as temporary:
            bags.write_datasets(own, temporary)
    return folder


def _sources(study: CaptionStudy) -> dict[Kind, dict[str, Source]]:
    own = study.cohort
    if folder := generated(study):
        names: dict[Kind, tuple[str, ...]] = {
            "captions": ("bags",),
            "classes": bags.CLASS_SETS,
            "masks": ("glands",),
        }
        return {k: {n: Source(path=(str(folder / n),)) for n in each} for k, each in names.items()}
    return {"captions": own.captions, "classes": own.classes, "masks": own.masks}


@once
def checked(study: CaptionStudy) -> dict[str, Checked]:
    """Every dataset by name. The captions for pre-training are split as one, so that a caption
    that two of them share has one role.
    """
    sources = [(k, name, own) for k, each in _sources(study).items() for name, own in each.items()]
    if absent := [
        (name, p) for _, name, own in sources for p in own.path if not resolve(p).exists()
    ]:
        raise RecapError(
            f"The dataset '{absent[0][0]}' is not at {resolve(absent[0][1])}. Correct the path, or "
            "put the data there; docs/arch.md says where the paper's comes from."
        )
    found, usable, together = {}, {}, dict[str, list[str]]()
    for kind, name, source in sources:
        examples = (each for path in source.path for each in READERS[kind](resolve(path), source))
        listed = Dataset(name, kind, tuple(examples))
        pixels, missing, unreadable = _inspect(study, listed)
        found[name] = listed, pixels, missing, unreadable, source.pretrain and kind != "masks"
        usable[name] = listed.usable({*missing, *unreadable})
        together.setdefault("" if kind == "captions" and source.pretrain else name, []).append(name)
    for names in together.values():
        parts = split([usable[own] for own in names], study.settings.splits, study.settings.seed)
        usable |= {own.name: own for own in parts}
    return {
        name: Checked(
            listed, usable[name], missing, unreadable, pretrain, _key(pixels, listed, usable[name])
        )
        for name, (listed, pixels, missing, unreadable, pretrain) in found.items()
    }


def _inspect(study: CaptionStudy, data: Dataset) -> tuple[str, list[Picture], list[Picture]]:
    """A key for the files' content, the pictures that are missing, and those that do not decode."""
    exists = {own: own.exists() for own in data.pictures()}
    present = [own for own, there in exists.items() if there]
    files = study.store.digest_many([*dict.fromkeys(own.file for own in present)])
    key = make_key("pictures", 1, files, [own.member for own in present], [*exists.values()])
    if not (path := study.store.path("pictures", key, ".json")).exists():
        each = track(ahead(_decodes, present, cores()), data.name, len(present), nested=True)
        save_json(path, {"unreadable": [i for i, good in enumerate(each) if not good]})
    missing = [own for own, there in exists.items() if not there]
    return key, missing, [present[i] for i in load_json(path)["unreadable"]]


def _decodes(picture: Picture) -> bool:
    try:
        picture.rgb()
    except RecapError:
        return False
    return True


def _key(pixels: str, listed: Dataset, data: Dataset) -> str:
    number = {own: i for i, own in enumerate(dict.fromkeys(listed.pictures()))}
    rows = [
        ([number[p] for p in (*e.pictures, e.mask) if p], e.captions, e.labels, e.role)
        for e in data.examples
    ]
    return make_key("dataset", 1, data.kind, pixels, rows)


def require(own: Checked) -> Checked:
    """Refuse a dataset that cannot be trained on and judged."""
    data = own.data
    if lacking := [r for r in ROLES[: 2 if data.kind == "captions" else 3] if not data.having(r)]:
        gone = own.missing + own.unreadable
        raise RecapError(
            f"The dataset '{data.name}' has {len(data.examples)} usable examples, and none for "
            f"{' or '.join(lacking)}. "
            + (
                f"{len(gone)} of its images are missing or unreadable, such as {gone[0]}. Put them "
                "there, or name their folder in `images`."
                if gone
                else "Add examples, or correct its split and group columns."
            )
        )
    if data.kind == "classes" and len(data.classes) < 2:
        raise RecapError(
            f"The dataset '{data.name}' has one class, '{data.classes[0]}'. Give the folder that "
            "holds a subfolder for each class."
        )
    return own


def for_pretraining(study: CaptionStudy, kind: Kind) -> list[Checked]:
    return [own for own in checked(study).values() if own.data.kind == kind and own.pretrain]


def pooled_captions(study: CaptionStudy) -> Checked | None:
    """All bags that MIC learns from, as one dataset."""
    if not (sets := for_pretraining(study, "captions")):
        return None
    data = Dataset("captions", "captions", tuple(e for own in sets for e in own.data.examples))
    missing = [each for own in sets for each in own.missing]
    unreadable = [each for own in sets for each in own.unreadable]
    key = make_key("pooled", 1, [own.key for own in sets])
    return require(Checked(data, data, missing, unreadable, True, key))


def inventory(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset: what it lists, what is wrong with it, and how the rest is split."""
    rows = []
    for name, own in checked(study).items():
        listed, labelled = own.listed.examples, own.listed.usable().examples
        row = {
            "dataset": name,
            "kind": "multi-label" if own.listed.multi_label else own.data.kind,
            "listed": len(listed),
            "images": sum(len(each.pictures) for each in listed),
            "missing images": len(own.missing),
            "unreadable": len(own.unreadable),
            "empty caption or label": len(listed) - len(labelled),
        }
        rows.append(row | {role: len(own.data.having(role)) for role in ROLES})
    return pd.DataFrame(rows)


def data_warnings(study: CaptionStudy) -> list[str]:
    said = []
    for name, own in checked(study).items():
        for what, gone in (("missing", own.missing), ("unreadable", own.unreadable)):
            if gone:
                names = some((each.name for each in gone), 2)
                said.append(f"{name}: {len(gone)} images are {what}, and left out: {names}.")
        if shared := straddling(own.data):
            said.append(f"{name}: its own split has {some(shared, 3)} on two sides.")
    return said


def bag_statistics(study: CaptionStudy) -> pd.DataFrame:
    """A row per listed bag with a caption, for Fig. 4: `dataset, images, words, caption`."""
    rows = [
        (name, len(bag.pictures), len(caption.split()), caption)
        for name, own in checked(study).items()
        for bag in own.listed.examples
        for caption in bag.captions[:1]
    ]
    return pd.DataFrame(rows, columns=["dataset", "images", "words", "caption"])
