"""The slides and patients on which encoders are scored, and which pre-training must not see."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from recap_lib.arch.data.dataset import Sample
from recap_lib.cohort.ids import barcode, bare_name, without_uuid
from recap_lib.core.errors import RecapError
from recap_lib.core.store import Store
from recap_lib.params import load_params
from recap_lib.steps.data.patients import patients
from recap_lib.steps.data.slides import slides
from recap_lib.study.study import Study


def slide_study(bridge: str, store: Store, **settings: Any) -> Study:
    """The cohort of `bridge.params`, in this store."""
    shared = {"output": str(store.root.parent), "compute": store.compute.model_dump()}
    params = load_params(bridge, shared | settings)
    if not params.cohort.embeds:
        raise RecapError(
            f"bridge.params: {bridge} gives features, and an encoder needs slides. "
            "Name a params file with cohort.slides."
        )
    return Study(params)


def evaluated_bags(
    bags: Sequence[Sample], patches: Sequence[Sample], bridge: str | None, store: Store
) -> set[Sample]:
    """The `bags` that share a patient or a slide with these `patches`, or with the bridge's cohort.

    A slide is also known by its content, whatever it is called. Its patient's other bags go too.
    """
    names = {name for patch in patches for name in _names(patch)}
    if bridge:
        with suppress(RecapError):  # a cohort that is not there cannot be scored: 23_transfer says
            cohort = slide_study(bridge, store)
            table = cohort[patients].slides
            names |= _spellings([*table["slide_id"], *table["case_id"]])
            if any(bag.slide for bag in bags):
                names |= {file.key for file in cohort[slides].files.values()}
    matched = {bag for bag in bags if bag.slide in names or _names(bag) & names}
    groups = {bag.group for bag in matched} - {""}
    return matched | {bag for bag in bags if bag.group in groups}


def _names(example: Sample) -> set[str]:
    return _spellings([*example.origins, barcode(example.pictures[0].name)])


def _spellings(names: Sequence[str]) -> set[str]:
    bare = {without_uuid(bare_name(name)).casefold() for name in names}
    return (bare | {barcode(name) for name in bare}) - {""}
