"""Step 21: the datasets, checked and split."""

import hashlib
from dataclasses import dataclass, replace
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
from recap_lib.store import load_json, make_key, save_json
from recap_lib.study.workspace import CaptionStudy, once
from recap_lib.threads import ahead, cores

READERS = {"captions": read_bags, "classes": read_classes, "masks": read_masks}
ROLES = ("train", "validation", "test")


@dataclass(frozen=True)
class Checked:
    listed: Dataset  # as its files list it
    data: Dataset  # what can be used of it, with roles
    missing: list[Picture]
    unreadable: list[Picture]
    content: dict[Picture, str]  # a hash of each one's pixels
    pretrain: bool
    evaluate: bool
    key: str = ""  # of the pixels, targets and roles of `data`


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
    found, pixels, together = {}, {}, dict[str, list[str]]()
    for kind, name, source in sources:
        examples = (each for path in source.path for each in READERS[kind](resolve(path), source))
        listed = Dataset(name, kind, tuple(examples))
        pixels[name], content, missing = _inspect(study, listed)
        unreadable = [own for own, digest in content.items() if not digest]
        usable, pretrain = (
            listed.usable({*missing, *unreadable}),
            source.pretrain and kind != "masks",
        )
        evaluate = kind == "classes" and (pretrain or source.evaluate)
        found[name] = Checked(listed, usable, missing, unreadable, content, pretrain, evaluate)
        together.setdefault("" if kind == "captions" and pretrain else name, []).append(name)
    for names in together.values():
        content = {k: v for name in names for k, v in found[name].content.items()}
        sets = [found[name].data for name in names]
        for data in split(sets, study.settings.splits, study.settings.seed, content):
            key = _key(pixels[data.name], found[data.name].listed, data)
            found[data.name] = replace(found[data.name], data=data, key=key)
    study.read["the datasets"] = make_key("datasets", 1, [each.key for each in found.values()])
    return found


def _inspect(study: CaptionStudy, data: Dataset) -> tuple[str, dict[Picture, str], list[Picture]]:
    """A key for the files, a hash of each picture's pixels ("" if unreadable), and the missing."""
    exists = {own: own.exists() for own in data.pictures()}
    present = [own for own, there in exists.items() if there]
    files = study.store.digest_many([*dict.fromkeys(own.file for own in present)])
    key = make_key("pictures", 1, files, [own.member for own in present], [*exists.values()])
    if not (path := study.store.path("pixels", key, ".json")).exists():
        each = track(ahead(_hash, present, cores()), data.name, len(present), nested=True)
        save_json(path, {"hashes": list(each)})
    content = dict(zip(present, load_json(path)["hashes"], strict=True))
    return key, content, [own for own, there in exists.items() if not there]


def _hash(picture: Picture) -> str:
    try:
        return hashlib.sha256(picture.rgb().tobytes()).hexdigest()[:16]
    except RecapError:
        return ""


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


def for_evaluation(study: CaptionStudy) -> list[Checked]:
    return [own for own in checked(study).values() if own.evaluate]


def apart_from(own: Checked, other: Checked | None) -> Checked:
    """Without the images that the other set has too."""
    theirs = {*other.content.values()} if other else set()
    kept = [e for e in own.data.examples if own.content[e.pictures[0]] not in theirs]
    if not other or len(kept) == len(own.data.examples):
        return own
    return replace(own, data=own.data.holding(kept), key=make_key("apart", 1, own.key, other.key))


def pooled_captions(study: CaptionStudy) -> Checked | None:
    """All bags that MIC learns from, as one dataset."""
    if not (sets := for_pretraining(study, "captions")):
        return None
    data = Dataset("captions", "captions", tuple(e for own in sets for e in own.data.examples))
    missing = [each for own in sets for each in own.missing]
    unreadable = [each for own in sets for each in own.unreadable]
    key = make_key("pooled", 1, [own.key for own in sets])
    return require(Checked(data, data, missing, unreadable, {}, True, False, key))


def inventory(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset: what it lists, what is wrong with it, and how the rest is split."""
    rows = []
    for name, own in checked(study).items():
        listed, labelled = own.listed.examples, own.listed.usable().examples
        row = {
            "dataset": name,
            "kind": "multi-label" if own.listed.multi_label else own.data.kind,
            "classes": some(own.data.classes, 3),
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
        if shared := straddling(own.data, own.content):
            said.append(f"{name}: its own split has {some(shared, 3)} on two sides.")
        data = own.data
        if 0 < (several := sum(len(e.labels) > 1 for e in data.examples)) < len(data.examples) / 20:
            said.append(
                f"{name}: only {several} images have several labels, yet that makes it multi-label."
            )
        for role in ROLES if data.kind == "classes" else ():
            if absent := {*data.classes} - {label for e in data.having(role) for label in e.labels}:
                said.append(f"{name}: no {role} image has the label {some(sorted(absent), 3)}.")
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
