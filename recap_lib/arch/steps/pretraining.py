"""Step 22: an encoder by each of `pretrain.methods`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.arch.data.dataset import varied
from recap_lib.arch.models.batches import Loader
from recap_lib.arch.models.tokens import train_tokenizer
from recap_lib.arch.steps.trainer import NAMES, Pretraining, Trainer, possible_methods, trainer
from recap_lib.core.devices import has_bfloat16
from recap_lib.core.step import step
from recap_lib.params.captioning import CaptionParams
from recap_lib.report.section import Page, section

VIEWS_SHOWN = 6


@dataclass(frozen=True)
class PretrainedEncoders:
    trainer: Trainer
    jobs: dict[str, Pretraining]  # by method
    not_run: dict[str, str]  # for the other methods, the reason

    def files(self) -> dict[str, Any]:
        links = {f"encoders/{method}": job.folder for method, job in self.jobs.items()}
        return links | {"pretraining.csv": self.curves}

    @property
    def curves(self) -> pd.DataFrame:
        """A row per method, check and task; `chosen` marks the checkpoint."""
        rows = [
            {"method": NAMES[method], **check, "chosen": check["step"] == job.log["best_step"]}
            for method, job in self.jobs.items()
            for check in job.log["history"]
        ]
        return pd.DataFrame(rows)

    @property
    def start_checks(self) -> pd.DataFrame:
        """What the probes made of each check. A `share` of 0 is the start. Empty without a start,
        or without a patch set to judge by."""
        rows = []
        for method, job in self.jobs.items():
            for check in job.log.get("judged", ()):
                chosen = (check["step"], check["share"]) == (job.log["best_step"], job.log["share"])
                rows.append({"method": NAMES[method], **check, "chosen": chosen})
        return pd.DataFrame(rows, columns=["method", "step", "share", "error", "chosen"])

    def warnings(self) -> list[str]:
        settings, scheduler = self.trainer.settings, self.trainer.store.compute.scheduler
        warnings = [f"{NAMES[method]} was not run: {why}." for method, why in self.not_run.items()]
        if settings.network.precision == "bf16" and not (scheduler or has_bfloat16()):
            warnings.append("This device has no bfloat16, so it trains in fp32.")
        captions = [bag.captions[0] for bag in self.trainer.datasets.bags()]
        encoded = train_tokenizer(captions, settings.captioner.vocabulary).encode_batch(captions)
        if cut := sum(len(tokens) + 2 > settings.captioner.max_tokens for tokens in encoded):
            warnings.append(
                f"{cut} of {len(captions)} training captions are cut at captioner.max_tokens, "
                f"{settings.captioner.max_tokens}."
            )
        unconverged = ", ".join(
            NAMES[method]
            for method, job in self.jobs.items()
            if job.log["best_step"] == settings.pretrain.schedule(method).steps
            and not (job.spec.start and job.spec.start.judges)
        )
        if unconverged:
            warnings.append(f"The validation loss of {unconverged} was lowest at the last step.")
        for method, job in self.jobs.items():
            if warning := _start_warning(method, job):
                warnings.append(f"{NAMES[method]} {warning}")
        return warnings


def _start_warning(method: str, job: Pretraining) -> str:
    if not (start := job.spec.start):
        return ""
    if job.log["share"] == 0:
        return f"did not improve on its start, so encoders/{method} is start.encoder, unchanged."
    if not start.judges:
        return (
            "had no patch set to be judged by, so the caption loss chose its checkpoint. To learn "
            "whether it beats its start, add a set to cohort.classes, or name bridge.params."
        )
    if {judge.name for judge in start.judges} <= {data.name for data in job.spec.classes}:
        return (
            "was judged on sets that it trained on. 23_transfer shows whether it helps on others."
        )
    return ""


@step(needs=[trainer], settings=["pretrain.methods"], writes=PretrainedEncoders.files)
def encoders(trainer: Trainer, params: CaptionParams) -> PretrainedEncoders:
    """Train each of `pretrain.methods` that the data allows. It is an error if it allows none."""
    wanted = params.settings.pretrain.methods
    not_run: dict[str, str] = {method: why for method in wanted if (why := trainer.why_not(method))}
    jobs = trainer.trained([method for method in wanted if method not in not_run] or wanted)
    return PretrainedEncoders(trainer, jobs, not_run)


def _augmented_views(trainer: Trainer) -> list[np.ndarray]:
    """One training image whole, and then views of it; from a bag of two, if there is one."""
    settings, datasets = trainer.settings, trainer.datasets
    patches = [patch for dataset in datasets for patch in dataset.data.examples[:1]]
    example = (varied(datasets.bags(), 2)[::-1] or patches)[:1]
    loader = Loader(settings.network.image_px, settings.augment)
    random = np.random.default_rng(settings.seed)
    return [loader(example)[0], *(loader(example, random)[0] for _ in range(VIEWS_SHOWN))]


@section("22_pretrain", "Pre-training", needs=[encoders], applies=possible_methods, display=False)
def pretrain(encoders: PretrainedEncoders, page: Page) -> None:
    """The encoders, and their learning curves."""
    from recap_lib.arch import plots

    views = ("The whole image, and then random views of it", _augmented_views(encoders.trainer))
    page.figure(plots.bags([views]), "views", "Augmentation.")
    page.warn(encoders.warnings())
    caption = "Validation (solid) and training (dotted) loss, and the step that was kept (grey)."
    page.figure(plots.learning_curves(curves := encoders.curves), "curves", caption)
    kept = curves[curves["chosen"]].drop(columns="chosen")
    page.table(kept, "kept", "Each task's loss at the step that was kept.")
    if len(checks := encoders.start_checks):
        caption = "A probe's validation error, by the trained weights' share. 0 is the start."
        page.table(checks, "start", caption)
