"""The slides and patients on which encoders are scored, and which pre-training must not see."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from recap_lib.captioning.data.dataset import Example
from recap_lib.errors import RecapError
from recap_lib.params import load_params
from recap_lib.slides.reader import slide_files
from recap_lib.study.cohort import slide_paths, slide_table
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

    A slide is also known by its content, whatever it is called.
    """
    names = {patch.group for patch in patches}
    if study.settings.bridge.params and any(bag.group for bag in bags):
        with suppress(RecapError):  # a cohort that is not there cannot be scored: 23_transfer says
            cohort = slide_study(study, study.settings.transfer.imagenet)
            table = slide_table(cohort)
            names |= {*table["slide_id"], *table["case_id"]}
            for slide in table["slide_id"] if any(bag.slide for bag in bags) else ():
                with suppress(RecapError, OSError):
                    if isinstance(path := slide_paths(cohort)[slide], Path):
                        names.add(study.store.digest(*slide_files(path)))
    names.discard("")
    return {bag for bag in bags if bag.group in names or bag.slide in names}
