"""Step 04, text: each prompt's token features."""

from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.core.parallel import run_all
from recap_lib.core.store import Store, is_stored, load_tensors, make_key, save_tensors
from recap_lib.params import Compute, Text
from recap_lib.study.image_encoder import encoder_key
from recap_lib.study.prompts import prompts
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.encoders.text import TextEncoder

VERSION = 2


def embed_texts(study: Study, texts: Iterable[str]) -> dict[str, str]:
    """The key of each text's token features. Equal texts are encoded once."""
    store, settings = study.store, study.settings.text
    folder, encoder = encoder_key(study, study.settings.encoder.text)
    keys = {text: make_key("tokens", VERSION, encoder, settings, text) for text in texts}
    tasks = [
        partial(_encode, store, key, text, settings, folder, encoder)
        for text, key in keys.items()
        if not is_stored(_path(store, key))
    ]
    in_this_process = Compute()  # quicker than starting workers
    run_all(tasks, in_this_process, "Embedding prompts", store.root, on_gpu=True)
    return keys


@once
def embed_prompts(study: Study) -> pd.DataFrame:
    """A row per patient: how many `tokens` were encoded, how many were `cut`, and their `key`."""
    texts = prompts(study)["prompt"]
    keys = texts.map(embed_texts(study, texts))
    records = [load_tensors(_path(study.store, key))[1] for key in keys]
    tokens = [len(record["pieces"]) for record in records]
    cut = [record["cut"] for record in records]
    return pd.DataFrame({"tokens": tokens, "cut": cut, "key": keys})


def read_tokens(store: Store, key: str, pooled: bool = False) -> np.ndarray:
    """[T, D]; or if `pooled`, the whole prompt's one vector [1, D]."""
    tensors = load_tensors(_path(store, key))[0]
    return tensors["pooled"][None] if pooled else tensors["features"]


def read_prompt_tokens(study: Study, case_id: str) -> pd.DataFrame:
    """One patient's token features [T, D], indexed by the tokens' text."""
    tensors, record = load_tensors(_path(study.store, embed_prompts(study).at[case_id, "key"]))
    return pd.DataFrame(tensors["features"], record["pieces"])


def _path(store: Store, key: str) -> Path:
    return store.path("tokens", key, ".safetensors")


@lru_cache(maxsize=1)
def _encoder(folder: Path, key: str) -> "TextEncoder":
    from recap_lib.encoders.text import TextEncoder

    return TextEncoder(folder)


def _encode(store: Store, key: str, text: str, settings: Text, folder: Path, encoder: str) -> str:
    tokens = _encoder(folder, encoder)(text, settings.max_tokens)
    record = {"pieces": tokens.pieces, "cut": tokens.cut}
    save_tensors(_path(store, key), {"features": tokens.features, "pooled": tokens.pooled}, record)
    return key
