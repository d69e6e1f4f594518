"""Where tensors are computed."""

import os
import platform
import re
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recap_lib.core.errors import RecapError

if TYPE_CHECKING:
    import torch

OLDEST_DRIVER = {"12": 525, "13": 580}  # NVIDIA's, for each major version of CUDA
FIRST_BLACKWELL = 10.0  # the compute capability from which the CUDA 12.6 build has no code


@cache
def best_device() -> "torch.device":
    """CUDA, else MPS, else the CPU, unless the environment's RECAP_DEVICE names one of them."""
    import torch

    if (name := os.environ.get("RECAP_DEVICE", "").strip().lower()) == "cpu":
        # Even on CPU tensors, an optimiser's step starts CUDA on any GPU that it can see.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        return torch.device("cpu")
    available = {
        "cuda": bool(_usable_gpus()),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, present in available.items() if present]
    if (name := name or usable[0]) not in usable:
        raise RecapError(
            f"RECAP_DEVICE is '{name}', and torch finds only {' and '.join(usable)} here. "
            f"{_why_no_gpu() or 'Change it, or unset it.'}"
        )
    if name == "cuda":
        _compute_exactly()
        return torch.device(name, _usable_gpus()[0])
    return torch.device(name)


def _compute_exactly() -> None:
    """Left to itself, CUDA rounds fp32 convolutions to 10 bits, and adds in any order, so that
    the same seed gives other weights. An operation that has no repeatable form only warns.
    """
    import torch

    torch.backends.cudnn.allow_tf32 = False
    if not torch.are_deterministic_algorithms_enabled():
        torch.set_deterministic_debug_mode("warn")
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _usable_gpus() -> list[int]:
    """The cards that this build of torch has code for. torch calls the others available too."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # `_why_no_gpu` says it, with the remedy
        cards = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        return [
            card
            for card in cards
            if torch.version.hip or _has_code_for(torch.cuda.get_device_capability(card))
        ]


def _has_code_for(capability: tuple[int, int]) -> bool:
    """Binary code (sm_86) runs on later cards of its major version, and PTX on any later card."""
    import torch

    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return any(
        (int(major), int(minor)) <= capability
        and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )


def _why_no_gpu() -> str:
    """The cause and the remedy, if this machine has an NVIDIA GPU that torch cannot use."""
    import torch

    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or _usable_gpus() or not (first := _first_card()):
        return ""
    (card, driver, capability), cuda = first, torch.version.cuda
    oldest = OLDEST_DRIVER.get((cuda or "").partition(".")[0], 0)
    build = "cu130" if capability >= FIRST_BLACKWELL else "cu126"
    remedy = (
        f"Install a build that fits it: pip install torch=={torch.__version__.partition('+')[0]}"
        f"+{build} --index-url https://download.pytorch.org/whl/{build}"
    )
    if driver < (needed := OLDEST_DRIVER[build[2:4]]):
        remedy = f"Update the driver to {needed} or later. {remedy}"
    if not cuda:
        cause = "this build of torch is for the CPU alone"
    elif driver < oldest:
        cause = f"its driver is {driver}, and this build of torch (CUDA {cuda}) needs {oldest}"
    elif torch.cuda.is_available():
        cause = f"this build of torch has no code for compute capability {capability}"
    else:
        cause = "CUDA does not start"
        remedy = "Check CUDA_VISIBLE_DEVICES, and that this job or container was given the GPU."
    return f"The GPU ({card}) is not used: {cause}. {remedy}"


def _first_card() -> tuple[str, int, float] | None:
    """Its name, its driver's major version and its compute capability. This needs no CUDA."""
    if not (named := re.match(r"(.+), (\d+)\.", _nvidia_smi("name,driver_version"))):
        return None
    capability = re.match(r"\d+\.\d", _nvidia_smi("compute_cap"))  # old drivers do not say
    return named[1], int(named[2]), float(capability[0]) if capability else 0


def _nvidia_smi(fields: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


@cache
def device_in_use() -> str:
    """What follows "Training on": the device, and why it is not the GPU if there is one."""
    kind = best_device().type
    why = _why_no_gpu() if kind == "cpu" else ""
    return f"the {'CPU' if kind == 'cpu' else 'GPU'} ({describe_device()}). {why}".strip()


def forked_rng() -> AbstractContextManager[None]:
    """Restore torch's generators after a block. Left to itself, `fork_rng` starts every GPU."""
    import torch

    device = best_device()
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)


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
    if best_device().type != "cuda":
        return [""] if best_device().type == "mps" else []
    if given := os.environ.get("CUDA_VISIBLE_DEVICES"):  # as a batch scheduler sets it
        return [given.split(",")[card].strip() for card in _usable_gpus()]
    return [str(card) for card in _usable_gpus()]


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
        return torch.cuda.get_device_name(best_device())
    if best_device().type == "mps":
        return f"{describe_processor()}, MPS"
    return describe_processor()


def describe_hardware() -> str:
    """The same, and for a processor the number of cores in use."""
    import torch

    if best_device().type == "cpu":
        threads = torch.get_num_threads()
        return f"{describe_device()}, {threads} core{'s' * (threads > 1)}"
    return describe_device()
