"""The key of a stored result."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel


def make_key(step: str, version: int | str, *inputs: Any) -> str:
    """Hash a step's version, or its code's key, with its inputs: whole settings objects, parents'
    keys, plain data.

    Paths are refused, so that moving a file or a study never changes a key.
    """
    text = json.dumps([step, version, inputs], sort_keys=True, default=_settings_as_data)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _settings_as_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        added = getattr(value, "ADDED", {})
        return value.model_dump(exclude={k for k, v in added.items() if getattr(value, k) == v})
    raise TypeError(f"a {type(value).__name__} cannot be part of a key")
