"""ReCAP with the report able to steer: it adds to an image attention that works without it."""

from dataclasses import replace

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
GATE_GAIN = 100.0


class RecapPlus(ReportGuided):
    """With patch features x, report tokens t and a learned softmax weight w_j per token:

    A_ij     = softmax over i of (W_q t_j . W_k x_i / sqrt(d))
    report_i = sum_j w_j cos(W_v x_i, t_j) + log(eps + N sum_j w_j A_ij)
    S_i      = image_attention(x_i) + b report_i          b is learned, from 0 upward
    slide    = sum over the top k of softmax(S)_i g(x_i)

    The report only weighs patches: none of its features enter the slide vector.
    """

    def __init__(self, shape: Shape, fit: Fit, settings: Recap) -> None:
        super().__init__(shape, fit, settings, shape.patch_dim)
        self.attention = GatedAttention(fit.width)
        self.token_weight = nn.Linear(fit.width, 1, bias=False)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Output:
        x, mask = self.patch_scale(batch.patches.values), batch.patches.mask  # [M, D], [B, N]
        hidden = self.g(x)  # [M, W]
        report, alignment = self._read_reports(batch, x)
        self.gate.data.clamp_(min=0)  # projected, so that it still has a gradient at 0
        steering = GATE_GAIN * self.gate * report
        scores = batch.patches.pad(self.attention(hidden)) + steering
        if self.training:
            # Near b = 0 it can pay as well to shun what the report names as to seek it, which
            # holds b there. Scoring some bags by the report alone tips it the right way.
            alone = torch.rand(len(mask), device=mask.device) < self.settings.report_alone
            scores = torch.where((alone & batch.has_report)[:, None], report, scores)
        weights = masked_softmax(scores, top_share(scores, mask, self.settings.top_k))
        return Output(*self.pool(batch, hidden, weights), scores, weights, alignment, steering)

    def _read_reports(self, batch: Batch, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """report_i [B, N], which is 0 without a report; and in training, the alignment loss."""
        assert batch.tokens is not None, "recap_plus needs bags with tokens"
        report = x.new_zeros(batch.patches.mask.shape)
        if not batch.has_report.any():
            return report, x.new_zeros(()) if self.training else None
        patches = replace(batch.patches, values=x).select(batch.has_report)  # R bags
        own = batch.tokens.select(batch.has_report)
        tokens = self.read_tokens(own)  # [R, T, W]
        w = masked_softmax(self.token_weight(tokens).mT, own.mask[:, None])  # [R, 1, T]
        attend, values = self.attention_over(patches, tokens.shape[1]), self.w_v(patches.values)
        lengths = patches.pad(values.norm(dim=1)).clamp_min(1e-12)
        values = patches.pad(values)  # [R, N, W]

        direction = (w / tokens.norm(dim=2).clamp_min(1e-12)[:, None]) @ tokens  # [R, 1, W]
        cosine = (direction @ values.mT)[:, 0] / lengths
        share = patches.mask.sum(1, keepdim=True) * (w @ attend(tokens))[:, 0]
        report[batch.has_report, : share.shape[1]] = (
            cosine + torch.log(EPSILON + share)
        ) * patches.mask
        if not self.training:
            return report, None
        # Every report attends over every bag; what it finds in its own should suit it best.
        pooled = (w @ tokens).transpose(0, 1)  # [1, R, W]
        found = attend(pooled) @ values  # [bags, reports, W]
        similarity = (normalize(found, dim=-1) * normalize(pooled, dim=-1)).sum(-1)
        return report, pair_alignment(similarity, self.settings.temperature)
