"""The pre-trained encoder on whole slides: the experiment that the paper leaves open."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib.arch.steps.evaluated import slide_study
from recap_lib.arch.steps.probing import IMAGENET, baselines
from recap_lib.arch.steps.trainer import NAMES, Trainer, trainer
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.params.captioning import CaptionParams
from recap_lib.steps.training.training import lineup

if TYPE_CHECKING:  # a key follows every other import, and this one reaches all the slide track
    from recap_lib.study.study import Study

COLUMNS = ["encoder", "model", "metric", "value", "low", "high"]


@source(needs=[baselines], settings=["bridge.params", "bridge.models"])
def bridge_cohort(
    baselines: Mapping[str, Path], params: CaptionParams, store: Store
) -> tuple["Study | None", dict[str, Any]]:
    """The study of `bridge.params`, with ImageNet's encoder. It counts by its training's key."""
    if not (bridge := params.settings.bridge).params:
        return None, {}
    encoder = {"image": str(baselines[IMAGENET]), "precision": "fp32"}
    study = slide_study(bridge.params, store, encoder=encoder, train={"models": bridge.models})
    parts = study.key_parts(lineup) | {"encoder.image": None}  # that counts by its content
    return study, {"the cohort of bridge.params": [parts, study.cohort.name, study.is_synthetic]}


@step(
    needs=[bridge_cohort, trainer, baselines],
    settings=["bridge.methods", "pretrain.methods"],
    writes="bridge.csv",
)
def bridge_scores(
    study: "Study | None", trainer: Trainer, baselines: Mapping[str, Path], params: CaptionParams
) -> pd.DataFrame:
    """Cross-validate that cohort on each encoder's features. Empty if no cohort is named.

    `<metric>_difference` is the row minus ImageNet's, in pairs.
    """
    if not study:
        return pd.DataFrame(columns=COLUMNS)
    settings, metric, rows = params.settings, study.task.metric, []
    wanted = (*trainer.controls, *(settings.bridge.methods or settings.pretrain.methods))
    jobs = trainer.trained(method for method in wanted if not trainer.why_not(method))
    folders = {**baselines, **{NAMES[method]: job.folder for method, job in jobs.items()}}
    on_imagenet = study[lineup].results
    for encoder, folder in folders.items():
        results = study.variant({"encoder": {"image": str(folder)}})[lineup].results
        for model, result in results.items():
            estimates = result.resampled.estimates.items()
            scores = {name: value for name, value in estimates if name in ("accuracy", metric)}
            is_paired = encoder != IMAGENET and model in on_imagenet
            if is_paired and (differences := result.minus(on_imagenet[model])):
                paired = differences.estimates.items()
                scores |= {f"{name}_difference": value for name, value in paired if name == metric}
            rows += [(encoder, model, name, *estimate) for name, estimate in scores.items()]
    return pd.DataFrame(rows, columns=COLUMNS)
