"""One model trained on one fold: its key, its training, and its stored file."""

import linecache
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recap_lib.core.devices import is_out_of_memory
from recap_lib.core.errors import RecapError
from recap_lib.core.fingerprint import Walk
from recap_lib.core.parallel import send_by_value
from recap_lib.core.store import Store, load_tensors, make_key, save_tensors
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.bag_reader import Example, bag_reader
from recap_lib.steps.data.models import model_named
from recap_lib.steps.data.tokens import read_tokens
from recap_lib.tasks import Task

if TYPE_CHECKING:
    from recap_lib.mil.fitted import Fitted
    from recap_lib.mil.model import Method

Stored = tuple[dict[str, np.ndarray], dict[str, Any]]


@dataclass(frozen=True)
class Recipe:
    """A model with its loss, for one kind of task."""

    name: str  # in tables
    model: "type[Method]"
    loss: Callable[..., Any] | None  # None for the task's
    task: type[Task]
    code: str = ""  # its fingerprint when it was planned
    files: dict[str, str] = field(default_factory=dict, compare=False)  # of the user's functions

    @property
    def is_network(self) -> bool:
        from recap_lib.mil.model import Model

        return issubclass(self.model, Model)

    @property
    def is_users(self) -> bool:
        """Whether the class or the loss is not built in."""
        return self.loss is not None or not self.model.__module__.startswith("recap_lib.")

    def as_of_now(self) -> "Recipe":
        """With the fingerprint of the model, its loss, its task and their training. That differs
        from `code` once a notebook has changed something that the model reads."""
        from recap_lib.mil.training import train

        if self.code and not self.is_users:
            return self
        walk = Walk((self.model, self.loss, self.task, train if self.is_network else None))
        send_by_value(walk.user_modules)  # a worker would import a file that may have changed
        return replace(self, code=walk.digest, files=walk.user_files)


class ModelError(RecapError):
    """An exception in a user's own code. Its `args` are the model, the error, a file and a line."""

    def __str__(self) -> str:
        name, error, file, number = self.args
        line = linecache.getline(file, number).strip()  # a worker would not know a cell
        place = "its cell" if not Path(file).exists() else file
        return f"{name} failed in {place}, line {number}:\n    {line}\n{error}"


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
    teachers: tuple[Example, ...] = ()

    @property
    def depends_on_seed(self) -> bool:
        return self.seed is not None or any(part.depends_on_seed for part in self.parts)

    @cached_property
    def key(self) -> str:
        roles = self.train, self.validation, self.test, self.teachers
        people = [list(map(vars, role)) for role in roles]
        settings = self.seed, self.fit, self.recap, self.class_prompts
        parts = [part.key for part in self.parts]
        return make_key("fit", self.recipe.code, self.task.identity, people, settings, parts)


def fit_path(store: Store, key: str) -> Path:
    return store.path("fits", key, ".safetensors")


def load_fit(store: Store, key: str) -> Stored:
    """Tensors `weights.*`, and the predictions for `validation` and `test`; and their details."""
    return load_tensors(fit_path(store, key))


def fit_and_store(store: Store, job: Job) -> str:
    try:
        return _fit_and_store(store, job)
    except Exception as error:
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise RecapError(
                f"Training {job.recipe.name} ran out of GPU memory. Finished fits are kept. Stop "
                "what else uses the GPU; or set train.patches, lower train.width, or train on "
                "the CPU with RECAP_DEVICE=cpu."
            ) from error
        files = job.recipe.files
        places = [
            (file, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if (file := files.get(frame.f_code.co_qualname))
            and frame.f_code.co_filename in (file, "<dynamic-code>")  # as a worker gets it
        ]
        if isinstance(error, RecapError) or not places:
            raise
        cause = f"{type(error).__name__}: {error}"
        raise ModelError(job.recipe.name, cause, *places[-1]) from error


def _fit_and_store(store: Store, job: Job) -> str:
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
    if job.teachers:
        return {"teachers": bag_reader(store)(job.teachers)}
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
