"""The word lists that ship beside this module."""

from functools import cache
from pathlib import Path

import yaml

FILES = (Path(__file__).with_name("sections.yaml"), Path(__file__).with_name("terms.yaml"))


@cache
def words(name: str) -> tuple[str, ...]:
    """The list under one top-level key of either file."""
    return tuple(_lists()[name])


@cache
def _lists() -> dict[str, list[str]]:
    texts = (file.read_text(encoding="utf-8") for file in FILES)
    return {k: v for text in texts for k, v in yaml.load(text, yaml.BaseLoader).items()}
