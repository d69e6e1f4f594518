"""Every setting of the ARCH track, with its default. docs/arch.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from recap_lib.params.base import Named, Shared, Strict, WordList, Words, as_list, as_values
from recap_lib.params.model import ModelName

Method = Literal["ss", "mtl", "mic", "mtl_mic"]
Distinct = AfterValidator(lambda items: tuple(dict.fromkeys(items)))
Listed = BeforeValidator(lambda value: as_values(as_list(value)))
Methods = Annotated[tuple[Method, ...], Listed, Distinct]
Share = Annotated[float, Field(ge=0, lt=1)]
Column = Literal["image", "caption", "bag", "label", "split", "group", "keep"]


class DatasetSource(Strict):
    """Where a dataset is. A path alone, or a list of them, will do."""

    path: Annotated[tuple[Words, ...], BeforeValidator(as_values), Field(min_length=1)]
    images: Words | None = None
    slides: Words | None = None  # a folder: the table then lists whole slides, to cut tiles from
    columns: dict[Column, Words] = {}
    pretrain: bool = True
    evaluate: bool = False  # a row of Table 1 even without `pretrain`

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | list | tuple) else value


class SyntheticBags(Strict):
    """Asks for every dataset to be generated, under `output`."""

    bags: int = Field(default=600, ge=10, le=100_000)
    patches: int = Field(default=400, ge=20, le=100_000)
    seed: int = Field(default=0, ge=0)


class CaptionCohort(Named):
    task: Literal["captioning"]
    captions: dict[Words, DatasetSource] = {}
    classes: dict[Words, DatasetSource] = {}
    masks: dict[Words, DatasetSource] = {}
    figures: Annotated[tuple[Words, ...], BeforeValidator(as_values)] = ()
    synthetic: SyntheticBags | None = None
    credit: Words | None = None

    @model_validator(mode="after")
    def _some_data(self) -> Self:
        sets = [*self.captions.items(), *self.classes.items(), *self.masks.items()]
        if bool(self.synthetic) == bool(sets or self.figures):
            raise ValueError(
                "give either `synthetic`, or data under `captions`, `classes`, `masks` or `figures`"
            )
        if len(dict(sets)) < len(sets):
            raise ValueError("two datasets have one name. Give each its own")
        if any(source.slides for source in (self.classes | self.masks).values()):
            raise ValueError("only a dataset under `captions` can be cut from `slides`")
        if len({source.path for source in self.classes.values()}) < len(self.classes):
            raise ValueError("two `classes` have one path, so neither could be left out. Keep one")
        return self

    def pretrains_on(self, kind: Literal["captions", "classes"]) -> bool:
        return bool(self.synthetic) or any(d.pretrain for d in getattr(self, kind).values())


class SplitShares(Strict):
    validation: float = Field(default=0.15, gt=0, le=0.4)
    test: float = Field(default=0.25, gt=0, le=0.5)


class Panels(Strict):
    journals: WordList = ()
    min_side_px: int = Field(default=64, ge=8)


class Tiles(Strict):
    size: int = Field(default=256, ge=32, le=4096)
    mpp: float = Field(default=0.5, ge=0.05, le=32)
    min_tissue: float = Field(default=0.5, gt=0, le=1)
    per_slide: int = Field(default=32, ge=1)
    per_bag: int = Field(default=4, ge=1)


class Backbone(Strict):
    image_px: int = Field(default=224, ge=32, le=1024, multiple_of=32)
    channels: int = Field(default=64, ge=4, le=128)
    precision: Literal["fp32", "bf16"] = "fp32"


class Captioner(Strict):
    width: int = Field(default=512, ge=8, multiple_of=8)
    layers: int = Field(default=1, ge=1)
    dropout: Share = 0.1
    vocabulary: int = Field(default=10_000, ge=300)
    max_tokens: int = Field(default=30, ge=4, le=1024)


class Augment(Strict):
    min_crop: float = Field(default=0.2, gt=0, le=1)
    jitter: Share = 0.4
    hue: float = Field(default=0.1, ge=0, le=0.5)
    noise: float = Field(default=0.3, ge=0, le=1)
    jpeg: float = Field(default=0.3, ge=0, le=1)


class Cpc(Strict):
    grid: int = Field(default=7, ge=3, le=15)


class Schedule(Strict):
    steps: int = Field(default=500_000, ge=1)
    batch_images: int = Field(default=32, ge=4)
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=1e-4, ge=0)
    validate_every: int | None = Field(default=None, ge=1)
    patience: int = Field(default=10, ge=1)


class Pretrain(Schedule):
    methods: Methods = ("ss", "mtl", "mic", "mtl_mic")
    steps_for: dict[Method, Annotated[int, Field(ge=1)]] = {}
    seeds: int = Field(default=1, ge=1, le=100)

    ADDED = {"seeds": 1}

    def schedule(self, method: str) -> Schedule:
        """One method's schedule, so that adding a method retrains no other."""
        steps = next((n for name, n in self.steps_for.items() if name == method), self.steps)
        return Schedule(**self.model_dump(include={*Schedule.model_fields}) | {"steps": steps})


class Start(Strict):
    """Without an `encoder`, training is from scratch, and the rest is not read."""

    encoder: Words | None = None
    frozen_steps: int = Field(default=100, ge=1)
    rate: float = Field(default=0.1, gt=0, le=1)
    freeze_norms: bool = True
    shares: Annotated[
        tuple[Annotated[float, Field(gt=0, le=1)], ...],
        Listed,
        AfterValidator(lambda shares: tuple(sorted({*shares}))),
        Field(min_length=1),
    ] = (0.5, 1)

    def shares_at(self, step: int) -> tuple[float, ...]:
        """Of the trained weights. While the encoder is frozen, it is the start."""
        return self.shares if step > self.frozen_steps else (0,)


class Probe(Strict):
    dropouts: Annotated[tuple[Share, ...], Listed, Field(min_length=1)] = (0, 0.25, 0.5)
    width: int = Field(default=512, ge=2)
    steps: int = Field(default=5000, ge=1)


class Transfer(Strict):
    imagenet: Words = "timm/resnet18.a1_in1k"


class Bridge(Strict):
    params: Words | None = None
    methods: Methods = ()
    models: Annotated[tuple[ModelName, ...], Listed, Distinct, Field(min_length=1)] = ("abmil",)


class Describe(Strict):
    beam: int = Field(default=5, ge=1, le=100)
    bags: int = Field(default=3, ge=1, le=20)
    words: WordList = ()


class Subspace(Strict):
    network: Backbone = Backbone()
    wraps: Literal["encoder", "all"] = "encoder"
    steps: int = Field(default=10_000, ge=1)
    batch_images: int = Field(default=32, ge=4)
    learning_rate: float = Field(default=1e-3, gt=0)
    step_length: float = Field(default=2.5, gt=0)


class Dimension(Subspace):
    sizes: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        Listed,
        AfterValidator(lambda sizes: tuple(sorted({*sizes}))),
        Field(min_length=1),
    ] = (10, 100, 1000, 10_000, 100_000)
    datasets: WordList = ()

    @property
    def subspace(self) -> Subspace:
        return Subspace(**self.model_dump(exclude={"sizes", "datasets"}))


class CaptionSettings(Shared):
    splits: SplitShares = SplitShares()
    panels: Panels = Panels()
    tiles: Tiles = Tiles()
    network: Backbone = Backbone()
    captioner: Captioner = Captioner()
    augment: Augment = Augment()
    cpc: Cpc = Cpc()
    pretrain: Pretrain = Pretrain()
    start: Start = Start()
    probe: Probe = Probe()
    transfer: Transfer = Transfer()
    bridge: Bridge = Bridge()
    describe: Describe = Describe()
    dimension: Dimension = Dimension()

    @model_validator(mode="after")
    def _encoder_trains(self) -> Self:
        methods = self.pretrain.methods + self.bridge.methods
        steps = min((self.pretrain.schedule(method).steps for method in methods), default=0)
        if self.start.encoder and 0 < steps <= self.start.frozen_steps:
            raise ValueError(
                f"the encoder would stay frozen for all {steps} steps. Lower start.frozen_steps, "
                "or raise pretrain.steps"
            )
        return self


class CaptionParams(Strict):
    cohort: CaptionCohort
    settings: CaptionSettings = CaptionSettings()
