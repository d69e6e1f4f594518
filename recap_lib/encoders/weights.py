"""Finding an encoder's files, and loading them with no weight left random."""

import importlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve

SETTINGS_FILES = ["*.json", "*.txt", "*.model", "meta.yaml"]
WEIGHTS_FILES = ["model*.safetensors", "pytorch_model*.bin"]  # in order of preference
VOCABULARIES = [["tokenizer.json"], ["vocab.txt"], ["*.model"], ["vocab.json", "merges.txt"]]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation
H_OPTIMUS = "vit_giant_patch14_reg4_dinov2", 224  # DINOv2's own takes 518 px
UNPROJECTED, OWN_NORMALISATION = "unprojected", "H-optimus normalisation"  # in the keys of features
GATED = ("mahmoodlab/", "paige-ai/", "bioptimus/")
# The side of the patches that each encoder's makers cut, all at 0.5 mpp, where it is not 256.
PATCH_PX = {"conch": 512, "virchow": 224, "virchow2": 224, "phikon": 224, "phikon-v2": 224}
PATCH_PX |= {"h-optimus-0": 224, "h-optimus-1": 224, "h0-mini": 224, "midnight": 224}


def locate(name: str) -> Path:
    """The folder of a model: `name` itself, or its hub snapshot, downloaded when first needed."""
    if (folder := resolve(name)).is_dir():
        if not _complete(folder):
            raise RecapError(
                f"The encoder folder {folder} needs config.json and its weights "
                "(model.safetensors or pytorch_model.bin, or every shard of them). Copy it again, "
                "or save the model with save_pretrained."
            )
        return folder
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise RecapError(f"The encoder folder {folder} does not exist. Correct its path.")
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    cause, refused = "", False
    for cached in (True, False):  # a cached model needs no network, and never changes mid-study
        if not cached:
            print(f"Downloading {name}", flush=True)
        for weights in WEIGHTS_FILES:
            try:
                patterns = [*SETTINGS_FILES, weights]
                snapshot = snapshot_download(name, allow_patterns=patterns, local_files_only=cached)
            except Exception as error:  # the hub client raises many kinds
                if not cached:
                    cause = str(error).strip().split("\n")[0].rstrip(".")
                    refused = isinstance(error, GatedRepoError)
                    break
            else:
                if not (lacking := _lacking_from_cache(Path(snapshot))):
                    return Path(snapshot)
                cause = f"the copy in {snapshot} lacks its {lacking}"
    if refused or name.lower().startswith(GATED):
        raise RecapError(
            f"The weights of '{name}' are gated, and could not be downloaded ({cause}). Ask for "
            f"access at https://huggingface.co/{name}, then log in with `hf auth login`."
        )
    raise RecapError(
        f"The encoder '{name}' is not a folder, and could not be downloaded ({cause}). Check the "
        "name and your connection, or download "
        "it elsewhere and give its folder in encoder.image or encoder.text."
    )


def makers_patch_px(name: str) -> int | None:
    """By the last part of a hub name or a folder."""
    return PATCH_PX.get(Path(name).name.lower())


def is_conch(folder: Path) -> bool:
    """CONCH comes as a checkpoint and a meta.yaml, with no config."""
    return (folder / "meta.yaml").is_file() and not (folder / "config.json").exists()


def variant_of(folder: Path) -> str:
    """What an image model's makers prescribe, and its files do not say; "" if nothing."""
    if is_conch(folder):
        return UNPROJECTED
    with suppress(OSError, ValueError):  # loading the model says what is wrong
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        recipe = config.get("pretrained_cfg") or config
        shape = config.get("architecture"), recipe.get("input_size", [224])[-1]
        if shape == H_OPTIMUS and tuple(recipe.get("mean", IMAGENET[0])) == IMAGENET[0]:
            return OWN_NORMALISATION
    return ""


def is_joint(folder: Path) -> bool:
    """Whether the model has an image tower and a text tower that share one space."""
    if is_conch(folder):
        return True
    config = (folder / "config.json").read_text(encoding="utf-8", errors="replace")
    return '"text_config' in config and '"vision_config' in config


def _complete(folder: Path) -> bool:
    """Whether it has a config and all its weights."""
    weights = _weights(folder)
    shards = re.search(r"-of-(\d+)\.", weights[0].name) if weights else None
    if shards:
        has_index = any(folder.glob(f"*{weights[0].suffix}.index.json"))
        if not has_index or len(weights) < int(shards[1]):
            return False
    return ((folder / "config.json").is_file() or is_conch(folder)) and bool(weights)


def _lacking_from_cache(snapshot: Path) -> str:
    """What the model still needs. Other programs fill the hub's cache one file at a time."""
    if not _complete(snapshot):
        return "config, or its safetensors or PyTorch weights"
    listing = snapshot.parent.parent / "trees" / f"{snapshot.name}.json"
    if listing.exists() or is_conch(snapshot):  # the hub's client has checked against a listing
        return ""
    config = (snapshot / "config.json").read_text(encoding="utf-8", errors="replace")
    has_vocabulary = any(all(any(snapshot.glob(n)) for n in names) for names in VOCABULARIES)
    if re.search('"(vocab_size|text_config)', config) and not has_vocabulary:
        return "tokenizer"
    has_processor = any(snapshot.glob("*processor_config.json"))
    if re.search('"(num_channels|vision_config)', config) and not has_processor:
        return "image processor"
    return ""


def _weights(folder: Path) -> list[Path]:
    """A link whose file was cleared from the cache does not count."""
    kinds = (sorted(filter(Path.is_file, folder.glob(pattern))) for pattern in WEIGHTS_FILES)
    return next(filter(None, kinds), [])


def model_files(folder: Path) -> list[Path]:
    """The files that decide what the model computes."""
    settings = {file for pattern in SETTINGS_FILES for file in folder.glob(pattern)}
    return [*sorted(settings), *_weights(folder)]


def read_weights(folder: Path) -> dict[str, Any]:
    import torch
    from safetensors.torch import load_file

    try:
        if (file := _weights(folder)[-1]).suffix == ".bin":
            weights = torch.load(file, "cpu", weights_only=True)
            return weights.get("state_dict", weights)
        return load_file(file)
    except Exception as error:
        raise cannot_load(folder, "model", error) from error


def import_extra(module: str, folder: Path, install: str) -> Any:
    try:
        return importlib.import_module(module)
    except Exception as error:  # a torchvision built for another torch raises RuntimeError
        raise RecapError(
            f"The encoder in {folder} needs {module.partition('.')[0]}, which cannot be imported "
            f"({error}). Install it, with a torchvision that matches your torch: {install}"
        ) from error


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
            f"The encoder in {folder} lacks the weights {format_list(missing, 3)}, which would be "
            "left random. Use a complete checkpoint in the Hugging Face format."
        )
    return model.eval().requires_grad_(False)


def cannot_load(folder: Path, part: str, error: Exception) -> RecapError:
    cause = str(error).strip().split("\n")[0][:300]
    return RecapError(
        f"The {part} in {folder} cannot be loaded ({cause}). "
        "Download it again, or save it with save_pretrained."
    )
