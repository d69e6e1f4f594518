"""Patients as training examples: keys into the store, and the bags that they open into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list, no_such
from recap_lib.core.store import Store
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.covariates import covariates
from recap_lib.study.embed import embed_slides, read_slide_coords
from recap_lib.study.features import FeatureReader
from recap_lib.study.labels import labels_are_read
from recap_lib.study.per_slide import usable
from recap_lib.study.prompts import prompts
from recap_lib.study.recipes import listed, model_named
from recap_lib.study.tokens import embed_texts, read_tokens
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag
    from recap_lib.mil.model import Method

CACHE_BYTES = 2**30


@dataclass(frozen=True)
class Example:
    """One patient. A field that a model does not read stays empty, and so out of its key."""

    case_id: str
    label: int = 0  # the number of their class
    target: Any = None  # None if they have no label
    features: tuple[str, ...] = ()  # a key per slide
    size: int = 0  # patches in all
    prompt: str = ""
    tokens: str | None = None  # a key
    has_report: bool = False
    pooled: bool = False  # whether the model reads the prompt's one vector, and not its tokens
    covariates: tuple[tuple[str, float | str | None], ...] = ()

    def with_report_of(self, other: "Example") -> "Example":
        return replace(self, prompt=other.prompt, tokens=other.tokens, has_report=other.has_report)

    def with_slides_of(self, other: "Example") -> "Example":
        return replace(self, features=other.features, size=other.size)


def models_may_read_reports(study: Study) -> bool:
    """Not where the labels were read from them. New patients are still predicted with theirs."""
    return bool(study.cohort.reports and (study.trained or not labels_are_read(study)))


def uses_tokens(study: Study) -> bool:
    """Whether the cohort has reports, and a model that needs their token features."""
    models = (recipe.model for recipe in listed(study).values())
    return models_may_read_reports(study) and any(model.reads_tokens() for model in models)


def bag_slides(study: Study) -> pd.DataFrame:
    """The usable slides with their `case_id`, in the order in which they fill each bag."""
    return usable(embed_slides(study)).merge(slide_table(study)[["slide_id", "case_id"]])


@once
def _with_slides(study: Study) -> dict[str, Example]:
    task, table = study.task, patients(study)
    known = table[table["label"].isin(task.classes)]
    targets = task.targets(known).tolist() if len(known) else []
    labelled = {
        case: (task.classes.index(label), tuple(target) if isinstance(target, list) else target)
        for case, label, target in zip(known.index, known["label"], targets, strict=True)
    }
    slides = bag_slides(study).groupby("case_id").agg({"key": tuple, "patches": "sum"})
    return {
        case: Example(case, *labelled.get(case, (0, None)), keys, int(size))
        for case, keys, size in slides.itertuples()
    }


def examples(
    study: Study, model: "str | type[Method] | None" = None, *, unlabelled: bool = False
) -> dict[str, Example]:
    """The labelled patients with a usable slide, with what `model` reads of each.

    Every model gets the same patients, so that their scores can be compared.
    """
    people = _with_slides(study)
    if not unlabelled:
        people = {case: person for case, person in people.items() if person.target is not None}
        _check_trainable(study, {study.task.classes[person.label] for person in people.values()})
    if model is None:
        return people
    model = model_named(model) if isinstance(model, str) else model
    fields: dict[str, Any] = {} if model.reads_any("patches") else {"features": (), "size": 0}
    by_case: dict[str, pd.Series] = {}
    if model.reads_report():
        by_case["has_report"] = prompts(study)["description"] != ""
        texts = prompts(study)["description" if _reads_description(study, model) else "prompt"]
    if model.reads_any("words"):
        by_case["prompt"] = texts
    if model.reads_tokens():
        by_case["tokens"] = texts.map(embed_texts(study, texts))
        fields["pooled"] = not model.reads_any("tokens")
    if model.reads_any("covariates"):
        by_case["covariates"] = _covariate_rows(study)
    rows = pd.DataFrame(by_case).to_dict("index")
    return {case: replace(p, **fields, **rows.get(case, {})) for case, p in people.items()}


def _reads_description(study: Study, model: "type[Method]") -> bool:
    """Or the age, sex and site that open a prompt would count as the report's gain."""
    as_trained = not study.trained or study.trained.get("description_alone", False)
    return model.reads_any("covariates") and as_trained


@once
def _covariate_rows(study: Study) -> pd.Series:
    table = covariates(study).astype(object)
    rows = table.where(table.notna(), None).to_dict("index")
    return pd.Series({case: (*row.items(),) for case, row in rows.items()})


def _check_trainable(study: Study, labels: set[str]) -> None:
    if needs := study.task.lacks(labels):
        lost = sorted({*patients(study)["label"]} - labels - {""})
        cause = f", and no patient of {format_list(lost)} has one" if lost else ""
        raise RecapError(
            f"Training needs {needs}, with a usable slide{cause}. Mend the failed slides in "
            "slides.csv."
        )


def check_case(study: Study, case_id: str) -> None:
    """It is an error, with the reason, if this is no patient with a usable slide."""
    if case_id in _with_slides(study):
        return
    if case_id not in patients(study).index:
        raise no_such("patient", case_id, patients(study).index)
    slides = embed_slides(study).merge(slide_table(study)[["slide_id", "case_id"]])
    first = slides[slides["case_id"] == case_id].iloc[0]
    raise RecapError(f"{case_id} has no usable slide. {first['slide_id']}: {first['reason']}")


def patient_bag(study: Study, case_id: str, model: "str | type[Method] | None" = None) -> "Bag":
    """With what `model` reads; or else with the prompt, which is encoded if its tokens are read."""
    check_case(study, case_id)
    (bag,) = bag_reader(study.store)([examples(study, model, unlabelled=True)[case_id]])
    slides = bag_slides(study).query("case_id == @case_id")
    if slides["placed"].all():
        corners = [read_slide_coords(study, slide)[0] for slide in slides["slide_id"]]
        bag = replace(bag, coords=np.concatenate(corners))
    if model is not None:
        return bag
    row = prompts(study).loc[case_id]
    bag = replace(bag, prompt=row["prompt"], has_report=row["description"] != "")
    bag = replace(bag, covariates=dict(_covariate_rows(study)[case_id]))

    def tokens() -> np.ndarray:
        return read_tokens(study.store, embed_texts(study, [bag.prompt])[bag.prompt])

    return replace(bag, read_tokens=tokens) if study.cohort.reports else bag


@lru_cache(maxsize=1)
def bag_reader(store: Store) -> "BagReader":
    """One for the process, so that a cohort's many fits read its small bags once."""
    return BagReader(store)


class BagReader:
    """Opens examples into bags. The first `CACHE_BYTES` stay in memory; the rest are re-read.

    Batches are drawn at random, so keeping the first to come does as well as any eviction rule.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._read = FeatureReader(store)
        self._kept: dict[object, np.ndarray] = {}
        self._room = CACHE_BYTES

    def __call__(self, people: Sequence[Example]) -> list["Bag"]:
        from recap_lib.mil.bags import Bag

        return [
            Bag(
                _Patches(self, person.features),
                person.size,
                partial(self._tokens, person.tokens, person.pooled) if person.tokens else None,
                person.prompt,
                person.has_report,
                person.target,
                person.label,
                person.case_id,
                covariates=dict(person.covariates),
            )
            for person in people
        ]

    def _get(self, key: object, read: Callable[[], np.ndarray]) -> np.ndarray:
        if key in self._kept:
            return self._kept[key]
        array = read()
        if array.nbytes <= self._room:
            self._kept[key] = array
            self._room -= array.nbytes
        return array

    def _tokens(self, key: str, pooled: bool) -> np.ndarray:
        return self._get((key, pooled), partial(read_tokens, self._store, key, pooled))

    def patches(self, keys: tuple[str, ...]) -> np.ndarray:
        return self._get(keys, lambda: _joined([self._read(key) for key in keys]))

    def rows(self, keys: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
        """Of these slides' patches, end to end."""
        if keys in self._kept:
            return self._kept[keys][rows]
        parts, first = [], 0
        for key in keys:
            end = first + self._read.size(key)
            if len(inside := rows[(first <= rows) & (rows < end)]):
                parts.append(self._read(key, inside - first))
            first = end
        return _joined(parts)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass(frozen=True)
class _Patches:
    """A bag's `read_features`, which can also read only some `rows`."""

    reader: BagReader
    keys: tuple[str, ...]

    def __call__(self) -> np.ndarray:
        return self.reader.patches(self.keys)

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return self.reader.rows(self.keys, rows)
