"""A model with its loss, found by name or given as a class, and the code that both stand for."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from recap_lib.core.errors import RecapError, no_such
from recap_lib.core.files import home
from recap_lib.core.parallel import send_by_value
from recap_lib.names import MAJORITY, MODELS
from recap_lib.study.fingerprint import Walk, fingerprint, import_from_source, location
from recap_lib.study.labels import labels_are_read
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.mil.model import Method

USERS_CODE = "the code of your models"  # in `study.read`
_STUDY_FOLDERS: set[Path] = set()  # that this process has imported from


@dataclass(frozen=True)
class Recipe:
    name: str  # in tables
    model: "type[Method]"
    loss: Callable[..., Any] | None  # None for the task's
    code: str  # the fingerprint of the model, its loss, its task and their training

    @property
    def is_network(self) -> bool:
        from recap_lib.mil.model import Model

        return issubclass(self.model, Model)

    @property
    def is_users(self) -> bool:
        """Whether the class or the loss is not built in."""
        return self.loss is not None or not self.model.__module__.startswith("recap_lib.")

    def code_now(self, study: Study) -> str:
        """It differs from `code` once a notebook has changed something that the model reads."""
        return _code(study, self.model, self.loss) if self.is_users else self.code


def recipe_for(
    study: Study, model: Any, loss: Callable[..., Any] | None = None, name: str | None = None
) -> Recipe:
    """`model` is a built-in name, `file.Class` in the study folder, or a class."""
    from recap_lib.mil.model import Model

    if isinstance(model, Recipe):
        return replace(model, code=model.code_now(study))
    chosen = model_named(model) if isinstance(model, str) else _checked(model)
    if chosen.without_reports and (not study.cohort.reports or labels_are_read(study)):
        name, chosen = name or getattr(model, "__name__", model), chosen.without_reports
    if not name:
        name = model if isinstance(model, str) else chosen.__name__
        if name in (*MODELS, MAJORITY) and (loss is not None or not isinstance(model, str)):
            name = f"my {name}"
    if loss is not None and (
        isinstance(loss, type) or not callable(loss) or not issubclass(chosen, Model)
    ):
        raise RecapError(
            f"{name} cannot be trained with that loss. A loss is a function of (logits, target), "
            "or an instance such as CrossEntropyLoss(), and only a network takes one."
        )
    return Recipe(name, chosen, loss, _code(study, chosen, loss))


def _code(study: Study, model: type, loss: Any) -> str:
    from recap_lib.mil.model import Model
    from recap_lib.mil.training import train

    walk = Walk((model, loss, study.task_class, train if issubclass(model, Model) else None))
    send_by_value(walk.user_modules)  # or a worker would import the file, which may have changed
    return walk.digest


@once
def listed(study: Study) -> dict[str, Recipe]:
    """The models of `train.models`."""
    recipes = {name: recipe_for(study, name) for name in study.settings.train.models}
    if users := [recipe.model for recipe in recipes.values() if recipe.is_users]:
        study.read[USERS_CODE] = fingerprint(*users, library=False)
    return recipes


def note_users_code(study: Study) -> None:
    if any(name not in MODELS for name in study.settings.train.models):  # or torch is not needed
        listed(study)


def model_named(name: str) -> "type[Method]":
    if name in MODELS:
        return resolve_name(f"recap_lib.mil.{MODELS[name].where}")
    if "." not in name:
        raise no_such("built-in model", name, MODELS)
    module_name, _, class_name = name.rpartition(".")
    try:
        module = _import_afresh(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        files = [file.stem for file in sorted(home().glob("*.py"))] or ["none: create it"]
        raise no_such(f"file in {home()} for the model {name}:", module_name, files) from None
    if not hasattr(module, class_name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise no_such(f"class in {module_name} named", class_name, classes)
    return _checked(getattr(module, class_name))


def _checked(model: Any) -> "type[Method]":
    from recap_lib.mil.fitted import Fitted
    from recap_lib.mil.model import Model

    if isinstance(model, Model):
        raise RecapError(
            f"Give the class {type(model).__name__}, not an instance: each fold builds its own."
        )
    if not (isinstance(model, type) and issubclass(model, Model | Fitted)):
        raise RecapError(
            f"{getattr(model, '__name__', model)} is no model. Give a built-in name, or a subclass "
            "of recap_lib.Model."
        )
    return model


def _import_afresh(name: str) -> Any:
    """The study folder's files are read as they are now, whatever was imported before."""
    _STUDY_FOLDERS.add(home())
    sys.path[:] = [str(home()), *(entry for entry in sys.path if entry != str(home()))]
    for key, module in list(sys.modules.items()):
        if any(_is_in(folder, key, module) for folder in _STUDY_FOLDERS):
            del sys.modules[key]
    importlib.invalidate_caches()
    return import_from_source(name)


def _is_in(folder: Path, name: str, module: Any) -> bool:
    package, place = name.partition(".")[0], location(module)
    if place is None or package in ("recap_lib", "__main__", "__mp_main__"):
        return False
    return place == folder / f"{package}.py" or place.is_relative_to(folder / package)
