"""Cached results, each under a key that says everything it was computed from."""

from recap_lib.core.store.checksums import STORE_FOLDER
from recap_lib.core.store.damage import is_damaged, is_stored, set_aside
from recap_lib.core.store.formats import (
    FORMAT_VERSION,
    Damaged,
    create_h5,
    load_json,
    load_tensors,
    open_h5,
    save_json,
    save_tensors,
)
from recap_lib.core.store.keys import make_key
from recap_lib.core.store.store import Store

__all__ = [
    "FORMAT_VERSION",
    "STORE_FOLDER",
    "Damaged",
    "Store",
    "create_h5",
    "is_damaged",
    "is_stored",
    "load_json",
    "load_tensors",
    "make_key",
    "open_h5",
    "save_json",
    "save_tensors",
    "set_aside",
]
