"""A hash of the code behind classes and functions, wherever they were defined.

It is taken from the compiled code, since a class from a notebook's cell has no source file, and a
file on disk need not be what was imported. Comments and docstrings do not count. The functions,
classes and values that the code names do, unless they belong to another installed package.
"""

import ast
import copyreg
import dis
import hashlib
import importlib.util
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

METHOD_PACKAGES = ("recap_lib.mil.", "recap_lib.tasks.")  # of ours, only these decide a fit
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))
# A task's members that check, score or describe, and take no part in a fit.
NOT_IN_A_FIT = re.compile(
    r"check.*|describe.*|.*scores|.*warnings|.*metrics?(_name)?|plots|tables|wording|note|guess|"
    r"outcome|lacks|colour_bar|evidence|pairs|cut|read_labels|balanced|_facts"
)
MACHINERY = {"_abc_impl", "_compiled_call_impl"}


def fingerprint(*roots: Any, library: bool = True) -> str:
    """Without `library`, only the user's own code counts, so an update of ReCAP changes nothing."""
    return Walk(roots, library).digest


def source_fingerprint(model: type) -> str:
    """The same of the user's code, from its text, so that every Python gives it. "" without one."""
    try:
        return Walk((model,), library=False, from_source=True).digest
    except (OSError, SyntaxError):
        return ""


def location(module: Any) -> Path | None:
    """A module's file, or a package's folder if it has no __init__.py."""
    members = getattr(module, "__dict__", {})
    place = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
    return Path(place) if isinstance(place, str) and Path(place).is_absolute() else None


def is_installed(place: Path | None) -> bool:
    """Whether a module came with Python or with a package."""
    if place is None or str(place).startswith(INSTALLED):
        return True
    return bool({*place.parts} & {"site-packages", "dist-packages"})


def import_from_source(name: str) -> ModuleType:
    """It leaves no compiled file, which would hide an edit made within the same second."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = before


class Walk:
    """Visits everything that `roots` refer to."""

    def __init__(
        self, roots: tuple[Any, ...], library: bool = True, from_source: bool = False
    ) -> None:
        homes = {getattr(root, "__module__", None) or "" for root in roots}
        # A root's package is read even if it is installed: it may be the user's.
        self._packages = {home.partition(".")[0] for home in homes} - {"", "torch"}
        self._packages -= sys.stdlib_module_names
        self._homes, self._library, self._from_source = homes, library, from_source
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        self.user_modules: set[str] = set()
        self.user_files: dict[str, str] = {}  # by the qualified name of each function
        self.digest = hashlib.sha256(repr(self._describe(roots)).encode()).hexdigest()[:32]

    def _follows(self, name: str | None) -> bool:
        name = name or "__main__"
        if (package := name.partition(".")[0]) == "recap_lib":
            return self._library and (name.startswith(METHOD_PACKAGES) or name in self._homes)
        module = sys.modules.get(name)
        users = not is_installed(location(module))
        if module is None or name == "__main__" or package in self._packages or users:
            self.user_modules.add(name)
            return True
        return False

    def _describe(self, value: Any) -> Any:
        """Plain data that changes when `value` does."""
        if type(value) in (type(None), str, bytes, bool, int, float, complex):
            return value
        if type(value) is tuple:
            return [self._describe(item) for item in value]
        if type(value) in (set, frozenset):
            return "set", self._describe(tuple(sorted(value, key=repr)))
        if id(value) in self._seen:
            return "seen", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._describe(self._parts(value))

    def _parts(self, value: Any) -> Any:
        """What an object is made of."""
        match value:
            case type() if self._follows(value.__module__):
                members = {k: v for k, v in vars(value).items() if _is_code_or_setting(k, v)}
                if value.__module__.startswith("recap_lib.tasks."):
                    members = {k: v for k, v in members.items() if not NOT_IN_A_FIT.fullmatch(k)}
                return value.__bases__, *sorted(members.items())
            case type():
                return value.__module__.partition(".")[0], value.__qualname__
            case FunctionType() if self._follows(value.__globals__.get("__name__")):
                if value.__globals__.get("__name__") in self.user_modules:
                    self.user_files[value.__code__.co_qualname] = value.__code__.co_filename
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, defaults, vars(value), *_named_by(value, self._from_source)
            case FunctionType():  # it may be another package's decorator around the user's code
                inner = [vars(value).get(name) for name in ("__wrapped__", "registry")]
                package = value.__globals__["__name__"].partition(".")[0]
                return package, value.__qualname__, value.__name__, *inner
            case ModuleType() if self._follows(value.__name__):
                return tuple((k, v) for k, v in sorted(vars(value).items()) if k[:2] != "__")
            case ModuleType():
                return value.__name__
            case CodeType() if self._from_source:
                return _tokens(value)
            case CodeType():
                count = value.co_argcount + value.co_kwonlyargcount
                return value.co_varnames[:count], _disassembled(value)
            case MethodType():
                return value.__func__, value.__self__
            case staticmethod() | classmethod():
                return value.__func__
            case property():
                return value.fget, value.fset
            case cached_property():
                return value.func
        return _contents(value)


def _contents(value: Any) -> Any:
    if type(value) is list:
        return "list", *value
    if type(value) in (dict, MappingProxyType):
        return "dict", *value.items()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.Tensor):
            return value.detach().cpu().double().numpy()
        if isinstance(value, torch.jit.ScriptFunction | torch.jit.ScriptModule):
            return value.code
    if "__wrapped__" in getattr(value, "__dict__", ()):  # such as a cached function
        return type(value), {k: v for k, v in vars(value).items() if k != "__doc__"}
    try:  # what a copy of it would be made from
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say, which decide no result
        return type(value)
    if isinstance(state, str):
        return state
    return tuple(tuple(part) if isinstance(part, Iterator) else part for part in state)


def _named_by(function: FunctionType, by_name: bool = False) -> Iterator[Any]:
    """The globals that a function reads, its closure, and the user's files that it imports.
    Their order in the compiled code differs between Pythons, and `by_name` does not."""
    imported, steps = "", [*_all_instructions(function.__code__)]
    if by_name:
        loads = {step for step in steps if step[0] == "LOAD_GLOBAL"}
        steps = sorted(loads) + [step for step in steps if step[0].startswith("IMPORT")]
    for operation, name in steps:
        if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            yield function.__globals__[name]
        elif operation == "IMPORT_NAME":
            yield _users_module(imported := name)
        elif operation == "IMPORT_FROM":
            yield _users_module(f"{imported}.{name}")
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _is_code_or_setting(name: str, member: Any) -> bool:
    """Not what Python itself keeps in a class, such as its docstring."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(member, FunctionType | classmethod | staticmethod)
    return name not in MACHINERY


def _tokens(code: CodeType) -> tuple[str, ...]:
    """A function's words and signs, with each line's depth, and without comments or docstring."""
    lines = inspect.getsource(code).splitlines()
    tree = ast.parse("\n".join(["if 1:", *(f" {line}" for line in lines)]))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return tuple(re.findall(r"\n +|\w+|[^\s'\"]", ast.unparse(tree)))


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
        places = spec and [spec.origin, *(spec.submodule_search_locations or ())]
        if any(
            place and Path(place).is_absolute() and not is_installed(Path(place))
            for place in places or ()
        ):
            return import_from_source(name)
    return None
