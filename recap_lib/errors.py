"""Errors that the user can act on. Each message gives the cause, then the remedy."""

import difflib
from collections.abc import Iterable


class RecapError(Exception):
    """Bad input or a missing prerequisite."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: in a notebook, show the message without our call stack."""
        return [f"{type(self).__name__}: {self}"]


class SlideError(RecapError):
    """One slide cannot be used. It becomes a `failed` row and the cohort goes on."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or all of them."""
    choices = list(choices)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
