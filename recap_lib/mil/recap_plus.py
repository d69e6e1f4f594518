"""ReCAP with the report able to steer: it adds to an image attention that works without it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from recap_lib.mil.bags import Batch
from recap_lib.mil.base import GatedAttention, Output, Shape, masked_softmax, top_share
from recap_lib.mil.losses import pair_alignment
from recap_lib.mil.recap import ReportGuided
from recap_lib.params import Fit, Recap

EPSILON = 1e-3
# Adam moves a weight by about the learning rate a step, so unscaled, b could not reach 1 in
# under a thousand steps.
GATE_GAIN = 10.0


class RecapPlus(ReportGuided):
    """With patch features x, report tokens t and a learned softmax weight w_j per token:

    A_ij     = softmax over i of (W_q t_j . W_k x_i / sqrt(d))
    report_i = sum_j w_j cos(W_v x_i, t_j) + log(eps + N sum_j w_j A_ij)
    S_i      = image_attention(x_i) + b report_i          b is learned and starts at 0
    slide    = sum over the top k of softmax(S)_i g(x_i)

    The report only weighs patches: none of its features enter the slide vector.
    """

    def __init__(self, shape: Shape, fit: Fit, settings: Recap) -> None:
        super().__init__(shape, fit, settings, shape.patch_dim)
        self.attention = GatedAttention(fit.width)
        self.token_weight = nn.Linear(fit.width, 1, bias=False)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Output:
        patches, mask = batch.patches, batch.patches.mask
        x = self.patch_scale(patches.values)  # [M, D]
        hidden = self.g(x)  # [M, W]
        keys, values = patches.pad(self.w_k(x)), patches.pad(self.w_v(x))  # [B, N, W]
        tokens, real = self.read_tokens(batch)  # [B, T, W]
        w = masked_softmax(self.token_weight(tokens).mT, real[:, None])  # [B, 1, T]

        cosine = (w @ normalize(tokens, dim=-1)) @ normalize(values, dim=-1).mT  # [B, 1, N]
        share = w @ self.attend(self.w_q(tokens), keys, mask)  # [B, 1, N]
        report = cosine[:, 0] + torch.log(EPSILON + mask.sum(1, keepdim=True) * share[:, 0])
        steering = GATE_GAIN * self.gate * report * (batch.has_report[:, None] & mask)
        scores = patches.pad(self.attention(hidden)) + steering

        weights = masked_softmax(scores, top_share(scores, mask, self.settings.top_k))
        alignment = self._align(batch, (w @ tokens)[:, 0], keys, values) if self.training else None
        return Output(*self.pool(batch, hidden, weights), scores, weights, alignment, steering)

    def _align(self, batch: Batch, reports: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Every report attends over every bag; what it finds in its own should suit it best."""
        own = batch.has_report.nonzero()[:, 0]
        reports, mask = reports[own], batch.patches.mask[own]  # [R, W], [R, N]
        found = self.attend(
            self.w_q(reports), keys.index_select(0, own), mask
        ) @ values.index_select(0, own)
        similarity = (normalize(found, dim=-1) * normalize(reports, dim=-1)).sum(-1)  # [R, R]
        return pair_alignment(similarity, self.settings.temperature)
