"""What a reader sees in place of a model's, a class's or a column's name in the params."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

from recap_lib.names import MAJORITY, MODELS

TITLES = {name: model.title.rstrip("*") for name, model in MODELS.items()}
TITLES |= {MAJORITY: "Majority guess"}
_CHOSEN: ContextVar[Mapping[str, str]] = ContextVar("names", default=MappingProxyType({}))


@contextmanager
def displayed_as(names: Mapping[str, str]) -> Iterator[None]:
    """Those of `settings.display`, while a step that declares them runs."""
    token = _CHOSEN.set({key_of(name): title for name, title in names.items()})
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def key_of(name: object) -> str:
    return str(name).casefold().replace(" ", "_")


def class_title(name: object) -> str:
    """A number, such as a fold's, is no class."""
    return _CHOSEN.get().get(key_of(name), name) if isinstance(name, str) else str(name)


def model_title(name: str) -> str:
    return _CHOSEN.get().get(key_of(name), TITLES.get(name, name))


def column_title(name: str) -> str:
    """For the middle of a sentence."""
    plain = name.removeprefix("report.").replace("_", " ")
    is_stage = plain in ("t", "n", "m")
    return _CHOSEN.get().get(key_of(name), plain.upper() if is_stage else plain)


def listed(items: Iterable[object], most: int = 100, word: str = "and") -> str:
    """As in a sentence: "a, b and c"."""
    names = [*map(str, items)]
    *first, last = names if len(names) <= most else [*names[:most], f"{len(names) - most} more"]
    return f"{', '.join(first)} {word} {last}" if first else last


def capitalised(text: str) -> str:
    """Unless its first word has a capital further on, as pT and mRNA do."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text
