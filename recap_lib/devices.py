"""Where tensors are computed."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recap_lib.errors import RecapError

if TYPE_CHECKING:
    import torch


@cache
def best_device() -> "torch.device":
    """CUDA, else MPS, else the CPU, unless the environment's RECAP_DEVICE names one of them."""
    import torch

    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [name for name, present in available.items() if present]
    if (name := os.environ.get("RECAP_DEVICE", "").strip().lower() or usable[0]) not in usable:
        raise RecapError(
            f"RECAP_DEVICE is '{name}', and torch finds only {' and '.join(usable)} here. "
            "Change it, or unset it."
        )
    if name == "cuda":  # convolutions would otherwise round to 10 bits under the name of fp32
        torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)


@cache
def has_bfloat16() -> bool:
    """Whether the device computes in it. Elsewhere torch emulates it, up to 12 times as slowly."""
    import torch

    if best_device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if best_device().type == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    # Older releases of torch do not say.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def gpus() -> list[str]:
    """For each GPU in use, the value of CUDA_VISIBLE_DEVICES that gives a process that one."""
    import torch

    if best_device().type != "cuda":
        return [""] if best_device().type == "mps" else []
    count = torch.cuda.device_count()
    if given := os.environ.get("CUDA_VISIBLE_DEVICES"):  # as a batch scheduler sets it
        return [gpu.strip() for gpu in given.split(",")][:count]
    return [str(number) for number in range(count)]


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For a block, and in the threads that it starts."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA has an exception for it; MPS and cuBLAS have only a message."""
    return "out of memory" in str(error).lower() or "ALLOC_FAILED" in str(error)


def describe_processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()


def describe_device() -> str:
    """The name of the GPU or the processor that torch computes on."""
    import torch

    if best_device().type == "cuda":
        return torch.cuda.get_device_name()
    if best_device().type == "mps":
        return f"{describe_processor()}, MPS"
    return describe_processor()


def describe_hardware() -> str:
    """The same, and for a processor the number of cores in use."""
    import torch

    if best_device().type == "cpu":
        return f"{describe_device()}, {torch.get_num_threads()} cores"
    return describe_device()
