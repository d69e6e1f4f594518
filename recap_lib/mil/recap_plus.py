"""ReCAP with the report able to steer: it adds to an image attention that works without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from recap_lib.mil.bags import Bag, Batch, Ragged
from recap_lib.mil.base import GatedAttention, Output, Shape, masked_softmax
from recap_lib.mil.cross_attention import ReportGuided, received
from recap_lib.mil.heads import choose, make_head
from recap_lib.mil.losses import pair_alignment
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
        self.head = make_head(settings.head, fit.width)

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
            alone = torch.rand(len(mask)) < self.settings.report_alone
            alone &= torch.tensor(batch.has_report)
            scores = torch.where(alone.to(mask.device)[:, None], report, scores)
        kept = choose(scores, batch.patches, self.settings, self.training)
        weights = masked_softmax(scores, kept)
        if self.head is None:
            logits, slide = self.pool(batch, hidden, weights)
        else:  # it gets the kept patches scaled by their weights, or S would learn nothing
            scale = (weights * kept.sum(1, keepdim=True))[kept, None]
            rows = hidden[batch.patches.unpad(kept)].mul_(scale)
            slide, _ = self.head(Ragged.joined(rows, kept.sum(1).tolist()))
            logits = self.classify(slide)
        return Output(logits, slide, scores, weights, alignment, steering, kept=kept)

    @torch.no_grad()
    def explain(self, batch: Batch, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """w_j, and report_i as it would be if token j had all the weight."""
        tokens, cosines, attention = self.compare(batch)
        maps = cosines + torch.log(EPSILON + attention.shape[1] * attention)
        return self._token_weights(tokens).cpu().numpy(), maps.cpu().numpy()

    @torch.no_grad()
    def report_vectors(self, bags: Sequence[Bag]) -> Tensor:
        if not (own := [bag.tokens() for bag in bags if bag.tokens and bag.has_report]):
            return self.gate.new_zeros(0, self.w_q.in_features)
        tokens = self.read_tokens(Ragged.of(own, self.gate.device))
        return tokens.weighted_sum(self._token_weights(tokens), tokens.values)

    def _token_weights(self, tokens: Ragged) -> Tensor:
        return tokens.softmax(self.token_weight(tokens.values)[:, 0])

    def _read_reports(self, batch: Batch, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """report_i [B, N], which is 0 without a report; and in training, the alignment loss."""
        assert batch.tokens is not None, "recap_plus needs bags with tokens"
        report = x.new_zeros(batch.patches.mask.shape)
        if not any(batch.has_report):
            return report, x.new_zeros(()) if self.training else None
        patches = replace(batch.patches, values=x).select(batch.has_report)  # R bags
        tokens = self.read_tokens(batch.tokens.select(batch.has_report))
        w, t = self._token_weights(tokens), tokens.values
        queries, keys = self.queries_and_keys(t, patches)
        values = self.values(patches)

        direction = tokens.weighted_sum(w / t.norm(dim=1).clamp_min(1e-12), t)  # [R, W]
        cosine = patches.products(values.rows, values.facing(direction)) / values.lengths
        share = patches.pad(received(tokens.split(queries), patches.split(keys), tokens.split(w)))
        own = patches.pad(cosine) + torch.log(EPSILON + patches.mask.sum(1, keepdim=True) * share)
        report[torch.tensor(batch.has_report), : own.shape[1]] = own * patches.mask
        if not self.training:
            return report, None

        # Every report attends over every bag; what it finds in its own should suit it best.
        pooled = tokens.weighted_sum(w, t)  # [R, W]
        if batch.rivals is not None:
            pooled = torch.cat([pooled, batch.rivals])
        asks = pooled if queries is t else pooled @ self.folded()
        bags = zip(patches.split(linear(asks, keys), 1), patches.split(values.rows), strict=True)
        found = torch.stack([logits.softmax(1) @ v for logits, v in bags])  # [bags, reports, W]
        similarity = (found * normalize(pooled)).sum(2) / found.norm(dim=2).clamp_min(1e-12)
        return report, pair_alignment(similarity, self.settings.temperature)
