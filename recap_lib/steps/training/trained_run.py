"""What a finished run must remember in order to predict new patients: trained.json."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from recap_lib.cohort.known_values import KnownValues
from recap_lib.core.errors import RecapError, suggest
from recap_lib.core.fingerprint import fingerprint, source_fingerprint
from recap_lib.core.store import is_damaged, load_json, load_tensors
from recap_lib.core.store.checksums import sha256
from recap_lib.names import MODELS
from recap_lib.stats.familiarity import Familiarity
from recap_lib.stats.signature import MIN_PROFILE_CORRELATION, Signature, has_main_axes
from recap_lib.steps.data.models import Classes, model_named
from recap_lib.steps.training.fits import Stored, open_fit
from recap_lib.tasks import Task

if TYPE_CHECKING:
    from recap_lib.mil.fitted import Fitted

FILE = "trained.json"
PYTHON = ".".join(platform.python_version_tuple()[:2])  # another compiles the same code otherwise


@dataclass(frozen=True, kw_only=True)
class TrainedRun:
    """A default is what holds for a run from before that field was stored."""

    folder: Path = Path()
    params: dict[str, Any] = field(default_factory=dict)
    synthetic: bool
    classes: Sequence[str]
    class_counts: dict[str, int] = field(default_factory=dict)
    labels_were_read: bool = False
    scores: Sequence[dict[str, Any]] = ()  # rows of metrics.csv
    threshold: dict[str, Any] | None = None  # its `setting`, what it is `of`, and by `models`

    models: dict[str, list[str]]  # the keys of each one's fits
    files: dict[str, str]  # by key, the name in models/
    checksums: dict[str, str] = field(default_factory=dict)  # of an export's files, by that name
    seeds: dict[str, int] = field(default_factory=dict)
    code: dict[str, dict[str, str]] = field(default_factory=dict)  # as `code_of` gives it

    redact: Sequence[str]
    tests: Sequence[str] = ()
    hospitals: Sequence[str]
    demographics: Sequence[str]  # the prompt's fields that most patients had
    description_alone: bool = False
    rare_words: Sequence[str] | None = None  # of the vocabularies; an export leaves them out
    rare_words_dropped: bool = False
    covariates: dict[str, Any] = field(default_factory=dict)  # each one's kind
    covariate_values: dict[str, dict[str, Any]] | None = None

    encoders: dict[str, dict[str, str]]  # for `image` and `text`, its `key` and `folder`
    encoder_variant: str = ""
    made_by: str
    width: int
    norm: float = 0
    profile: list[float]
    has_main_axes: bool | None = None
    min_correlation: float = MIN_PROFILE_CORRELATION
    familiarity: str | None = ""  # a file in models/; None if the patients were too few

    patients: Sequence[str]
    patient_count: int
    slides: Sequence[str]  # hashes of the training slides' files
    contents: Sequence[str] = ()  # and of their features
    features: Sequence[str] = ()  # their keys in the store

    @classmethod
    def read(cls, folder: Path) -> "TrainedRun":
        if not (folder / FILE).exists():
            runs = [file.parent.name for file in sorted(folder.parent.glob(f"*/{FILE}"))]
            hint = f" {suggest(folder.name, runs)}" if runs else ""
            raise RecapError(
                f"{folder} is not a finished run: it has no {FILE}. Give the folder of one, such "
                f"as runs/demo, or finish it with `recap run FILE train`.{hint}"
            )
        if is_damaged(folder / FILE):
            raise RecapError(f"{folder / FILE} is damaged. Copy it again, or train the run again.")
        record = load_json(folder / FILE)
        record.setdefault("patient_count", len(record["patients"]))
        record["folder"] = folder
        run = cls(**{part.name: record[part.name] for part in fields(cls) if part.name in record})
        if lost := [name for name in run.model_files if not run._is_whole(name)]:
            raise RecapError(
                f"In {folder / 'models'}, these are missing or damaged: {', '.join(lost)}. They "
                "are links, so move a run with `recap export`; or train again, which computes "
                "only these."
            )
        return run

    def _is_whole(self, name: str) -> bool:
        if not (file := self.model_files[name]).exists() or is_damaged(file):
            return False
        return name not in self.checksums or sha256(file) == self.checksums[name]

    def as_json(self) -> dict[str, Any]:
        return {
            part.name: getattr(self, part.name) for part in fields(self) if part.name != "folder"
        }

    @property
    def cohort(self) -> dict[str, Any]:
        return self.params["cohort"]

    @property
    def model_files(self) -> dict[str, Path]:
        names = filter(None, [*self.files.values(), self.familiarity])
        return {name: self.folder / "models" / name for name in names}

    def load(self, key: str) -> Stored:
        return load_tensors(self.folder / "models" / self.files[key])

    def fold_models(self, name: str, model: Any, task: Task) -> list["Fitted"]:
        return [open_fit(model, task, key, self.load) for key in self.models[name]]

    @cached_property
    def statistics(self) -> Familiarity | None:
        if not self.familiarity:
            return None
        return Familiarity.from_arrays(load_tensors(self.model_files[self.familiarity])[0])

    @property
    def signature(self) -> Signature:
        patches = self.statistics.patches if self.statistics else None
        if patches and not (
            has_main_axes(patches) if self.has_main_axes is None else self.has_main_axes
        ):
            patches = None
        return Signature(np.array(self.profile), patches, self.min_correlation)

    def values_of(self, covariate: str) -> KnownValues:
        if self.covariate_values is not None:
            return KnownValues(**self.covariate_values[covariate])
        fits = [self.load(key)[1] for key in self.files]
        designs = (fit.get("design") or fit.get("shape", {}).get("design") or () for fit in fits)
        columns = [column for design in designs for column in design]
        return KnownValues.of_design(covariate, self.covariates[covariate], columns)

    def classes_among(self, offered: Sequence[type]) -> Classes:
        """The class of each of its models that is built in, or is among those `offered`."""
        classes: dict[str, Any] = {}
        for name in self.models:
            code = self.code.get(name, {"built_in": name})
            if code.get("built_in") in MODELS:
                classes[name] = model_named(code["built_in"])
            elif namesakes := [model for model in offered if model.__name__ == code.get("class")]:
                classes[name] = self._unedited(code, namesakes)
        return classes

    def _unedited(self, code: dict[str, str], namesakes: list[type]) -> type:
        by = "fingerprint" if code["python"] == PYTHON else "source"
        if unchanged := [m for m in namesakes if code.get(by) and code_of(m).get(by) == code[by]]:
            return unchanged[-1]
        if not (code.get(by) and code_of(namesakes[-1]).get(by)):
            raise RecapError(
                f"{self.folder} was trained under Python {code['python']}, and under {PYTHON} "
                f"nothing tells whether {code['class']} has been edited since. Use Python "
                f"{code['python']}, or train again with the class in a file."
            )
        raise RecapError(
            f"{code['class']} has been edited since {self.folder} was trained, so its stored "
            "weights would mean something else. Undo the edit, or train again."
        )


def code_of(model: type) -> dict[str, str]:
    """Enough to know the class again."""
    if built_in := [name for name in MODELS if model_named(name) is model]:
        return {"built_in": built_in[0]}
    digest = fingerprint(model, library=False)
    source = source_fingerprint(model)
    return {"class": model.__name__, "fingerprint": digest, "python": PYTHON, "source": source}
