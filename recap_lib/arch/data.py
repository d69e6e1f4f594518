"""Step 21: the datasets, checked and split."""

import hashlib
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path

import pandas as pd

from recap_lib.arch.evaluated import evaluated_bags
from recap_lib.arch.tiles import tile_bags
from recap_lib.captioning.data.captions import read_bags
from recap_lib.captioning.data.dataset import Dataset, Kind
from recap_lib.captioning.data.labelled import read_classes, read_masks
from recap_lib.captioning.data.pictures import Picture
from recap_lib.captioning.data.splitting import split, straddling
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import atomic_folder, resolve
from recap_lib.core.progress import track
from recap_lib.core.store import is_stored, load_json, make_key, save_json
from recap_lib.core.threads import ahead, cores
from recap_lib.demo import bags
from recap_lib.params.captioning import Source
from recap_lib.study.workspace import CaptionStudy, once

READERS = {"captions": read_bags, "classes": read_classes, "masks": read_masks}
ROLES = ("train", "validation", "test")


@dataclass(frozen=True)
class Checked:
    listed: Dataset  # as its files list it
    data: Dataset  # what can be used of it, with roles
    missing: list[Picture]
    unreadable: list[Picture]
    content: dict[Picture, str]  # a hash of each picture's pixels
    pretrain: bool
    evaluate: bool
    key: str = ""  # of the pixels, targets and roles of `data`
    notes: tuple[str, ...] = ()  # on slides that gave no tiles, and on bags that are held out


@once
def generated(study: CaptionStudy) -> Path | None:
    """The folder of a synthetic study's data, which is written when first needed."""
    if not (synthetic := study.cohort.synthetic):
        return None
    folder = study.store.path("generated", make_key("bags", bags.VERSION, synthetic), "")
    if not is_stored(folder):
        print("Generating synthetic images", flush=True)
        with atomic_folder(folder) as temporary:
            bags.write_datasets(synthetic, temporary)
    return folder


def _sources(study: CaptionStudy) -> dict[Kind, dict[str, Source]]:
    cohort = study.cohort
    if folder := generated(study):
        names: dict[Kind, tuple[str, ...]] = {
            "captions": ("bags",),
            "classes": bags.CLASS_SETS,
            "masks": ("glands",),
        }
        return {
            kind: {name: Source(path=(str(folder / name),)) for name in names[kind]}
            for kind in names
        }
    return {"captions": cohort.captions, "classes": cohort.classes, "masks": cohort.masks}


@once
def checked(study: CaptionStudy) -> dict[str, Checked]:
    """Every dataset by name. The captions for pre-training are split together, so that a caption
    that two datasets share lies on one side of the split.
    """
    sources = [
        (kind, name, source)
        for kind, by_name in _sources(study).items()
        for name, source in by_name.items()
    ]
    for _, name, source in sources:
        if absent := [
            path for path in map(resolve, (*source.path, source.slides or "")) if not path.exists()
        ]:
            raise RecapError(
                f"The dataset '{name}' is not at {absent[0]}. Correct the path, or put the data "
                "there; docs/arch.md says where the paper's comes from."
            )
    datasets, file_keys, split_together = {}, {}, dict[str, list[str]]()
    for kind, name, source in sources:
        listed, notes = _read(study, kind, name, source)
        file_keys[name], content, missing = _inspect(study, listed)
        unreadable = [picture for picture, digest in content.items() if not digest]
        usable = listed.usable({*missing, *unreadable})
        pretrain = source.pretrain and kind != "masks"
        evaluate = kind == "classes" and (pretrain or source.evaluate)
        datasets[name] = Checked(
            listed, usable, missing, unreadable, content, pretrain, evaluate, notes=notes
        )
        split_together.setdefault("" if kind == "captions" and pretrain else name, []).append(name)
    if study.settings.start.encoder or any(source.slides for *_, source in sources):
        datasets |= _without_evaluated(study, datasets)  # the paper's route takes all it is given
    for names in split_together.values():
        content = dict(chain.from_iterable(datasets[name].content.items() for name in names))
        unsplit = [datasets[name].data for name in names]
        for data in split(unsplit, study.settings.splits, study.settings.seed, content):
            key = _key(file_keys[data.name], datasets[data.name].listed, data)
            datasets[data.name] = replace(datasets[data.name], data=data, key=key)
    keys = [dataset.key for dataset in datasets.values()]
    study.read["the datasets"] = make_key("datasets", 1, keys)
    return datasets


def _read(
    study: CaptionStudy, kind: Kind, name: str, source: Source
) -> tuple[Dataset, tuple[str, ...]]:
    examples, failures = [], []
    for path in map(resolve, source.path):
        if source.slides:
            bags, reasons = tile_bags(study, path, source)
            examples += bags
            failures += reasons
        else:
            examples += READERS[kind](path, source)
    return Dataset(name, kind, tuple(examples)), tuple(failures)


def _without_evaluated(study: CaptionStudy, datasets: dict[str, Checked]) -> dict[str, Checked]:
    """The captioned sets that lose bags, since their patients or slides are evaluated."""
    captioned = {n: d for n, d in datasets.items() if d.pretrain and d.data.kind == "captions"}
    held_out = evaluated_bags(
        study,
        [bag for dataset in captioned.values() for bag in dataset.data.examples],
        [patch for d in datasets.values() if d.evaluate for patch in d.data.examples],
    )
    reduced = {}
    for name, dataset in captioned.items():
        if groups := sorted({b.group or b.name for b in dataset.data.examples if b in held_out}):
            data = dataset.data.holding(b for b in dataset.data.examples if b not in held_out)
            note = f"The bags of {format_list(groups, 3)} are left out, since those are evaluated."
            reduced[name] = replace(dataset, data=data, notes=(*dataset.notes, note))
    return reduced


def _inspect(study: CaptionStudy, data: Dataset) -> tuple[str, dict[Picture, str], list[Picture]]:
    """A key for the files, a hash of each picture's pixels ("" if unreadable), and the missing."""
    exists = {picture: picture.exists() for picture in data.pictures()}
    present = [picture for picture, there in exists.items() if there]
    files = study.store.digest_many([*dict.fromkeys(picture.file for picture in present)])
    key = make_key(
        "pictures", 1, files, [picture.member for picture in present], [*exists.values()]
    )
    if not is_stored(path := study.store.path("pixels", key, ".json")):
        hashes = track(ahead(_hash, present, cores()), data.name, len(present), nested=True)
        save_json(path, {"hashes": list(hashes)})
    content = dict(zip(present, load_json(path)["hashes"], strict=True))
    return key, content, [picture for picture, there in exists.items() if not there]


def _hash(picture: Picture) -> str:
    try:
        return hashlib.sha256(picture.rgb().tobytes()).hexdigest()[:16]
    except RecapError:
        return ""


def _key(file_key: str, listed: Dataset, data: Dataset) -> str:
    number = {picture: i for i, picture in enumerate(dict.fromkeys(listed.pictures()))}
    rows = [
        ([number[p] for p in (*e.pictures, e.mask) if p], e.captions, e.labels, e.role)
        for e in data.examples
    ]
    return make_key("dataset", 1, data.kind, file_key, rows)


def require(dataset: Checked) -> Checked:
    """Refuse a dataset that cannot be trained on and evaluated."""
    data = dataset.data
    if lacking := [r for r in ROLES[: 2 if data.kind == "captions" else 3] if not data.having(r)]:
        unusable = dataset.missing + dataset.unreadable
        raise RecapError(
            f"The dataset '{data.name}' has {len(data.examples)} usable examples, and none for "
            f"{' or '.join(lacking)}. "
            + (
                f"{len(unusable)} of its images are missing or unreadable, such as {unusable[0]}. "
                "Put them there, or name their folder in `images`."
                if unusable
                else " ".join(
                    [*dataset.notes[:3], "Add examples, or correct its split and group columns."]
                )
            )
        )
    if data.kind == "classes" and len(data.classes) < 2:
        raise RecapError(
            f"The dataset '{data.name}' has one class, '{data.classes[0]}'. Give the folder that "
            "holds a subfolder for each class."
        )
    return dataset


def for_pretraining(study: CaptionStudy, kind: Kind) -> list[Checked]:
    return [
        dataset
        for dataset in checked(study).values()
        if dataset.data.kind == kind and dataset.pretrain
    ]


def evaluation_datasets(study: CaptionStudy) -> list[Checked]:
    """The patch sets of Table 1. One that cannot be evaluated is refused."""
    return [require(dataset) for dataset in checked(study).values() if dataset.evaluate]


def apart_from(dataset: Checked, other: Checked | None) -> Checked:
    """Without the images that the other set has too."""
    other_hashes = {*other.content.values()} if other else set()
    kept = [
        example
        for example in dataset.data.examples
        if dataset.content[example.pictures[0]] not in other_hashes
    ]
    if not other or len(kept) == len(dataset.data.examples):
        return dataset
    key = make_key("apart", 1, dataset.key, other.key)
    return replace(dataset, data=dataset.data.holding(kept), key=key)


def never_tested(study: CaptionStudy, dataset: Checked) -> Checked:
    """Without the images that any set tests on."""
    tested = {
        other.content[patch.pictures[0]]
        for other in evaluation_datasets(study)
        for patch in other.data.having("test")
    }
    usable = [dataset.content[patch.pictures[0]] not in tested for patch in dataset.data.examples]
    data = dataset.data.holding(compress(dataset.data.examples, usable))
    return replace(dataset, data=data, key=make_key("never tested", 1, dataset.key, usable))


def pooled_captions(study: CaptionStudy) -> Checked | None:
    """All bags that MIC learns from, as one dataset."""
    if not (datasets := for_pretraining(study, "captions")):
        return None
    examples = tuple(bag for dataset in datasets for bag in dataset.data.examples)
    data = Dataset("captions", "captions", examples)
    missing = [picture for dataset in datasets for picture in dataset.missing]
    unreadable = [picture for dataset in datasets for picture in dataset.unreadable]
    key = make_key("pooled", 1, [dataset.key for dataset in datasets])
    notes = tuple(note for dataset in datasets for note in dataset.notes)
    return require(Checked(data, data, missing, unreadable, {}, True, False, key, notes))


def inventory(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset: what it lists, what is wrong with it, and how the rest is split."""
    rows = []
    for name, dataset in checked(study).items():
        listed, labelled = dataset.listed.examples, dataset.listed.usable().examples
        row = {
            "dataset": name,
            "kind": "multi-label" if dataset.listed.multi_label else dataset.data.kind,
            "classes": format_list(dataset.data.classes, 3),
            "listed": len(listed),
            "images": sum(len(example.pictures) for example in listed),
            "missing images": len(dataset.missing),
            "unreadable": len(dataset.unreadable),
            "empty caption or label": len(listed) - len(labelled),
        }
        rows.append(row | {role: len(dataset.data.having(role)) for role in ROLES})
    return pd.DataFrame(rows)


def data_warnings(study: CaptionStudy) -> list[str]:
    warnings = []
    for name, dataset in checked(study).items():
        data = dataset.data
        warnings += [f"{name}: {note}" for note in dataset.notes]
        for fault, pictures in (("missing", dataset.missing), ("unreadable", dataset.unreadable)):
            if pictures:
                names = format_list((picture.name for picture in pictures), 2)
                warnings.append(
                    f"{name}: {len(pictures)} images are {fault}, and left out: {names}."
                )
        if shared := straddling(data, dataset.content):
            warnings.append(f"{name}: its own split has {format_list(shared, 3)} on two sides.")
        several = sum(len(example.labels) > 1 for example in data.examples)
        if 0 < several < len(data.examples) / 20:
            warnings.append(
                f"{name}: only {several} images have several labels, yet that makes it multi-label."
            )
        for role in ROLES if data.kind == "classes" else ():
            labels = {label for example in data.having(role) for label in example.labels}
            if absent := sorted({*data.classes} - labels):
                warnings.append(f"{name}: no {role} image has the label {format_list(absent, 3)}.")
    return warnings


def bag_statistics(study: CaptionStudy) -> pd.DataFrame:
    """A row per listed bag with a caption, for Fig. 4: `dataset, images, words, caption`."""
    rows = [
        (name, len(bag.pictures), len(caption.split()), caption)
        for name, dataset in checked(study).items()
        for bag in dataset.listed.examples
        for caption in bag.captions[:1]
    ]
    return pd.DataFrame(rows, columns=["dataset", "images", "words", "caption"])
