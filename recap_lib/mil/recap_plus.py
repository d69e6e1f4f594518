"""ReCAP with the report able to steer: it adds to an image attention that works without it."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.heads import choose, make_head
from recap_lib.mil.losses import pair_alignment
from recap_lib.mil.model import Output
from recap_lib.mil.network import GatedAttention, masked_softmax
from recap_lib.mil.ragged import Ragged
from recap_lib.mil.recap import ReportGuided
from recap_lib.mil.shortcuts import Values, queries_and_keys, query_key_product, received
from recap_lib.mil.underflow import softmax
from recap_lib.params import Recap

EPSILON = 1e-3
# Adam moves a weight by about the learning rate a step, so unscaled, b could not reach 1 in
# under a thousand steps.
GATE_GAIN = 100.0


class RecapPlus(ReportGuided):
    """With patch features x, report tokens t and a learned softmax weight w_j per token:

    A_ji     = softmax over i of (W_q t_j . W_k x_i / sqrt(W))
    report_i = sum_j w_j cos(W_v x_i, t_j) + log(eps + N sum_j w_j A_ji)
    S_i      = image_attention(x_i) + b report_i          b is learned, from 0 upward
    slide    = sum over the top k of softmax(S)_i g(x_i)

    The report only weighs patches: none of its features enter the slide vector.
    """

    is_steered = True

    def __init__(
        self, features: int, outputs: int, tokens: int, width: int, dropout: float, recap: Recap
    ) -> None:
        super().__init__(features, outputs, width, dropout)
        self.add_cross_attention(features, tokens, width, recap)
        self.attention = GatedAttention(width)
        self.token_weight = nn.Linear(width, 1, bias=False)
        self.gate = nn.Parameter(torch.zeros(()))
        self.head = make_head(recap.head, width)

    @classmethod
    def recap_settings(cls, settings: Recap) -> Recap:
        return settings.model_copy(update={"scale": "printed"})  # it has no Eq. 4 to scale

    def forward(self, batch: Batch) -> Output:
        hidden, mask = self.g(batch.patches.values), batch.mask  # [M, W], [B, N]
        report, alignment = self._read_reports(batch)
        self.gate.data.clamp_(min=0)  # projected, so that it still has a gradient at 0
        steering = GATE_GAIN * self.gate * report
        scores = batch.patches.pad(self.attention(hidden)) + steering
        if self.training:
            # Near b = 0 it can pay as well to avoid what the report names as to seek it, which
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
        return Output(logits, scores, slide, alignment, weights, kept, steering)

    def explain_tokens(self, batch: Batch, output: Output) -> tuple[Tensor, Tensor] | None:
        """w_j, and report_i as it would be if token j had all the weight."""
        if not batch.has_report[0]:
            return None
        x, t = batch.features, self.to_width(batch.tokens)
        attention = self.cross_attention(x, t, batch.mask)
        maps = self.cosines(x, t) + torch.log(EPSILON + x.shape[1] * attention)
        return self.token_weight(t)[0, :, 0].softmax(0), maps[0]

    @torch.no_grad()
    def report_vectors(self, bags: Sequence[Bag]) -> Tensor:
        arrays = [bag.read_tokens() for bag in bags if bag.read_tokens and bag.has_report]
        if not arrays:
            return self.gate.new_zeros(0, self.w_q.in_features)
        tokens = Ragged.of(arrays, self.gate.device)
        t = self.to_width(self.token_scale(tokens.values))
        return tokens.weighted_sum(tokens.softmax(self.token_weight(t)[:, 0]), t)

    def _read_reports(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """report_i [B, N], which is 0 without a report; and in training, the alignment loss."""
        report = batch.patches.values.new_zeros(batch.mask.shape)
        if not any(batch.has_report):
            return report, report.new_zeros(()) if self.training else None
        patches = batch.patches.select(batch.has_report)  # R bags
        tokens = batch.ragged_tokens.select(batch.has_report)
        tokens = replace(tokens, values=(t := self.to_width(tokens.values)))
        w = tokens.softmax(self.token_weight(t)[:, 0])
        queries, keys = queries_and_keys(self, t, patches)
        values = Values.of(self, patches.values)

        direction = tokens.weighted_sum(w / t.norm(dim=1).clamp_min(1e-12), t)  # [R, W]
        cosine = patches.products(values.rows, values.in_row_space(direction)) / values.lengths
        share = patches.pad(received(tokens.split(queries), patches.split(keys), tokens.split(w)))
        term = patches.pad(cosine) + torch.log(EPSILON + patches.mask.sum(1, keepdim=True) * share)
        report[torch.tensor(batch.has_report), : term.shape[1]] = term * patches.mask
        if not self.training:
            return report, None

        # Every report attends over every bag, and should match its own patient's best.
        pooled = tokens.weighted_sum(w, t)  # [R, W]
        if batch.rivals is not None:
            pooled = torch.cat([pooled, batch.rivals])
        asks = pooled if queries is t else pooled @ query_key_product(self)
        bags = zip(patches.split(linear(asks, keys), 1), patches.split(values.rows), strict=True)
        attended = torch.stack([softmax(logits, 1) @ v for logits, v in bags])  # [bags, reports, W]
        similarity = (attended * normalize(pooled)).sum(2) / attended.norm(dim=2).clamp_min(1e-12)
        return report, pair_alignment(similarity, self.settings.temperature)
