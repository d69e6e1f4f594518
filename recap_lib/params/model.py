"""Every setting of a slide cohort, with its default. docs/params.md explains them.

Each computation has an object of its own, because a result's key hashes that whole object.
"""

import re
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from recap_lib.core.errors import suggest
from recap_lib.names import MODELS, TASKS
from recap_lib.params.base import Named, Shared, Strict, Values, WordList, Words, as_list, as_values
from recap_lib.params.fields import Classes, OwnFields, is_field
from recap_lib.params.validation import Selection, Threshold, as_changes, as_selections

MAX_GRID = 1000


def _known_task(name: str) -> str:
    if name not in TASKS:
        raise PydanticCustomError("unknown_name", suggest(name, [*TASKS, "captioning"]))
    return name


def _known_model(name: str) -> str:
    if name not in MODELS and not re.fullmatch(r"\w+(\.\w+)+", name):
        advice = "A class of yours is named with its file, as in my_models.MaxPool."
        raise PydanticCustomError("unknown_name", f"{suggest(name, MODELS)} {advice}")
    return name


def _known_encoding(name: str) -> str:
    try:
        b" ".decode(name, "ignore")
    except LookupError:
        raise ValueError(f"'{name}' is no text encoding. Give one such as cp1252") from None
    return name


def _horizons(years: tuple[float, ...]) -> tuple[float, ...]:
    if not years or not all(0.01 <= year <= 50 for year in years):
        raise ValueError("give one or more numbers of years, from 0.01 to 50, such as [0.5, 1, 3]")
    return tuple(sorted({round(year, 3) for year in years}))


Horizons = Annotated[
    tuple[float, ...],
    BeforeValidator(lambda given: as_values(as_list(given))),
    AfterValidator(_horizons),
]
ModelName = Annotated[Words, AfterValidator(_known_model)]
Selections = Annotated[dict[Words, Selection], BeforeValidator(as_selections)]

Column = Literal[
    "slide_id", "case_id", "label", "time_days", "time_months", "time_years", "event", "censored",
    "age", "sex", "stage", "specimen", "hospital", "mpp",
]  # fmt: skip
ReportColumn = Literal["case_id", "text", "line", "report_id", "report_date", "slide_id"]


class Synthetic(Strict):
    """Asks for the cohort's files to be generated."""

    patients: int = Field(default=150, ge=2, le=10_000)
    seed: int = Field(default=0, ge=0)


class Cohort(Named):
    task: Annotated[Words, AfterValidator(_known_task)] = "subtype"
    table: Annotated[str, BeforeValidator(lambda given: "" if given is None else given)] = ""
    clinical: Words | tuple[Words, ...] | None = None
    encoding: Annotated[Words, AfterValidator(_known_encoding)] | None = None
    columns: dict[Column, Words] = {}
    labels_by: Literal["patient", "slide"] = "patient"
    recode: dict[Words, Annotated[dict[Words, str], BeforeValidator(as_changes)]] = {}
    select: Selections = {}
    order: Annotated[WordList, BeforeValidator(lambda given: as_values(as_list(given)))] = ()
    covariates: WordList = ()
    known_at_baseline: WordList = ()
    normal_slides: bool = False
    endpoint: Words | None = None
    horizons_years: Horizons = (1, 2, 5)
    slides: Words | None = None
    features: Words | None = None
    features_are: Words | None = None
    mpp: float | None = Field(default=None, ge=0.05, le=10)
    masks: Words | None = None
    annotations: Words | None = None
    reports: Words | None = None
    report_columns: dict[ReportColumn, Words] = {}
    classes: Classes = {}
    fields: OwnFields = {}
    redact: WordList = ()
    synthetic: Synthetic | None = None
    tcga: Literal["rcc", "nsclc", "brca", "brca_regions", "archive"] | None = None
    credit: Words | None = None

    ADDED = {"order": (), "covariates": (), "endpoint": None, "horizons_years": (1, 2, 5)}
    ADDED |= {"known_at_baseline": (), "normal_slides": False, "recode": {}, "report_columns": {}}
    ADDED |= {"fields": {}, "labels_by": "patient"}

    @property
    def from_fields(self) -> dict[str, str]:
        """Those of `columns` that are read from the reports."""
        named = {ours: theirs.lower() for ours, theirs in self.columns.items()}
        return {ours: theirs for ours, theirs in named.items() if is_field(theirs)}

    @property
    def table_recoding(self) -> dict[str, dict[str, str]]:
        """That of the columns which are not read from the reports."""
        return {k: v for k, v in self.recode.items() if not (is_field(k) or k in self.from_fields)}

    def paths(self, key: str) -> tuple[str, ...]:
        """What a key such as `clinical` names: none, one or several."""
        given = getattr(self, key) or ()
        return (given,) if isinstance(given, str) else given

    @property
    def embeds(self) -> bool:
        """With `features` beside them, slides are only the backdrop of heatmaps."""
        return self.features is None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.slides is None and self.features is None:
            raise ValueError("give either `slides` or `features`: the folder that holds them")
        if self.masks and self.features:
            raise ValueError("`masks` cannot change `features` made elsewhere. Remove one of them")
        if self.classes and not self.reports:
            raise ValueError("`classes` are read from reports. Give `reports` too")
        if others := sorted(self.from_fields.keys() - {"label", "stage"}):
            raise ValueError(
                f"`columns` cannot read {others[0]} from reports. Give a table's column"
            )
        if self.classes and "label" in self.from_fields:
            raise ValueError("`classes` and `columns` both read the label from reports. Keep one")
        if (self.synthetic or self.tcga) and not self.table:
            raise ValueError("`synthetic` and `tcga` need `table`: where to write it")
        if self.synthetic and not (self.slides and self.reports):
            raise ValueError("`synthetic` needs `slides` and `reports`: where to write them")
        return self


class Tissue(Strict):
    mpp: float = Field(default=8.0, ge=1, le=128)
    median_px: int = Field(default=5, ge=1, le=99)
    saturation: int = Field(default=8, ge=0, le=254)
    closing_px: int = Field(default=5, ge=1, le=99)
    min_area_mm2: float = Field(default=0.01, ge=0)
    min_hole_mm2: float = Field(default=0.01, ge=0)
    remove_pen: bool = True
    keep_pale: bool = True
    mask_classes: dict[Words, Literal["keep", "cut"]] = {}

    ADDED = {"keep_pale": False, "mask_classes": {}}

    @field_validator("median_px", "closing_px")
    @classmethod
    def _odd(cls, size: int) -> int:
        if size % 2 == 0:
            raise ValueError("use an odd number, so that the filter has a centre")
        return size


class Patches(Strict):
    size: int = Field(default=256, ge=16, le=4096)
    mpp: float = Field(default=0.5, ge=0.05, le=32)
    min_tissue: float = Field(default=0.25, gt=0, le=1)
    budget: int | None = Field(default=None, ge=1)

    ADDED = {"budget": None}


class Encoder(Strict):
    image: Words = "vinid/plip"
    text: Words = "vinid/plip"
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    projected: bool = False

    ADDED = {"projected": False}


class Prompt(Strict):
    source: Literal["microscopic", "morphology", "whole"] = "microscopic"


class Text(Strict):
    max_tokens: int = Field(default=256, ge=8, le=8192)


class Folds(Strict):
    k: int = Field(default=5, ge=2)
    group_by: Words = "case_id"
    validation: float = Field(default=0.2, gt=0, le=0.5)
    file: Words | None = None
    seed: int | None = Field(default=None, ge=0, lt=2**31)
    holdout: Selections = {}

    ADDED = {"seed": None, "holdout": {}}


class Fit(Strict):
    """What all trained networks share."""

    steps: int = Field(default=1500, ge=1)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=1e-3, gt=0)
    width: int = Field(default=128, ge=2)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    validate_every: int = Field(default=20, ge=1)
    patience: int = Field(default=25, ge=1)
    tolerance: float = Field(default=0.0, ge=0)
    patches: int | None = Field(default=None, ge=1)

    ADDED = {"patches": None, "tolerance": 0}


class Train(Fit):
    models: Annotated[tuple[ModelName, ...], BeforeValidator(as_list)] = ("mean", "abmil", "recap")

    grid: dict[Words, Annotated[tuple[float, ...], BeforeValidator(as_values)]] = {}
    seed: int | None = Field(default=None, ge=0, lt=2**31)
    seeds: int = Field(default=1, ge=1, le=100)
    balance: bool = False

    ADDED = Fit.ADDED | {"seed": None, "seeds": 1, "balance": False}

    @model_validator(mode="after")
    def _valid_grid(self) -> Self:
        for name, values in self.grid.items():
            if name not in Fit.model_fields or not values:
                raise ValueError(
                    f"grid.{name} must be a list of values for one of {', '.join(Fit.model_fields)}"
                )
        if prod(map(len, self.grid.values())) > MAX_GRID:
            raise ValueError(f"grid has more than {MAX_GRID:,} combinations. List fewer values")
        try:
            self.candidates()
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(
                f"grid.{first['loc'][0]} cannot be {first['input']:g}. {first['msg']}"
            ) from None
        return self

    @field_validator("models")
    @classmethod
    def _distinct(cls, models: tuple[ModelName, ...]) -> tuple[ModelName, ...]:
        if not models:
            raise ValueError("name at least one model")
        return tuple(dict.fromkeys(models))

    @property
    def fit(self) -> Fit:
        """What one fit depends on, so that adding a model or a seed retrains no other."""
        return Fit(**self.model_dump(include={*Fit.model_fields}))

    def candidates(self) -> list[Fit]:
        """`fit` at each point of the grid."""
        points = (
            dict(zip(self.grid, point, strict=True)) for point in product(*self.grid.values())
        )
        return [Fit.model_validate(self.fit.model_dump() | point) for point in points]


class Recap(Strict):
    """What only the report-guided networks use."""

    ADDED = {"scale": "printed"}

    scale: Literal["unit_mean", "printed"] = "unit_mean"
    top_k: float = Field(default=0.7, gt=0, le=1)
    align_weight: float = Field(default=0.4, ge=0, lt=1)
    temperature: float = Field(default=0.1, gt=0)
    token_pooling: Literal["mean", "max"] = "mean"
    selection: Literal["top", "random", "first", "last"] = "top"
    head: Literal["similarity", "mean", "abmil", "transmil"] = "similarity"
    report_alone: float = Field(default=0.25, ge=0, le=1)


class MiZero(Strict):
    names: dict[Words, Values] = {}
    top_k: int = Field(default=10, ge=1)


class Ablations(Strict):
    model: Literal["recap", "recap_plus"] = "recap"
    tables: Annotated[
        tuple[Literal["2", "3", "4", "5", "7"], ...],
        BeforeValidator(lambda given: as_values(as_list(given))),
    ] = ("2", "3", "4", "5", "7")
    encoders: WordList = ()
    extra: dict[Words, dict[str, Any]] = {}
    seeds: int | None = Field(default=None, ge=1)

    ADDED = {"seeds": None}


class Efficiency(Strict):
    patches: int = Field(default=13_907, ge=16)
    tokens: int = Field(default=77, ge=1)
    width: int = Field(default=512, ge=2)


class Heatmaps(Strict):
    model: ModelName | None = None
    cases: WordList = ()
    word: Words | None = None
    marks: WordList = ()
    min_points: int = Field(default=1, ge=1)
    budget: int = Field(default=0, ge=0)


class Predict(Strict):
    run: Words | None = None


class Screen(Strict):
    labels: WordList = ()
    by: Words | None = None


class Display(Strict):
    names: dict[Words, Words] = {}
    show: Annotated[tuple[ModelName, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="before")
    @classmethod
    def _flat(cls, given: Any) -> Any:
        """A name may stand alone, or under a heading such as `models` or `classes`."""
        if not isinstance(given, dict):
            return given
        groups = (v if isinstance(v, dict) else {k: v} for k, v in given.items() if k != "show")
        names = {str(name): shown for group in groups for name, shown in group.items()}
        return {"names": names, "show": given.get("show", ())}


class Settings(Shared):
    tissue: Tissue = Tissue()
    tissue_by_slide: dict[Words, dict[str, Any]] = {}
    patches: Patches = Patches()
    encoder: Encoder = Encoder()
    prompt: Prompt = Prompt()
    text: Text = Text()
    folds: Folds = Folds()
    train: Train = Train()
    recap: Recap = Recap()
    mi_zero: MiZero = MiZero()
    ablations: Ablations = Ablations()
    efficiency: Efficiency = Efficiency()
    heatmaps: Heatmaps = Heatmaps()
    threshold: Threshold = Threshold()
    predict: Predict = Predict()
    screen: Screen = Screen()
    display: Display = Display()

    ADDED = {"threshold": Threshold(), "screen": Screen(), "display": Display()}

    @property
    def folds_seed(self) -> int:
        return self.seed if self.folds.seed is None else self.folds.seed

    @property
    def training_seeds(self) -> range:
        first = self.seed if self.train.seed is None else self.train.seed
        return range(first, first + self.train.seeds)

    def tissue_for(self, slide_id: str) -> Tissue:
        return Tissue(**self.tissue.model_dump() | self.tissue_by_slide.get(slide_id, {}))


class Params(Strict):
    cohort: Cohort
    settings: Settings = Settings()
