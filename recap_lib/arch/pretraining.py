"""Step 22: pre-training runs, each stored as a folder that `encoder.image` accepts."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from tokenizers import Tokenizer

from recap_lib.arch.data import (
    Checked,
    apart_from,
    checked,
    evaluation_datasets,
    for_pretraining,
    never_tested,
    pooled_captions,
    require,
)
from recap_lib.captioning.tokens import train_tokenizer
from recap_lib.core.devices import has_bfloat16
from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic_folder
from recap_lib.core.parallel import run_all
from recap_lib.core.store import (
    Store,
    is_stored,
    load_json,
    load_tensors,
    make_key,
    save_json,
    save_tensors,
)
from recap_lib.encoders.weights import locate, model_files
from recap_lib.params.captioning import Augment, Schedule
from recap_lib.study.workspace import CaptionStudy, once

if TYPE_CHECKING:
    from recap_lib.captioning.methods import Recipe
    from recap_lib.captioning.starting import StartingPoint

VERSION = 1
NAMES = {"random": "Random", "ss": "SS", "mtl": "MTL", "mic": "MIC", "mtl_mic": "MTL+MIC"}


@dataclass(frozen=True)
class Pretraining:
    store: Store
    key: str
    recipe: "Recipe"
    training: tuple[Schedule, Augment] | None  # none for the random control
    seed: int

    @property
    def folder(self) -> Path:
        return self.store.path("pretrained", self.key, "")

    @property
    def checkpoint(self) -> Path:
        return self.store.path("checkpoints", self.key, ".safetensors")

    @property
    def batches(self) -> int:
        """A rough upper bound on its cost. SS counts triple: it encodes overlapping crops."""
        tasks = 3 if self.recipe.cpc else len(self.recipe.classes) + bool(self.recipe.captions)
        return tasks * self.training[0].steps if self.training else 0


def _patch_sets(study: CaptionStudy, without: str) -> list[Checked]:
    """The patch sets to pre-train on, minus the set `without` and any copies of its images."""
    datasets = for_pretraining(study, "classes")
    others = (dataset for dataset in datasets if dataset.data.name != without)
    apart = (apart_from(dataset, checked(study).get(without)) for dataset in others)
    return [dataset for dataset in apart if dataset.data.examples or not without]


def why_not(study: CaptionStudy, method: str, without: str = "") -> str:
    """Why a method cannot be pre-trained, with the dataset `without` left out; or ""."""
    classes = _patch_sets(study, without)
    captions = for_pretraining(study, "captions")
    if "mic" in method and not captions:
        return "there are no captions to pre-train on"
    if method != "mic" and not classes and not (method == "random" and captions):
        return f"there is no {'other ' * bool(without)}patch set to pre-train on"
    return ""


def controls(study: CaptionStudy) -> tuple[str, ...]:
    """Training from scratch is set beside the untrained network."""
    return () if study.settings.start.encoder else ("random",)


def _judges(study: CaptionStudy, trained_on: Sequence[Checked], without: str) -> list[Checked]:
    """The set that was left out; or else those that were not trained on, or else them all."""
    datasets, names = evaluation_datasets(study), {dataset.data.name for dataset in trained_on}
    left_out = [dataset for dataset in datasets if trained_on and dataset.data.name == without]
    unseen = [dataset for dataset in datasets if dataset.data.name not in names]
    judges = (never_tested(study, dataset) for dataset in left_out or unseen or datasets)
    return [j for j in judges if j.data.having("train") and j.data.having("validation")]


def _starting_point(study: CaptionStudy, judges: list[Checked]) -> tuple["StartingPoint", str]:
    """With its key."""
    from recap_lib.captioning.starting import StartingPoint

    settings = study.settings.start
    folder = locate(settings.encoder or "")
    if folder.parent.resolve() == (study.folder / "encoders").resolve():
        raise RecapError(
            f"start.encoder: this run would replace {settings.encoder} with what it trains. Give "
            "the new run another cohort.name, or start from a copy of that folder."
        )
    inputs = study.store.digest(*model_files(folder)), settings.model_dump(exclude={"encoder"})
    key = make_key("start", 1, inputs, [judge.key for judge in judges])
    return StartingPoint(folder, settings, [judge.data for judge in judges]), key


def plan(study: CaptionStudy, method: str, without: str = "", repeat: int = 0) -> Pretraining:
    """Each `repeat` has a seed of its own, and the same splits."""
    from recap_lib.captioning.methods import Recipe

    settings = study.settings
    if reason := why_not(study, method, without):
        raise RecapError(
            f"{NAMES[method]} cannot run: {reason}. Add to cohort.captions or cohort.classes."
        )
    captions = pooled_captions(study) if method in {"mic", "mtl_mic", "random"} else None
    uses_classes = method != "mic" and not (method == "random" and captions)
    classes = [require(dataset) for dataset in _patch_sets(study, without)] if uses_classes else []
    captioner = settings.captioner if captions else None
    cpc = settings.cpc if method == "ss" else None
    schedule = settings.pretrain.schedule(method)
    training = None if method == "random" else (schedule, settings.augment)
    data = captions and captions.key, [(dataset.data.name, dataset.key) for dataset in classes]
    seed, start = settings.seed + repeat, None
    key = make_key("pretrain", VERSION, data, settings.network, captioner, cpc, training, seed)
    if training and settings.start.encoder:
        start, start_key = _starting_point(study, _judges(study, classes, without))
        key = make_key("started", 1, key, start_key)
    patch_sets = [dataset.data for dataset in classes]
    recipe = Recipe(
        settings.network, captions.data if captions else None, captioner, patch_sets, cpc, start
    )
    return Pretraining(study.store, key, recipe, training, seed)


def pretrain_and_store(job: Pretraining) -> str:
    from recap_lib.captioning import methods, training

    model, record = methods.build(job.recipe, job.seed), training.Record(best_loss=0)
    if job.training:
        resumed = load_tensors(job.checkpoint) if is_stored(job.checkpoint) else None
        if resumed:
            print(f"Resuming at step {resumed[1]['step']}", flush=True)
        save = partial(save_tensors, job.checkpoint)
        record = training.pretrain(model, *job.training, job.seed, resumed, save)
    else:
        methods.settle_norms(model, job.seed)
    with atomic_folder(job.folder) as folder:
        methods.save_model(model, folder, record.share)
        unused = () if job.recipe.start else ("share", "judged")  # the file is in features' keys
        fields = {name: value for name, value in asdict(record).items() if name not in unused}
        save_json(folder / "training.json", fields)
    job.checkpoint.unlink(missing_ok=True)
    return job.key


def run_pretraining(study: CaptionStudy, jobs: Iterable[Pretraining]) -> None:
    """Run the jobs that are not yet stored, the longest first."""
    waiting = {job.key: job for job in jobs if not is_stored(job.folder)}.values()
    tasks = [partial(pretrain_and_store, job) for job in sorted(waiting, key=lambda j: -j.batches)]
    run_all(tasks, study.settings.compute, "Pre-training", study.store.root, on_gpu=True)


def finished(study: CaptionStudy, methods: Iterable[str]) -> dict[str, Pretraining]:
    """These methods, trained on all the data."""
    jobs = {method: plan(study, method) for method in methods}
    run_pretraining(study, jobs.values())
    return jobs


@once
def encoders(study: CaptionStudy) -> dict[str, Pretraining]:
    """Each of `pretrain.methods` that the data allows, linked as encoders/<method>."""
    wanted = study.settings.pretrain.methods
    jobs = finished(study, [method for method in wanted if not why_not(study, method)] or wanted)
    study.link("encoders", {method: job.folder for method, job in jobs.items()})
    return jobs


def learning_curves(study: CaptionStudy) -> pd.DataFrame:
    """pretraining.csv: a row per method, check and task; `chosen` marks the checkpoint."""
    rows = []
    for method, job in encoders(study).items():
        record = load_json(job.folder / "training.json")
        rows += [
            {"method": NAMES[method], **check, "chosen": check["step"] == record["best_step"]}
            for check in record["history"]
        ]
    study.write_table("pretraining.csv", table := pd.DataFrame(rows))
    return table


def start_checks(study: CaptionStudy) -> pd.DataFrame:
    """What the probes made of each check: `method, step, share, error, chosen`. A `share` of 0 is
    the start. Empty without a start, or without a patch set to judge by."""
    rows = []
    for method, job in encoders(study).items():
        record = load_json(job.folder / "training.json")
        for check in record.get("judged", ()):
            chosen = (check["step"], check["share"]) == (record["best_step"], record["share"])
            rows.append({"method": NAMES[method], **check, "chosen": chosen})
    return pd.DataFrame(rows, columns=["method", "step", "share", "error", "chosen"])


def is_its_start(job: Pretraining) -> bool:
    """Whether a finished job handed back the encoder that it started from."""
    return load_json(job.folder / "training.json").get("share") == 0


def _training_captions(study: CaptionStudy) -> list[str]:
    pooled = pooled_captions(study)
    return [bag.captions[0] for bag in pooled.data.having("train")] if pooled else []


@once
def caption_tokenizer(study: CaptionStudy) -> Tokenizer:
    """The byte-pair encoding that MIC learns from the training captions."""
    return train_tokenizer(_training_captions(study), study.settings.captioner.vocabulary)


def tokenized(study: CaptionStudy) -> pd.DataFrame:
    """A row per training caption: its `pieces`, and whether `captioner.max_tokens` cuts it."""
    encodings = caption_tokenizer(study).encode_batch(_training_captions(study))
    captions = [encoding.tokens for encoding in encodings]
    return pd.DataFrame(
        {
            "pieces": [" ".join(tokens).replace("Ġ", "·") for tokens in captions],
            "cut": [len(tokens) + 2 > study.settings.captioner.max_tokens for tokens in captions],
        }
    )


def pretraining_warnings(study: CaptionStudy) -> list[str]:
    settings = study.settings
    warnings = [
        f"{NAMES[method]} was not run: {reason}."
        for method in settings.pretrain.methods
        if (reason := why_not(study, method))
    ]
    if settings.network.precision == "bf16" and not (settings.compute.scheduler or has_bfloat16()):
        warnings.append("This device has no bfloat16, so it trains in fp32.")
    if (cut := tokenized(study)["cut"]).any():
        warnings.append(
            f"{cut.sum()} of {len(cut)} training captions are cut at captioner.max_tokens, "
            f"{settings.captioner.max_tokens}."
        )
    best_step = learning_curves(study).query("chosen").groupby("method")["step"].max()
    if unconverged := [
        NAMES[method]
        for method, job in encoders(study).items()
        if best_step[NAMES[method]] == settings.pretrain.schedule(method).steps
        and not (job.recipe.start and job.recipe.start.judges)
    ]:
        warnings.append(
            f"The validation loss of {', '.join(unconverged)} was lowest at the last step."
        )
    return warnings + [
        f"{NAMES[method]} {warning}"
        for method, job in encoders(study).items()
        if (warning := _start_warning(method, job))
    ]


def _start_warning(method: str, job: Pretraining) -> str:
    if not (start := job.recipe.start):
        return ""
    if is_its_start(job):
        name = Path(start.settings.encoder or "").name
        return f"did not improve on its start, so encoders/{method} is {name}, unchanged."
    if not start.judges:
        return (
            "had no patch set to be judged by, so the caption loss chose its checkpoint. To learn "
            "whether it beats its start, add a set to cohort.classes, or name bridge.params."
        )
    if {judge.name for judge in start.judges} <= {data.name for data in job.recipe.classes}:
        return (
            "was judged on sets that it trained on. 23_transfer shows whether it helps on others."
        )
    return ""
