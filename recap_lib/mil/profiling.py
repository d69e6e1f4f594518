"""What a slide's inference costs (Table 6): arithmetic, memory and time, selection included."""

import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from recap_lib.core.devices import best_device
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.baselines import ImageTopK
from recap_lib.mil.heads import AbmilHead, MeanHead
from recap_lib.mil.network import top_share
from recap_lib.mil.ragged import Ragged
from recap_lib.mil.recap_fast import FastReCAP
from recap_lib.mil.recap_plus import RecapPlus
from recap_lib.mil.training import build
from recap_lib.mil.transmil import SelfAttention
from recap_lib.params import Efficiency, Fit, Recap
from recap_lib.tasks.subtype import Subtype

METHODS = ("All tiles", "Random top-k", "Image-only top-k", "ReCAP", "recap_plus")
ROUNDS = 3


class FullAttentionHead(nn.Module):
    """One layer of exact self-attention over a single bag, then the mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = SelfAttention(width)

    def forward(self, hidden: Ragged) -> tuple[Tensor, Tensor]:
        q, k, v = self.layer.project(hidden.values).permute(1, 2, 0, 3)[:, None]
        mixed = scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1)
        return MeanHead()(replace(hidden, values=hidden.values + self.layer.out(mixed)))


HEADS: dict[str, Callable[[int], nn.Module]] = {
    "linear": AbmilHead,
    "self-attention": FullAttentionHead,
}


def pipeline(method: str, head: nn.Module, width: int, top_k: float) -> Callable[[Batch], object]:
    """From one bag's features to its logits. Weights are random, which costs the same."""
    parts = width, width, Subtype("ab"), Fit(width=width), Recap(top_k=top_k)
    if method in ("ReCAP", "recap_plus"):
        guided = build(FastReCAP if method == "ReCAP" else RecapPlus, *parts)
        guided.head = head
        return guided.to(best_device()).eval()
    image, head = build(ImageTopK, *parts).to(best_device()).eval(), head.to(best_device())

    def run(batch: Batch) -> Tensor:
        x, mask = batch.patches.values, batch.patches.mask
        if method == "Random top-k":
            x = x[top_share(torch.rand(mask.shape, device=x.device), mask, top_k)[0]]
        x = image.patch_scale(x)
        if method == "Image-only top-k":
            x = x[top_share(image.score(replace(batch.patches, values=x)), mask, top_k)[0]]
        return image.classify(head(Ragged.joined(image.g(x), [len(x)]))[0])

    return run


class PeakMemory(TorchDispatchMode):
    """The most bytes that tensors made inside the block held at once, on any device."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._live: dict[int, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = {storage.data_ptr() for storage in _storages((args, kwargs))}
        for storage in _storages(result):
            if (place := storage.data_ptr()) not in given and place not in self._live:
                self._live[place] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, place, None)
        self.peak = max(self.peak, sum(self._live.values()))
        return result


def _storages(values: Any) -> list[torch.UntypedStorage]:
    return [leaf.untyped_storage() for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def flop_counter() -> FlopCounterMode:
    """torch's own counts nothing for the fused attention of a CPU or MPS."""

    def attention(q: torch.Size, k: torch.Size, *_: Any, **__: Any) -> int:
        return 4 * q.numel() * k[-2]

    names = ("flash_attention_for_cpu", "attention_math_for_mps")
    fused = (getattr(torch.ops.aten, f"_scaled_dot_product_{name}") for name in names)
    return FlopCounterMode(display=False, custom_mapping=dict.fromkeys(fused, attention))


def _count(run: Callable[[Batch], object], head: nn.Module, batch: Batch) -> dict[str, float]:
    marks: list[int] = []
    with (
        flop_counter() as counter,
        PeakMemory() as memory,
        head.register_forward_pre_hook(lambda *_: marks.append(counter.get_total_flops())),
        head.register_forward_hook(lambda *_: marks.append(counter.get_total_flops())),
    ):
        run(batch)
    return {
        "gflops": counter.get_total_flops() / 1e9,
        "head_gflops": (marks[1] - marks[0]) / 1e9,
        "peak_mb": (memory.peak + batch.patches.values.nbytes) / 1e6,
    }


def _seconds(run: Callable[[Batch], object], batch: Batch) -> float:
    start = time.perf_counter()
    run(batch)
    if best_device().type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


@torch.no_grad()
def profile(size: int, settings: Efficiency, top_k: float) -> Iterator[dict[str, Any]]:
    """A row for each head and method. The methods take turns, and each keeps its best time."""
    random, width = np.random.default_rng(0), settings.width
    x, t = (random.standard_normal((n, width), "f4") for n in (size, settings.tokens))
    batch = Batch.of([Bag.of(x, 0, t)], best_device())
    for name, make in HEADS.items():
        head = make(width).eval().requires_grad_(False)
        runs = {method: pipeline(method, head, width, top_k) for method in METHODS}
        counts = {method: _count(run, head, batch) for method, run in runs.items()}  # and warms up
        times = np.min([[_seconds(run, batch) for run in runs.values()] for _ in range(ROUNDS)], 0)
        for method, seconds in zip(METHODS, times.tolist(), strict=True):
            timing = {"ms": 1000 * seconds, "speed_up": float(times[0]) / seconds}
            yield {"head": name, "method": method, "patches": size, **counts[method], **timing}
