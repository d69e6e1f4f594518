"""The slides and patients on which encoders are scored, and which pre-training must not see."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from recap_lib.captioning.data.dataset import Example
from recap_lib.cohort.ids import barcode, bare_name, without_uuid
from recap_lib.core.errors import RecapError
from recap_lib.params import load_params
from recap_lib.study.cohort import slide_table
from recap_lib.study.per_slide import Source, sources
from recap_lib.study.workspace import CaptionStudy, Study


def slide_study(study: CaptionStudy, encoder: str) -> Study:
    """The cohort of `bridge.params`, with that image encoder."""
    bridge = study.settings.bridge
    settings: dict[str, Any] = {
        "output": study.settings.output,
        "compute": study.settings.compute.model_dump(),
        "encoder": {"image": encoder, "precision": "fp32"},
        "train": {"models": bridge.models},
    }
    params = load_params(bridge.params or "", settings)
    if not params.cohort.embeds:
        raise RecapError(
            f"bridge.params: {bridge.params} gives features, and an encoder needs slides. "
            "Name a params file with cohort.slides."
        )
    return Study(params, publishes=False)


def evaluated_bags(
    study: CaptionStudy, bags: Sequence[Example], patches: Sequence[Example]
) -> set[Example]:
    """The `bags` that share a patient or a slide with these `patches`, or with the bridge's cohort.

    A slide is also known by its content, whatever it is called. Its patient's other bags go too.
    """
    names = {name for patch in patches for name in _names(patch)}
    if study.settings.bridge.params:
        with suppress(RecapError):  # a cohort that is not there cannot be scored: 23_transfer says
            cohort = slide_study(study, study.settings.transfer.imagenet)
            table = slide_table(cohort)
            names |= _spellings([*table["slide_id"], *table["case_id"]])
            if any(bag.slide for bag in bags):
                names |= {file.key for file in sources(cohort).values() if isinstance(file, Source)}
    matched = {bag for bag in bags if bag.slide in names or _names(bag) & names}
    groups = {bag.group for bag in matched} - {""}
    return matched | {bag for bag in bags if bag.group in groups}


def _names(example: Example) -> set[str]:
    return _spellings([*example.origins, barcode(example.pictures[0].name)])


def _spellings(names: Sequence[str]) -> set[str]:
    bare = {without_uuid(bare_name(name)).casefold() for name in names}
    return (bare | {barcode(name) for name in bare}) - {""}
