"""Each prompt's token features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.files import resolve
from recap_lib.core.step import source, step
from recap_lib.core.store import Store, load_tensors, make_key, save_tensors
from recap_lib.encoders.weights import model_files
from recap_lib.params import Compute, Params, Text
from recap_lib.steps.data.encoder import encoder_key
from recap_lib.steps.data.prompts import Prompts, prompts

if TYPE_CHECKING:
    from recap_lib.encoders.text import TextEncoder

VERSION = 2


@source(settings=["encoder.text"])
def text_encoder(params: Params, store: Store) -> tuple[str, dict[str, Any]]:
    """A hub's model counts by its name: it is downloaded only if a model reads tokens."""
    folder = resolve(name := params.settings.encoder.text)
    return name, {
        "the text encoder": store.digest(*model_files(folder)) if folder.is_dir() else name
    }


@dataclass(frozen=True)
class Tokens:
    """Texts are encoded when they are first needed."""

    prompts: Prompts
    encoder: str
    settings: Text
    store: Store

    def keys(self, texts: Iterable[str]) -> dict[str, str]:
        """The key of each text's token features. Equal texts are encoded once."""
        store, settings = self.store, self.settings
        folder, encoder = encoder_key(store, self.encoder)
        keys = {text: make_key("tokens", VERSION, encoder, settings, text) for text in texts}
        jobs = {
            _path(store, key): partial(_encode, _path(store, key), text, settings, folder, encoder)
            for text, key in keys.items()
        }
        in_this_process = replace(store, compute=Compute())  # quicker than starting workers
        in_this_process.fill(jobs, "Embedding prompts", on_gpu=True)
        return keys

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per patient: how many `tokens` were encoded and were `cut`, and their `key`."""
        texts = self.prompts.table["prompt"]
        keys = texts.map(self.keys(texts))
        records = [load_tensors(_path(self.store, key))[1] for key in keys]
        tokens, cut = [len(r["pieces"]) for r in records], [r["cut"] for r in records]
        return pd.DataFrame({"tokens": tokens, "cut": cut, "key": keys})

    def of_patient(self, case_id: str) -> pd.DataFrame:
        """[T, D], indexed by the tokens' text."""
        prompt = self.prompts.table.at[case_id, "prompt"]
        tensors, record = load_tensors(_path(self.store, self.keys([prompt])[prompt]))
        return pd.DataFrame(tensors["features"], record["pieces"])


@step(needs=[prompts, text_encoder], settings=["text"])
def tokens(prompts: Prompts, encoder: str, params: Params, store: Store) -> Tokens:
    """Encode the prompts."""
    return Tokens(prompts, encoder, params.settings.text, store)


def read_tokens(store: Store, key: str, pooled: bool = False) -> np.ndarray:
    """[T, D]; or if `pooled`, the whole prompt's one vector [1, D]."""
    tensors = load_tensors(_path(store, key))[0]
    return tensors["pooled"][None] if pooled else tensors["features"]


def _path(store: Store, key: str) -> Path:
    return store.path("tokens", key, ".safetensors")


@lru_cache(maxsize=1)
def _encoder(folder: Path, key: str) -> "TextEncoder":
    from recap_lib.encoders.text import TextEncoder

    return TextEncoder(folder)


def _encode(path: Path, text: str, settings: Text, folder: Path, encoder: str) -> None:
    encoded = _encoder(folder, encoder)(text, settings.max_tokens)
    record = {"pieces": encoded.pieces, "cut": encoded.cut}
    save_tensors(path, {"features": encoded.features, "pooled": encoded.pooled}, record)
