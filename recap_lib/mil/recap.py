"""ReCAP as the paper prints it: Eqs. 3-10 and Algorithm 1."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from recap_lib.mil.bags import Batch, Ragged
from recap_lib.mil.base import GatedAttention, Network, Output, Shape, masked_softmax, top_share
from recap_lib.mil.losses import token_alignment
from recap_lib.params import Fit, Recap


class ReportGuided(Network):
    """Cross-attention with report tokens as queries, and patches as keys and values."""

    def __init__(self, shape: Shape, fit: Fit, settings: Recap, g_dim: int) -> None:
        super().__init__(shape, fit, g_dim)
        self.settings = settings
        self.to_width: nn.Module = nn.Identity()
        if not shape.patch_dim == shape.token_dim == fit.width:
            self.to_width = nn.Linear(shape.token_dim, fit.width, bias=False)
        self.w_q = nn.Linear(fit.width, fit.width, bias=False)
        self.w_k = nn.Linear(shape.patch_dim, fit.width, bias=False)
        self.w_v = nn.Linear(shape.patch_dim, fit.width, bias=False)

    def read_tokens(self, tokens: Ragged) -> Tensor:
        """[B, T, W], with zeros for padding."""
        return tokens.pad(self.to_width(self.token_scale(tokens.values)))

    def attention_over(self, patches: Ragged, tokens: int) -> Callable[[Tensor], Tensor]:
        """Eq. 3, as a function from tokens [B, T, W] to A [B, T, N], a softmax over patches.

        W_q and W_k are multiplied first, and applied to whichever side is cheaper. With few
        `tokens` and a large bag that is the tokens, and no per-patch key is computed.
        """
        width, dim = self.w_k.weight.shape
        folded = self.w_q.weight.T @ self.w_k.weight * width**-0.5  # [W, D]
        size = len(patches.values) / len(patches.mask)
        on_tokens = tokens * dim * (width + size) < size * width * (dim + tokens)
        keys = patches.pad(patches.values if on_tokens else patches.values @ folded.T).mT
        padding = torch.where(patches.mask, 0.0, -torch.inf)[:, None]

        def attend(queries: Tensor) -> Tensor:
            queries = queries @ folded if on_tokens else queries
            return torch.baddbmm(padding, queries.expand(len(keys), -1, -1), keys).softmax(-1)

        return attend


class RecapAsPrinted(ReportGuided):
    """With patch features x and report tokens t:

    A_ij  = softmax over i of (W_q t_j . W_k x_i / sqrt(d))       Eq. 3
    z_i   = sum_j A_ij W_v x_i                                    Eq. 4
    S_i   = mean over j of cos(z_i, t_j)                          Eqs. 5, 6
    slide = sum over the top k of softmax(S)_i g(z_i)             Eqs. 7-9
    """

    def __init__(self, shape: Shape, fit: Fit, settings: Recap) -> None:
        super().__init__(shape, fit, settings, fit.width)
        if settings.head == "abmil":
            self.attention = GatedAttention(fit.width)

    def forward(self, batch: Batch) -> Output:
        assert batch.tokens is not None, "recap needs bags with tokens"
        settings, x = self.settings, self.patch_scale(batch.patches.values)  # [M, D]
        patches = replace(batch.patches, values=x)
        tokens, real = self.read_tokens(batch.tokens), batch.tokens.mask  # [B, T, W], [B, T]
        attention = self.attention_over(patches, real.shape[1])(tokens)
        received = (real[:, None].to(x.dtype) @ attention).flatten()[patches.places]  # sum_j A_ij
        values = self.w_v(x)  # [M, W]
        hidden = self.g(received[:, None] * values)

        # z_i is a positive multiple of W_v x_i, so the two have the same cosines. Taking the
        # value's stays exact where the multiple underflows to 0.
        similarity = normalize(tokens, dim=-1) @ patches.pad(normalize(values, dim=-1)).mT
        if settings.token_pooling == "max":
            scores = similarity.masked_fill(~real[..., None], -torch.inf).amax(1)  # [B, N]
        else:
            scores = similarity.sum(1) / real.sum(1, keepdim=True)  # padding tokens are zeros

        kept = top_share(scores, patches.mask, settings.top_k)
        if settings.head == "abmil":
            weights = masked_softmax(patches.pad(self.attention(hidden)), kept)
        else:
            weights = masked_softmax(scores * (settings.head == "similarity"), kept)
        alignment = None
        if self.training:
            alignment = token_alignment(similarity, patches.mask, real, settings.temperature)
        return Output(*self.pool(batch, hidden, weights), scores, weights, alignment, scores)
