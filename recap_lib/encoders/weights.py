"""Finding an encoder's files, and loading them without any random stand-in."""

import re
from pathlib import Path
from typing import Any

from recap_lib.errors import RecapError, some
from recap_lib.files import resolve

SETTINGS_FILES = ["*.json", "*.txt", "*.model"]
WEIGHTS_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference


def locate(name: str) -> Path:
    """The folder of a model: `name` itself, or its hub snapshot, downloaded when first needed."""
    if (folder := resolve(name)).is_dir():
        if not _complete(folder):
            raise RecapError(
                f"The encoder folder {folder} needs config.json and its weights "
                "(model.safetensors or pytorch_model.bin). Save the model with save_pretrained."
            )
        return folder
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise RecapError(f"The encoder folder {folder} does not exist. Correct its path.")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    cause = "it has no safetensors or PyTorch weights"
    for cached in (True, False):  # a cached model needs no network, and never changes mid-study
        if not cached:
            print(f"Downloading {name}", flush=True)
        for weights in WEIGHTS_FILES:
            try:
                patterns = [*SETTINGS_FILES, weights]
                found = snapshot_download(name, allow_patterns=patterns, local_files_only=cached)
            except Exception as error:  # the hub client raises many kinds
                if not cached:
                    cause = str(error).strip().split("\n")[0].rstrip(".")
                    break
            else:
                if _complete(Path(found)):
                    return Path(found)
    raise RecapError(
        f"The encoder '{name}' is not a folder, and could not be downloaded ({cause}). Check the "
        "name and your connection, log in with `hf auth login` if the model is gated, or download "
        "it elsewhere and give its folder in encoder.image or encoder.text."
    )


def _complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and bool(_weights(folder))


def _weights(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS_FILES)), [])


def model_files(folder: Path) -> list[Path]:
    """The files that decide what the model computes."""
    settings = {file for pattern in SETTINGS_FILES for file in folder.glob(pattern)}
    return [*sorted(settings), *_weights(folder)]


def load_transformer(folder: Path, unused: tuple[str, ...] = ()) -> Any:
    """A transformers model in fp32. Only weights whose names start with `unused` may be absent."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, info = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
    except Exception as error:
        raise cannot_load(folder, "model", error) from error
    if missing := sorted(name for name in info["missing_keys"] if not name.startswith(unused)):
        raise RecapError(
            f"The encoder in {folder} lacks the weights {some(missing, 3)}, which would be left "
            "random. Use a complete checkpoint in the Hugging Face format."
        )
    return model.eval().requires_grad_(False)


def cannot_load(folder: Path, part: str, error: Exception) -> RecapError:
    cause = str(error).strip().split("\n")[0][:300]
    return RecapError(
        f"The {part} in {folder} cannot be loaded ({cause}). "
        "Download it again, or save it with save_pretrained."
    )
