"""The word lists that ship beside this module."""

import re
from functools import cache
from pathlib import Path

import yaml

FILES = sorted(Path(__file__).parent.glob("*.yaml"))


@cache
def words(name: str) -> tuple[str, ...]:
    """The list under one top-level key of any file."""
    return tuple(_lists()[name])


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Any of a list of patterns, in any letter case."""
    return re.compile("|".join(words(name)), re.I)


def any_of(texts: set[str]) -> str:
    """A pattern for the longest of these texts. Without any, it matches nothing."""
    return "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)"


@cache
def _lists() -> dict[str, list[str]]:
    texts = (file.read_text(encoding="utf-8") for file in FILES)
    return {k: v for text in texts for k, v in yaml.load(text, yaml.BaseLoader).items()}
