"""Errors that the user can act on. Each message gives the cause, then the remedy."""

import difflib
from collections.abc import Iterable

NAMES_FOLLOW = " By name: "


class RecapError(Exception):
    """Bad input or a missing prerequisite."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: in a notebook, show the message without our call stack."""
        return [f"{type(self).__name__}: {self}"]


class Stopped(KeyboardInterrupt):
    """The user has interrupted a long step."""

    def __str__(self) -> str:
        return "Stopped. Every finished slide and fit is kept: run it again to go on from there."

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class SlideError(RecapError):
    """One slide cannot be used. It becomes a `failed` row and the cohort goes on."""


def suggest(word: str, choices: Iterable[str], count: int = 1) -> str:
    """A sentence that names the `count` choices nearest to `word`, or else lists them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), by_lower_case, n=count):
        return f"Did you mean {' or '.join(repr(by_lower_case[name]) for name in nearest)}?"
    return f"Choose from: {format_list(by_lower_case.values(), 30)}."


def no_such(what: str, name: object, choices: Iterable[str]) -> RecapError:
    """The error for a wrong id or name."""
    return RecapError(f"There is no {what} {name!r}. {suggest(str(name), choices, 3)}")


def with_names(sentence: str, names: Iterable[object], most: int = 5) -> str:
    """For the names of files, or ids that the table lacks. They may be a person's, so the log
    shows them and `without_names` keeps them off a page."""
    return f"{sentence}{NAMES_FOLLOW}{format_list(names, most)}."


def without_names(sentence: str) -> str:
    return sentence.partition(NAMES_FOLLOW)[0]


def format_list(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
