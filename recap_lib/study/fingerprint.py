"""A hash of the code behind classes and functions, wherever they were defined.

It is taken from the compiled code, since a class from a notebook's cell has no source file, and a
file on disk need not be what was imported. Comments and docstrings do not count. The functions,
classes and values that the code names do, unless they belong to another installed package.
"""

import dis
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

METHOD_PACKAGES = ("recap_lib.mil.", "recap_lib.tasks.")  # of ours, only these decide a fit
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))
MACHINERY = {"_abc_impl", "_compiled_call_impl"}


def fingerprint(*roots: Any, library: bool = True) -> str:
    """Without `library`, only the user's own code counts, so an update of ReCAP changes nothing."""
    return Walk(roots, library).digest


def is_installed(file: str | None) -> bool:
    """Whether a module's file came with Python or with a package."""
    parts = {*Path(file or "").parts}
    return (
        not file or file.startswith(INSTALLED) or bool(parts & {"site-packages", "dist-packages"})
    )


class Walk:
    """Visits everything that `roots` refer to."""

    def __init__(self, roots: tuple[Any, ...], library: bool = True) -> None:
        homes = {getattr(root, "__module__", None) or "" for root in roots}
        # A root's package is read even if it is installed: it may be the user's.
        self._packages = {home.partition(".")[0] for home in homes} - {"", "torch"}
        self._packages -= sys.stdlib_module_names
        self._homes, self._library = homes, library
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        self.user_modules: set[str] = set()
        self.digest = hashlib.sha256(repr(self._describe(roots)).encode()).hexdigest()[:32]

    def _follows(self, name: str | None) -> bool:
        name = name or "__main__"
        if (package := name.partition(".")[0]) == "recap_lib":
            return self._library and (name.startswith(METHOD_PACKAGES) or name in self._homes)
        module = sys.modules.get(name)
        users = not is_installed(getattr(module, "__file__", None))
        if module is None or name == "__main__" or package in self._packages or users:
            self.user_modules.add(name)
            return True
        return False

    def _describe(self, value: Any) -> Any:
        """Plain data that changes when `value` does."""
        if value is None or isinstance(value, str | bytes | int | float | complex):
            return value
        if isinstance(value, tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if id(value) in self._seen:
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        match value:
            case type() | FunctionType() if not self._follows(value.__module__):
                return value.__module__.partition(".")[0], value.__qualname__
            case type():
                members = {k: v for k, v in vars(value).items() if _is_code_or_setting(k, v)}
                return self._describe((value.__bases__, *sorted(members.items())))
            case FunctionType():
                return self._function(value)
            case CodeType():
                return self._describe(_instructions(value))
            case MethodType():
                return self._describe((value.__func__, value.__self__))
            case staticmethod() | classmethod():
                return self._describe(value.__func__)
            case property():
                return self._describe((value.fget, value.fset))
            case cached_property():
                return self._describe(value.func)
            case ModuleType():
                return value.__name__
            case list():
                return self._describe(tuple(value))
            case Mapping():
                return self._describe(tuple(value.items()))
            case np.ndarray() if not value.dtype.hasobject:
                return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._describe(value.detach().cpu().double().numpy())
        if hasattr(value, "__wrapped__"):  # such as a cached function
            return self._describe(value.__wrapped__)
        try:
            state = value.__reduce_ex__(4)  # what a copy of it would be made from
        except Exception:  # a lock or an open file, say, which decide no result
            return self._describe(type(value))
        if isinstance(state, str):
            return state
        return self._describe(tuple(tuple(x) if isinstance(x, Iterator) else x for x in state))

    def _function(self, function: FunctionType) -> Any:
        instructions = list(_all_instructions(function.__code__))
        names = [name for operation, name in instructions if operation in GLOBAL_LOADS]
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                used.append(cell.cell_contents)
        used += [_users_module(name) for kind, name in instructions if kind == "IMPORT_NAME"]
        attributes = [name for operation, name in instructions if operation in ATTRIBUTE_LOADS]
        for module in used:  # grows as it goes, for a submodule
            if isinstance(module, ModuleType) and self._follows(module.__name__):
                members = (vars(module)[name] for name in attributes if name in vars(module))
                used += [new for new in members if not any(new is old for old in used)]
        defaults = function.__defaults__, function.__kwdefaults__
        return self._describe((function.__code__, defaults, *used))


GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")


def _is_code_or_setting(name: str, member: Any) -> bool:
    """Not what Python itself keeps in a class, such as its docstring."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(member, FunctionType | classmethod | staticmethod)
    return name not in MACHINERY


def _instructions(code: CodeType) -> tuple[Any, ...]:
    count = code.co_argcount + code.co_kwonlyargcount
    return (("parameters", code.co_varnames[:count]), *_disassembled(code))


@cache
def _disassembled(code: CodeType) -> tuple[tuple[str, Any], ...]:
    return tuple((step.opname, step.argval) for step in dis.get_instructions(code))


def _all_instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for operation, argument in _disassembled(code):
        yield operation, argument
        if isinstance(argument, CodeType):
            yield from _all_instructions(argument)


def _users_module(name: str) -> ModuleType | None:
    """A module that a function imports as it runs, if it is a file of the user's."""
    package = name.partition(".")[0]
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package) if package != "recap_lib" else None
        if spec and spec.has_location and not is_installed(spec.origin):
            return importlib.import_module(name)
    return None
