"""The study's image encoder: its key, its stored export, and opening it in a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recap_lib.core.devices import best_device
from recap_lib.core.errors import RecapError
from recap_lib.core.step import source
from recap_lib.core.store import Store, is_stored, make_key, set_aside
from recap_lib.core.store.checksums import checksummed_folder
from recap_lib.encoders.weights import is_conch, locate, model_files, variant_of
from recap_lib.params import Params

if TYPE_CHECKING:
    from recap_lib.encoders.image import ImageEncoder

EXPORT_VERSION = 1
ENCODER_SETTINGS = ["encoder.image", "encoder.precision", "patches.size", "cohort.features"]


def encoder_key(store: Store, name: str) -> tuple[Path, str]:
    """An encoder's folder, and a key for its files' content: its name and path do not count."""
    folder = locate(name)
    return folder, make_key("encoder", 1, store.digest(*model_files(folder)))


@dataclass(frozen=True)
class StoredEncoder:
    """All that a worker needs to open the encoder."""

    store: Store
    folder: Path
    key: str  # of its files, its precision and its variant
    precision: str
    size: int  # of a patch, in pixels
    variant: str = ""

    @property
    def exported(self) -> Path:
        return self.store.path(
            "exports", make_key("export", EXPORT_VERSION, self.key, self.size), ""
        )

    @property
    def prefers_export(self) -> bool:
        """Whether to run the export here. int8 always does, so that a GPU does not change it."""
        return self.precision == "int8" or (self.precision, best_device().type) == ("fp32", "cpu")


@source(settings=[*ENCODER_SETTINGS, "encoder.projected"])
def image_encoder(params: Params, store: Store) -> tuple[StoredEncoder | None, dict[str, Any]]:
    """Find the image encoder, if the cohort needs one."""

    def variant(folder: Path) -> str:
        return "" if params.settings.encoder.projected and is_conch(folder) else variant_of(folder)

    return find_encoder(params, store, variant)


def find_encoder(
    params: Params, store: Store, variant_in: Callable[[Path], str]
) -> tuple[StoredEncoder | None, dict[str, Any]]:
    if not params.cohort.embeds:
        return None, {}
    settings, size = params.settings.encoder, params.settings.patches.size
    folder, files = encoder_key(store, settings.image)
    variant = variant_in(folder)
    key = make_key("image encoder", 1, files, settings.precision, *filter(None, [variant]))
    encoder = StoredEncoder(store, folder, key, settings.precision, size, variant)
    return encoder, {"the image encoder, or its precision": key}


def export_and_store(encoder: StoredEncoder) -> str:
    """Export the model if this machine would use that. Returns the reason if that failed."""
    if not encoder.prefers_export or is_stored(encoder.exported):
        return ""
    from recap_lib.encoders.exported import ExportError, export
    from recap_lib.encoders.image_models import load_image_model

    model = load_image_model(encoder.folder, encoder.variant)
    try:
        with checksummed_folder(encoder.exported) as folder:
            export(model, encoder.size, folder, int8=encoder.precision == "int8")
    except ExportError as error:
        if encoder.precision == "int8":
            raise RecapError(
                f"The image encoder cannot run in int8: {error}. Set encoder.precision to fp32."
            ) from error
        return str(error)
    return ""


@lru_cache(maxsize=1)
def open_encoder(encoder: StoredEncoder) -> "ImageEncoder":
    """Loaded once in each process."""
    from recap_lib.encoders.exported import OnnxEncoder
    from recap_lib.encoders.image import load_image_encoder

    if encoder.precision == "int8":
        export_and_store(encoder)  # int8 cannot fall back on torch
    if not (encoder.prefers_export and encoder.exported.exists()):
        return load_image_encoder(encoder.folder, encoder.precision, encoder.variant)
    try:
        return OnnxEncoder(encoder.exported)
    except Exception:  # ONNX Runtime raises many kinds
        set_aside(encoder.exported)
    if export_and_store(encoder):
        return load_image_encoder(encoder.folder, encoder.precision, encoder.variant)
    return OnnxEncoder(encoder.exported)
