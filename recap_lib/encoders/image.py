"""Patches to feature vectors (Eq. 1), on a GPU or a CPU."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recap_lib.core.devices import best_device, is_out_of_memory
from recap_lib.core.errors import RecapError
from recap_lib.core.threads import ahead, cores
from recap_lib.encoders.image_models import ImageModel, load_image_model

Reader = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # coords to (coords read, pixels)


class ImageEncoder(ABC):
    """Encodes in two halves: `stage` runs on the reading threads, and `finish` on the caller's."""

    batch_size: int
    threads: int

    @abstractmethod
    def stage(self, pixels: np.ndarray) -> Any: ...

    @abstractmethod
    def finish(self, staged: Any) -> np.ndarray: ...

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 [B, S, S, 3] to float32 [B, D]."""
        starts = range(0, len(pixels), self.batch_size)
        batches = (pixels[start : start + self.batch_size] for start in starts)
        return np.concatenate([self.finish(self.stage(batch)) for batch in batches])

    def stream(
        self, read: Reader, coords: np.ndarray
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """Yield the coords and features of each batch, while later ones are being read."""

        def staged(start: int) -> tuple[np.ndarray, Any]:
            corners, pixels = read(coords[start : start + self.batch_size])
            return corners, self.stage(pixels) if len(corners) else None

        starts = range(0, len(coords), self.batch_size)
        with closing(ahead(staged, starts, self.threads)) as batches:
            for corners, batch in batches:
                if len(corners):
                    yield corners, self.finish(batch)


class TorchEncoder(ImageEncoder):
    """Pixels travel as uint8, and are resized and normalised on the device."""

    def __init__(self, model: ImageModel, device: torch.device, *, half: bool = False) -> None:
        self._preprocess, self._network = model.preprocess, model.network.to(device)
        self._device, self._half = device, half
        # A GPU encodes faster than many cores read; a CPU far slower than one does.
        self.batch_size, self.threads = (8, 1) if device.type == "cpu" else (128, min(cores(), 16))
        self._at_once = self.batch_size

    def stage(self, pixels: np.ndarray) -> Tensor:
        staged = torch.from_numpy(pixels)
        return staged.pin_memory() if self._device.type == "cuda" else staged

    def finish(self, staged: Tensor) -> np.ndarray:
        while True:
            try:
                parts = [self._encode(part) for part in staged.split(self._at_once)]
                return torch.cat(parts).cpu().numpy()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if (tried := min(self._at_once, len(staged))) == 1:
                raise RecapError(
                    f"The image encoder ran out of {self._device.type} memory on a single patch. "
                    "Stop what else uses the device, or choose a smaller encoder."
                )
            self._at_once = tried // 2  # and it stays there for the slides to come

    @torch.inference_mode()
    def _encode(self, pixels: Tensor) -> Tensor:
        x = self._preprocess(pixels.to(self._device, non_blocking=self._device.type == "cuda"))
        with torch.autocast(self._device.type, torch.float16, enabled=self._half):
            return self._network(x).float()


def load_image_encoder(
    folder: Path, precision: str = "fp32", variant: str | None = None
) -> TorchEncoder:
    """The model as torch runs it, on the best device."""
    return TorchEncoder(load_image_model(folder, variant), best_device(), half=precision == "fp16")
