"""The datasets: found, read, checked and split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.arch.data.captions import read_bags
from recap_lib.arch.data.checked import CheckedDataset, check, split_together
from recap_lib.arch.data.dataset import Dataset, Kind, Sample
from recap_lib.arch.data.labelled import read_classes, read_masks
from recap_lib.arch.data.tiles import tile_bags
from recap_lib.arch.steps.evaluated import evaluated_bags
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import atomic_folder, resolve
from recap_lib.core.step import source
from recap_lib.core.store import Store, is_stored, make_key
from recap_lib.demo.bags import CLASS_SETS, write_datasets
from recap_lib.params.captioning import CaptionParams, DatasetSource, Tiles

READERS = {"captions": read_bags, "classes": read_classes, "masks": read_masks}
GENERATED: dict[Kind, Sequence[str]] = {
    "captions": ["bags"],
    "classes": CLASS_SETS,
    "masks": ["glands"],
}
Location = tuple[Kind, str, DatasetSource]  # with the dataset's name


@source(settings=["cohort.synthetic"])
def generated(params: CaptionParams, store: Store) -> tuple[Path | None, dict[str, Any]]:
    """The folder of a synthetic study's data, which is written when first needed."""
    if not (synthetic := params.cohort.synthetic):
        return None, {}
    key = make_key("bags", code_key(write_datasets), synthetic)
    if not is_stored(folder := store.path("generated", key, "")):
        print("Generating synthetic images", flush=True)
        with atomic_folder(folder) as temporary:
            write_datasets(synthetic, temporary)
    return folder, {"the generated images": key}


@source(needs=[generated], settings=[f"cohort.{kind}" for kind in READERS])
def locations(folder: Path | None, params: CaptionParams) -> tuple[list[Location], dict[str, Any]]:
    """Check that each dataset is there."""
    found: list[Location] = []
    for kind, names in GENERATED.items():
        found += [(kind, name, where) for name, where in getattr(params.cohort, kind).items()]
        found += [
            (kind, name, DatasetSource(path=(str(folder / name),))) for name in names if folder
        ]
    for _, name, where in found:
        for path in map(resolve, (*where.path, where.slides or "")):
            if not path.exists():
                raise RecapError(
                    f"The dataset '{name}' is not at {path}. Correct the path, or put the data "
                    "there; docs/arch.md says where the paper's comes from."
                )
    return found, {"where the datasets are": found}


@dataclass(frozen=True)
class Datasets:
    by_name: dict[str, CheckedDataset]

    def __iter__(self) -> Iterator[CheckedDataset]:
        return iter(self.by_name.values())

    def __getitem__(self, name: str) -> CheckedDataset:
        return self.by_name[name]

    def for_pretraining(self, kind: Kind) -> list[CheckedDataset]:
        return [dataset for dataset in self if dataset.pretrain and dataset.data.kind == kind]

    def evaluated(self) -> list[CheckedDataset]:
        """The patch sets of Table 1. One that cannot be evaluated is refused."""
        return [dataset.required() for dataset in self if dataset.evaluate]

    def bags(self, role: str = "train") -> list[Sample]:
        """Of those that MIC learns from. Empty if no captioned image is present."""
        return [bag for d in self.for_pretraining("captions") for bag in d.data.having(role)]

    def inventory(self) -> pd.DataFrame:
        """A row per dataset."""
        return pd.DataFrame([dataset.counts() for dataset in self])

    def warnings(self) -> list[str]:
        return [warning for dataset in self for warning in dataset.warnings()]

    def bag_statistics(self) -> pd.DataFrame:
        """A row per listed bag with a caption, for Fig. 4."""
        rows = [
            (dataset.name, len(bag.pictures), len(caption.split()), caption)
            for dataset in self
            for bag in dataset.listed.examples
            for caption in bag.captions[:1]
        ]
        return pd.DataFrame(rows, columns=["dataset", "images", "words", "caption"])


@source(needs=[locations], settings=["splits", "seed", "tiles", "start.encoder", "bridge.params"])
def datasets(
    locations: list[Location], params: CaptionParams, store: Store
) -> tuple[Datasets, dict[str, Any]]:
    """Read every dataset. The captions for pre-training are split together."""
    settings = params.settings
    found = Datasets({where[1]: _read(*where, settings.tiles, store) for where in locations})
    # The paper's route takes all that it is given.
    if settings.start.encoder or any(where.slides for *_, where in locations):
        found.by_name.update(_without_evaluated(found, settings.bridge.params, store))
    captions = found.for_pretraining("captions")
    others = [[d] for d in found if not (d.pretrain and d.data.kind == "captions")]
    for group in filter(None, [captions, *others]):
        for dataset in split_together(group, settings.splits, settings.seed):
            found.by_name[dataset.name] = dataset
    listings = [(d.key, d.pretrain, d.counts(), d.warnings()) for d in found]
    return found, {"the datasets": [listings, found.bag_statistics().to_dict("list")]}


def _read(
    kind: Kind, name: str, where: DatasetSource, tiles: Tiles, store: Store
) -> CheckedDataset:
    examples, failures = [], []
    for path in map(resolve, where.path):
        if where.slides:
            bags, reasons = tile_bags(path, where, tiles, store)
            examples += bags
            failures += reasons
        else:
            examples += READERS[kind](path, where)
    return check(Dataset(name, kind, tuple(examples)), where, failures, store)


def _without_evaluated(
    datasets: Datasets, bridge: str | None, store: Store
) -> dict[str, CheckedDataset]:
    """The captioned sets that lose bags, since their patients or slides are evaluated."""
    captioned, reduced = datasets.for_pretraining("captions"), {}
    bags = [bag for dataset in captioned for bag in dataset.data.examples]
    patches = [patch for d in datasets if d.evaluate for patch in d.data.examples]
    held_out = evaluated_bags(bags, patches, bridge, store)
    for dataset in captioned:
        if groups := sorted({b.group or b.name for b in dataset.data.examples if b in held_out}):
            data = dataset.data.holding(b for b in dataset.data.examples if b not in held_out)
            note = f"The bags of {format_list(groups, 3)} are left out, since those are evaluated."
            reduced[dataset.name] = replace(dataset, data=data, notes=(*dataset.notes, note))
    return reduced
