"""A study of the ARCH track: captioned images and patch sets, with their settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recap_lib.arch import caption_attention, caption_bags, intrinsic_dimension, pretrain, transfer
from recap_lib.arch.steps.datasets import locations
from recap_lib.core.errors import format_list
from recap_lib.params import load_caption_params
from recap_lib.params.captioning import CaptionCohort, CaptionParams, CaptionSettings
from recap_lib.params.load import Given
from recap_lib.report.workspace import Workspace


@dataclass(frozen=True, repr=False, eq=False)
class CaptionStudy(Workspace):
    """It computes what it is asked for, and stores that. `study[step]` is any step's result."""

    params: CaptionParams
    sections = caption_bags, pretrain, transfer, caption_attention, intrinsic_dimension
    quick_steps = (locations,)

    @property
    def cohort(self) -> CaptionCohort:
        return self.params.cohort

    @property
    def settings(self) -> CaptionSettings:
        return self.params.settings

    def _facts(self) -> Mapping[str, object]:
        named = [*self.cohort.captions, *self.cohort.classes, *self.cohort.masks]
        datasets = "synthetic" if self.cohort.synthetic else format_list(named, 12)
        methods = format_list(self.settings.pretrain.methods)
        return {"name": self.cohort.name, "datasets": datasets, "methods": methods}


def open_caption_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> CaptionStudy:
    """`cohort` is a params file's path, or its `cohort` mapping. `settings` change the file's."""
    return CaptionStudy.open(cohort, settings, load_caption_params)
