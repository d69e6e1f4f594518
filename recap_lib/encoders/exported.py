"""An image model exported to ONNX, which a CPU runs faster than torch, and in int8."""

import json
import logging
import os
import warnings
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from recap_lib.core.devices import one_torch_thread
from recap_lib.core.threads import cores
from recap_lib.encoders.image import ImageEncoder, Reader
from recap_lib.encoders.image_models import ImageModel
from recap_lib.encoders.int8 import one_layer, quantise
from recap_lib.encoders.preprocessing import Preprocessing

MODEL_FILE, RECIPE_FILE = "model.onnx", "preprocessing.json"
MAX_ERROR = 1e-3  # of an fp32 export against torch, relative to the features' norm


class ExportError(Exception):
    """This model cannot be exported; the message says why."""


def _session(model: Path | bytes, *, safe_int8: bool) -> Any:
    # ONNX Runtime reports to Microsoft unless it is told not to before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", str(int(safe_int8)))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _int8_overflows() -> bool:
    """x86 CPUs without VNNI overflow in the fast int8 kernel. The safe one is half as fast."""
    tokens, weights = np.ones((8, 64), np.float32), np.ones((64, 16), np.float32)
    (product,) = _session(one_layer(weights), safe_int8=False).run(None, {"x": tokens})
    return not np.allclose(product, tokens @ weights, rtol=1e-3)


class OnnxEncoder(ImageEncoder):
    """Each thread reads and encodes a batch of its own, so that no core waits for another."""

    batch_size = 8  # its activations stay in the CPU's cache

    def __init__(self, folder: Path) -> None:
        self._session = _session(folder / MODEL_FILE, safe_int8=_int8_overflows())
        self._preprocess = Preprocessing(**json.loads((folder / RECIPE_FILE).read_text()))
        self.threads = cores()

    def stage(self, pixels: np.ndarray) -> np.ndarray:
        resized = self._preprocess.resize(torch.from_numpy(pixels))
        return self._session.run(None, {"pixels": resized.numpy()})[0]

    def finish(self, staged: np.ndarray) -> np.ndarray:
        return staged

    def stream(
        self, read: Reader, coords: np.ndarray
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        with one_torch_thread():  # or each thread's resize would start a thread for every core
            yield from super().stream(read, coords)


class _FromBytes(nn.Module):
    def __init__(self, model: ImageModel) -> None:
        super().__init__()
        self.normalise, self.network = model.preprocess.normalise, model.network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(self.normalise(pixels))


def export(model: ImageModel, size: int, folder: Path, *, int8: bool) -> None:
    """Write what `OnnxEncoder` loads for patches of `size` px, and check it against torch."""
    noise = np.random.default_rng(0).integers(256, size=(3, size, size, 3), dtype=np.uint8)
    resized, network = model.preprocess.resize(torch.from_numpy(noise)), _FromBytes(model).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                (resized[:2],),
                input_names=["pixels"],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        graph = program.model_proto
    except Exception as error:  # the exporter raises many kinds
        raise ExportError(f"the exporter stopped with {type(error).__name__}") from error
    if int8 and not quantise(graph):
        raise ExportError("it is not a transformer, and convolutions gain nothing from int8")
    onnx.save(graph, folder / MODEL_FILE, save_as_external_data=True, location="weights.bin")
    (folder / RECIPE_FILE).write_text(json.dumps(asdict(model.preprocess)))
    del graph, program
    try:
        features = OnnxEncoder(folder)(noise)
    except Exception as error:  # so does the runtime
        raise ExportError(f"ONNX Runtime stopped with {type(error).__name__}") from error
    with torch.inference_mode():
        expected = network(resized).numpy()
    # int8 is judged on real patches instead.
    if not int8 and np.linalg.norm(features - expected) > MAX_ERROR * np.linalg.norm(expected):
        raise ExportError("its export gives other features")
