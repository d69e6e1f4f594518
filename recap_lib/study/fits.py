"""One model trained on one fold: its key, its training, and its stored file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recap_lib.core.parallel import run_all
from recap_lib.core.store import Store, is_stored, load_tensors, make_key, save_tensors
from recap_lib.params import Fit, Recap
from recap_lib.study.examples import Example, bag_reader
from recap_lib.study.recipes import Recipe, model_named
from recap_lib.study.tokens import read_tokens
from recap_lib.study.workspace import Study
from recap_lib.tasks import Task

if TYPE_CHECKING:
    from recap_lib.mil.fitted import Fitted
    from recap_lib.mil.model import Method

Stored = tuple[dict[str, np.ndarray], dict[str, Any]]
Changed = Mapping[str, Sequence[Sequence[Example]]]  # by name: for each draw, altered patients


class ClassPrompts(NamedTuple):
    keys: tuple[tuple[str, ...], ...]  # for each class, its prompts' tokens
    top_k: int


@dataclass(frozen=True, eq=False, repr=False)
class Job:
    """Everything that a fit depends on. Settings that its model does not use are None."""

    recipe: Recipe
    task: Task
    fold: int
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    test: tuple[Example, ...]
    seed: int | None = None
    fit: Fit | None = None
    recap: Recap | None = None
    parts: tuple["Job", ...] = ()
    class_prompts: ClassPrompts | None = None

    @property
    def depends_on_seed(self) -> bool:
        return self.seed is not None or any(part.depends_on_seed for part in self.parts)

    @cached_property
    def key(self) -> str:
        people = [list(map(vars, role)) for role in (self.train, self.validation, self.test)]
        settings = self.seed, self.fit, self.recap, self.class_prompts
        parts = [part.key for part in self.parts]
        return make_key("fit", self.recipe.code, self.task.identity, people, settings, parts)


def fit_path(store: Store, key: str) -> Path:
    return store.path("fits", key, ".safetensors")


def load_fit(store: Store, key: str) -> Stored:
    """Tensors `weights.*`, and the predictions for `validation` and `test`; and their details."""
    return load_tensors(fit_path(store, key))


def fit_and_store(store: Store, job: Job) -> str:
    from recap_lib.mil.training import train

    model: Any = job.recipe.model
    training, validation, test = map(bag_reader(store), (job.train, job.validation, job.test))
    task = job.task.in_units(job.task.units_of([bag.target for bag in training]))
    for bags in (training, validation):
        bags[:] = [replace(bag, target=task.as_trained(bag.target)) for bag in bags]
    if job.fit and job.seed is not None:
        settings = job.fit, job.recap or Recap(), job.seed, job.recipe.loss
        fitted: Fitted = train(model, task, training, validation, *settings)
    else:
        fitted = model.fit(task, training, validation, **_further_inputs(store, job))
    tensors = {f"weights.{name}": array for name, array in fitted.weights.items()}
    details = fitted.details | {"model": job.recipe.name, "classes": job.task.classes}
    for role, bags in (("validation", validation), ("test", test)):
        tensors[role], details[role] = fitted.predict(bags), [bag.case_id for bag in bags]
    if task.units:
        details["units"] = task.units
    if job.parts:
        details["parts"] = [part.key for part in job.parts]
    save_tensors(fit_path(store, job.key), tensors, details)
    return job.key


def _further_inputs(store: Store, job: Job) -> dict[str, Any]:
    if job.class_prompts:
        vectors = [
            np.concatenate([read_tokens(store, key, pooled=True) for key in keys])
            for keys in job.class_prompts.keys
        ]
        return {"class_prompts": vectors, "top_k": job.class_prompts.top_k}
    return {"parts": [load_fitted(store, part) for part in job.parts]} if job.parts else {}


def load_fitted(store: Store, job: Job) -> "Fitted":
    return open_fit(job.recipe.model, job.task, job.key, partial(load_fit, store))


def open_fit(
    model: "type[Method]", task: Task, key: str, load: Callable[[str], Stored]
) -> "Fitted":
    """The class comes from the caller: a stored file never names code to import."""
    from recap_lib.mil.fitted import Fitted
    from recap_lib.mil.model import Model
    from recap_lib.mil.training import FittedNetwork

    tensors, details = load(key)
    task = task.in_units(details.get("units", ()))
    weights = {
        name.removeprefix("weights."): array
        for name, array in tensors.items()
        if name.startswith("weights.")
    }
    if issubclass(model, Model):
        return FittedNetwork(task, weights, details, model=model)
    assert issubclass(model, Fitted)
    parts = zip(model.joins, details.get("parts", ()), strict=True)
    return model(
        task, weights, details, [open_fit(model_named(n), task, k, load) for n, k in parts]
    )


def predict_changed(study: Study, requests: Sequence[tuple[Job, Changed]]) -> list[dict[str, Any]]:
    """For each fit, by name: its predictions [draws, patients, outputs] for altered patients."""
    store, paths, missing = study.store, [], {}
    for job, changed in requests:
        people = {name: [[*map(vars, draw)] for draw in draws] for name, draws in changed.items()}
        paths.append(
            path := store.path(
                "swaps",
                make_key("swaps", job.recipe.code_now(study), job.key, people),
                ".safetensors",
            )
        )
        if not is_stored(path):
            missing[path] = partial(_predict_and_store, store, job, changed, path)
    what = "Swapping reports and slides"
    run_all([*missing.values()], study.settings.compute, what, store.root, on_gpu=True)
    return [load_tensors(path)[0] for path in paths]


def _predict_and_store(store: Store, job: Job, changed: Changed, path: Path) -> None:
    fitted, read = load_fitted(store, job), bag_reader(store)
    tensors = {
        name: np.stack([fitted.predict(read(draw)) for draw in draws])
        for name, draws in changed.items()
    }
    save_tensors(path, tensors, {})
