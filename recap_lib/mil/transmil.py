"""TransMIL (Shao et al. 2021): two layers of self-attention, with a convolution between them."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, scaled_dot_product_attention

from recap_lib.mil.ragged import Ragged

LANDMARKS, INVERSE_STEPS, KERNELS = 256, 6, (7, 5, 3)
REACH = max(KERNELS) // 2


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Self-attention over [heads, N, d]: Nystrom's approximation where that is the cheaper."""
    if q.shape[1] <= 2 * LANDMARKS:
        return scaled_dot_product_attention(q[None], k[None], v[None])[0]
    q = q * q.shape[-1] ** -0.5
    runs = torch.arange(q.shape[1], device=q.device) * LANDMARKS // q.shape[1]
    members = (runs == torch.arange(LANDMARKS, device=q.device)[:, None]).to(q.dtype)
    few_q, few_k = (members / members.sum(1, keepdim=True) @ rows for rows in (q, k))
    middle = (few_q @ few_k.mT).softmax(-1)
    inverse = middle.mT / middle.sum(1).amax(1)[:, None, None]
    one = torch.eye(LANDMARKS, device=q.device)
    for _ in range(INVERSE_STEPS):  # converges to the pseudo-inverse
        a = middle @ inverse
        inverse = inverse @ (13 * one - a @ (15 * one - a @ (7 * one - a))) / 4
    return (q @ few_k.mT).softmax(-1) @ (inverse @ ((few_q @ k.mT).softmax(-1) @ v))


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, 8)
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)

    def project(self, x: Tensor) -> Tensor:
        """[M, W] to queries, keys and values [M, 3, heads, d]."""
        return self.qkv(self.norm(x)).unflatten(1, (3, self.heads, -1))


class TransMilHead(nn.Module):
    """A bag is laid out as a square, its first patches repeated to fill it, behind a class token.

    The convolution (PPEG) runs over that square, so the order of the patches matters by design.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, width))
        self.first, self.last = SelfAttention(width), SelfAttention(width)
        self.convs = nn.ModuleList(nn.Conv2d(width, width, k, groups=width) for k in KERNELS)
        self.norm = nn.LayerNorm(width)

    def forward(self, hidden: Ragged) -> tuple[Tensor, Tensor]:
        sides = [math.isqrt(n - 1) + 1 for n in hidden.lengths]
        starts = np.cumsum([1, *hidden.lengths[:-1]])  # row 0 is the class token
        bags = zip(starts, hidden.lengths, sides, strict=True)
        rows = np.concatenate([np.r_[0, at + np.arange(side**2) % n] for at, n, side in bags])
        source = torch.from_numpy(rows).to(hidden.values.device)
        x = torch.cat([self.token, hidden.values]).index_select(0, source)
        tokens = Ragged.joined(x, [1 + side**2 for side in sides])

        parts = tokens.split(self.first.project(x).permute(1, 2, 0, 3), 2)
        mixed = torch.cat([attend(*qkv).transpose(0, 1) for qkv in parts])
        x = x + self.first.out(mixed.flatten(1))
        x = x + self._neighbours(x, sides) * (source > 0)[:, None]

        # Only the class token is read, so only its query is needed, and that can be exact.
        q, k, v = self.last.project(x).unbind(1)
        firsts = (source == 0).nonzero()[:, 0]
        logits = (k * q[firsts].index_select(0, tokens.owners)).sum(2) * q.shape[2] ** -0.5
        shares = tokens.softmax(logits)  # [tokens, heads]
        attended = x.new_zeros(len(sides), x.shape[1])
        attended = attended.index_add_(0, tokens.owners, (shares[..., None] * v).flatten(1))
        weights = x.new_zeros(1 + len(hidden.values)).index_add_(0, source, shares.detach().sum(1))
        slide = self.norm(x[firsts] + self.last.out(attended))
        return slide, hidden.softmax(weights[1:].clamp_min(1e-30).log())

    def _neighbours(self, x: Tensor, sides: list[int]) -> Tensor:
        """PPEG. The squares lie on one sheet, too far apart to meet, and the kernels are added."""
        wide, left, top, tall = max(*sides, 64), 0, 0, 0
        cells: list[np.ndarray] = []
        for side in sides:
            if left + side > wide:
                left, top, tall = 0, top + tall + REACH, 0
            cells += [
                np.array([-1]),  # the class token lies off the sheet
                ((top + np.arange(side))[:, None] * wide + left + np.arange(side)).ravel(),
            ]
            left, tall = left + side + REACH, max(tall, side)
        size = (top + tall) * wide
        places = torch.from_numpy(np.concatenate(cells) % (size + 1)).to(x.device)
        sheet = x.new_zeros(size + 1, x.shape[1]).index_add_(0, places, x)[:size]
        convs = [
            conv for conv in self.convs if isinstance(conv, nn.Conv2d) and conv.bias is not None
        ]
        kernels = [pad(conv.weight, [REACH - conv.kernel_size[0] // 2] * 4) for conv in convs]
        bias = torch.stack([conv.get_parameter("bias") for conv in convs]).sum(0)
        image = sheet.view(1, -1, wide, x.shape[1]).permute(0, 3, 1, 2)
        mixed = conv2d(image, torch.stack(kernels).sum(0), bias, 1, REACH, groups=x.shape[1])
        return mixed.permute(0, 2, 3, 1).reshape(size, -1).index_select(0, places % size)
