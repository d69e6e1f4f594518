"""A model's class by its name, and the models of `train.models`."""

import importlib
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from recap_lib.core.errors import RecapError, no_such
from recap_lib.core.files import home
from recap_lib.core.fingerprint import fingerprint, import_from_source, location
from recap_lib.core.step import source, step
from recap_lib.names import MODELS
from recap_lib.params import Params

if TYPE_CHECKING:
    from recap_lib.mil.model import Method

USERS_CODE = "the code of your models"
_STUDY_FOLDERS: set[Path] = set()  # that this process has imported from
Classes = dict[str, "type[Method]"]


@source(settings=["train.models"])
def users_models(params: Params) -> tuple[Classes, dict[str, Any]]:
    """Import the user's classes that `train.models` names. Without any, torch is not needed."""
    users = {name: model_named(name) for name in params.settings.train.models if name not in MODELS}
    code = fingerprint(*users.values(), library=False) if users else None
    return users, {USERS_CODE: code}


@step(needs=[users_models], settings=["train.models"])
def listed_models(users: Classes, params: Params) -> Classes:
    """Each of `train.models`."""
    return {name: users.get(name) or model_named(name) for name in params.settings.train.models}


def model_named(name: str) -> "type[Method]":
    if name in MODELS:
        return resolve_name(MODELS[name].where)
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
    return checked_model(getattr(module, class_name))


def checked_model(model: Any) -> "type[Method]":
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
