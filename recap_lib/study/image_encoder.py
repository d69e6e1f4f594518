"""The study's image encoder: its key, its stored export, and opening it in a worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from recap_lib.core.devices import best_device
from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic_folder
from recap_lib.core.store import Store, make_key, set_aside
from recap_lib.encoders.weights import is_conch, locate, model_files, variant_of
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.encoders.image import ImageEncoder

EXPORT_VERSION = 1
ENCODER = "the encoder "  # and its name, in `study.read`


def encoder_key(study: Study, name: str) -> tuple[Path, str]:
    """An encoder's folder, and a key for its files' content: its name and path do not count."""
    folder = locate(name)
    key = make_key("encoder", 1, study.store.digest(*model_files(folder)))
    study.read[ENCODER + name] = key
    return folder, key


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


@once
def image_encoder(study: Study) -> StoredEncoder:
    settings = study.settings.encoder
    folder, files = encoder_key(study, settings.image)
    variant = "" if settings.projected and is_conch(folder) else variant_of(folder)
    if study.trained:
        variant = study.trained.get("encoder_variant", "")
    key = make_key("image encoder", 1, files, settings.precision, *filter(None, [variant]))
    size = study.settings.patches.size
    return StoredEncoder(study.store, folder, key, settings.precision, size, variant)


def export_and_store(encoder: StoredEncoder) -> str:
    """Export the model if this machine would use that. Returns the reason if that failed."""
    if not encoder.prefers_export or encoder.exported.exists():
        return ""
    from recap_lib.encoders.exported import ExportError, export
    from recap_lib.encoders.image_models import load_image_model

    model = load_image_model(encoder.folder, encoder.variant)
    try:
        with atomic_folder(encoder.exported) as folder:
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
