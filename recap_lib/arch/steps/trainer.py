"""Planning and running pre-trainings. Each is stored as a folder that `encoder.image` accepts."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recap_lib.arch.data.checked import CheckedDataset, pooled
from recap_lib.arch.steps.datasets import Datasets, datasets
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError
from recap_lib.core.step import source, step
from recap_lib.core.store import (
    Store,
    is_stored,
    load_json,
    load_tensors,
    make_key,
    save_json,
    save_tensors,
)
from recap_lib.core.store.checksums import checksummed_folder
from recap_lib.encoders.weights import locate, model_files
from recap_lib.params.captioning import Augment, CaptionParams, CaptionSettings, Schedule, Start

if TYPE_CHECKING:
    from recap_lib.arch.models.methods import ModelSpec

# Encoders take hours, and features are keyed by their files. So their keys leave out the code for
# as long as it is the pinned code, which is known to give this version's results.
VERSION, PINNED_CODE = 1, "6f91aa45b6c358592911886f090a9f23"
NAMES = {"random": "Random", "ss": "SS", "mtl": "MTL", "mic": "MIC", "mtl_mic": "MTL+MIC"}


@dataclass(frozen=True)
class Pretraining:
    store: Store
    key: str
    spec: "ModelSpec"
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
        tasks = 3 if self.spec.cpc else len(self.spec.classes) + bool(self.spec.captions)
        return tasks * self.training[0].steps if self.training else 0

    @cached_property
    def log(self) -> dict[str, Any]:
        """The `TrainingLog` of a finished job. A `share` of 0 means that it kept its start."""
        return load_json(self.folder / "training.json")


def pretrain_and_store(job: Pretraining) -> None:
    from recap_lib.arch.models import methods, training

    model, log = methods.build(job.spec, job.seed), training.TrainingLog(best_loss=0)
    if job.training:
        resumed = load_tensors(job.checkpoint) if is_stored(job.checkpoint) else None
        if resumed:
            print(f"Resuming at step {resumed[1]['step']}", flush=True)
        save = partial(save_tensors, job.checkpoint)
        log = training.pretrain(model, *job.training, job.seed, resumed, save)
    else:
        methods.settle_norms(model, job.seed)
    with checksummed_folder(job.folder) as folder:
        methods.save_model(model, folder, log.share)
        unused = () if job.spec.start else ("share", "judged")  # the file is in features' keys
        fields = {name: value for name, value in asdict(log).items() if name not in unused}
        save_json(folder / "training.json", fields)
    job.checkpoint.unlink(missing_ok=True)


@dataclass(frozen=True)
class StartEncoder:
    folder: Path
    digest: str
    settings: Start


@source(settings=["start"])
def start_encoder(
    params: CaptionParams, store: Store, folder: Path
) -> tuple[StartEncoder | None, dict[str, Any]]:
    """Find `start.encoder`. Without one, the other settings of `start` do not count."""
    if not (settings := params.settings.start).encoder:
        return None, {}
    found = locate(settings.encoder)
    if found.parent.resolve() == (folder / "encoders").resolve():
        raise RecapError(
            f"start.encoder: this run would replace {settings.encoder} with what it trains. Give "
            "the new run another cohort.name, or start from a copy of that folder."
        )
    digest = store.digest(*model_files(found))
    contents = {f"start.{name}": value for name, value in settings} | {"start.encoder": digest}
    return StartEncoder(found, digest, settings), contents


@source(needs=[datasets, start_encoder])
def pretraining_sets(
    datasets: Datasets, start: StartEncoder | None
) -> tuple[Datasets, dict[str, Any]]:
    """The datasets that are trained on; with a start, also those that choose the checkpoint."""
    used = {d.name: d for d in datasets if d.pretrain or (d.evaluate and start)}
    contents = [(name, dataset.key, dataset.pretrain) for name, dataset in used.items()]
    return Datasets(used), {"the datasets of pre-training": contents}


@dataclass(frozen=True)
class Trainer:
    """A method may be trained `without` one patch set, and without any copies of its images."""

    datasets: Datasets
    start: StartEncoder | None
    settings: CaptionSettings  # those of pre-training
    store: Store

    @property
    def controls(self) -> tuple[str, ...]:
        """Training from scratch is set beside the untrained network."""
        return () if self.start else ("random",)

    @cached_property
    def captions(self) -> CheckedDataset | None:
        """All bags that MIC learns from, as one dataset."""
        captioned = self.datasets.for_pretraining("captions")
        return pooled(captioned).required() if captioned else None

    def _patch_sets(self, without: CheckedDataset | None) -> list[CheckedDataset]:
        datasets = self.datasets.for_pretraining("classes")
        if not without:
            return datasets
        apart = (d.apart_from(without) for d in datasets if d.name != without.name)
        return [dataset for dataset in apart if dataset.data.examples]

    def why_not(self, method: str, without: CheckedDataset | None = None) -> str:
        """Why a method cannot be pre-trained; "" if it can."""
        classes, captions = self._patch_sets(without), self.datasets.for_pretraining("captions")
        if "mic" in method and not captions:
            return "there are no captions to pre-train on"
        if method != "mic" and not classes and not (method == "random" and captions):
            return f"there is no {'other ' * bool(without)}patch set to pre-train on"
        return ""

    def _judges(
        self, trained_on: Sequence[CheckedDataset], without: CheckedDataset | None
    ) -> list[CheckedDataset]:
        """The set that was left out; or else those that were not trained on, or else them all."""
        datasets, names = self.datasets.evaluated(), {dataset.name for dataset in trained_on}
        unseen = [dataset for dataset in datasets if dataset.name not in names]
        chosen = [without] if without and trained_on else unseen or datasets
        judges = (dataset.never_tested(datasets) for dataset in chosen)
        return [j for j in judges if j.data.having("train") and j.data.having("validation")]

    def plan(
        self, method: str, without: CheckedDataset | None = None, repeat: int = 0
    ) -> Pretraining:
        """Each `repeat` has a seed of its own, and the same splits."""
        from recap_lib.arch.models.methods import ModelSpec
        from recap_lib.arch.models.starting import StartingPoint

        if reason := self.why_not(method, without):
            raise RecapError(
                f"{NAMES[method]} cannot run: {reason}. Add to cohort.captions or cohort.classes."
            )
        settings, seed, start = self.settings, self.settings.seed + repeat, None
        captions = self.captions if method in {"mic", "mtl_mic", "random"} else None
        uses_classes = method != "mic" and not (method == "random" and captions)
        classes = [d.required() for d in self._patch_sets(without)] if uses_classes else []
        captioner = settings.captioner if captions else None
        cpc = settings.cpc if method == "ss" else None
        schedule = settings.pretrain.schedule(method)
        training = None if method == "random" else (schedule, settings.augment)
        data = captions and captions.key, [(dataset.name, dataset.key) for dataset in classes]
        key = make_key("pretrain", VERSION, data, settings.network, captioner, cpc, training, seed)
        if training and self.start:
            judges = self._judges(classes, without)
            start = StartingPoint(self.start.folder, self.start.settings, [j.data for j in judges])
            inputs = self.start.digest, self.start.settings.model_dump(exclude={"encoder"})
            key = make_key("started", 1, key, make_key("start", 1, inputs, [j.key for j in judges]))
        if (code := code_key(pretrain_and_store)) != PINNED_CODE:
            key = make_key("edited", code, key)
        bags, patch_sets = captions.data if captions else None, [d.data for d in classes]
        spec = ModelSpec(settings.network, bags, captioner, patch_sets, cpc, start)
        return Pretraining(self.store, key, spec, training, seed)

    def run(self, jobs: Iterable[Pretraining]) -> None:
        """Those that are not yet stored, the longest first."""
        ordered = sorted(jobs, key=lambda job: -job.batches)
        tasks = {job.folder: partial(pretrain_and_store, job) for job in ordered}
        self.store.fill(tasks, "Pre-training", on_gpu=True)

    def trained(self, methods: Iterable[str]) -> dict[str, Pretraining]:
        """These methods, trained on all the data."""
        jobs = {method: self.plan(method) for method in methods}
        self.run(jobs.values())
        return jobs


@step(
    needs=[pretraining_sets, start_encoder],
    settings=[
        *(f"pretrain.{key}" for key in (*Schedule.model_fields, "steps_for")),
        *("network", "captioner", "cpc", "augment", "seed"),
    ],
)
def trainer(
    datasets: Datasets, start: StartEncoder | None, params: CaptionParams, store: Store
) -> Trainer:
    """All that pre-training needs but the method."""
    return Trainer(datasets, start, params.settings, store)


def possible_methods(study: Any) -> set[str]:
    """Those of `pretrain.methods` for which the params name the data."""
    captions, classes = study.cohort.pretrains_on("captions"), study.cohort.pretrains_on("classes")
    possible = {"ss": classes, "mtl": classes, "mic": captions, "mtl_mic": captions and classes}
    return {method for method in study.settings.pretrain.methods if possible[method]}
