"""The paper's ReCAP, equation by equation. `recap_fast` runs in its place until it is edited.

B bags of up to N patches have prompts of up to T tokens. D and E are the encoders' widths, and W
is the model's.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from recap_lib.mil.bags import Batch
from recap_lib.mil.heads import choose, make_head
from recap_lib.mil.model import Output
from recap_lib.mil.network import Network, masked_softmax
from recap_lib.mil.ragged import Ragged
from recap_lib.params import Recap


class ReportGuided(Network):
    """Cross-attention with report tokens as queries, and patches as keys and values."""

    def add_cross_attention(self, features: int, tokens: int, width: int, recap: Recap) -> None:
        self.settings = recap
        self.to_width: nn.Module = nn.Identity()
        if not features == tokens == width:
            self.to_width = nn.Linear(tokens, width, bias=False)
        self.w_q = nn.Linear(width, width, bias=False)
        self.w_k = nn.Linear(features, width, bias=False)
        self.w_v = nn.Linear(features, width, bias=False)

    def cross_attention(self, x: Tensor, t: Tensor, mask: Tensor) -> Tensor:
        """Eq. 3, A [B, T, N]: each of the tokens t [B, T, W] attends over patches x [B, N, D]."""
        logits = self.w_q(t) @ self.w_k(x).mT / t.shape[2] ** 0.5
        return masked_softmax(logits, mask[:, None])

    def cosines(self, x: Tensor, t: Tensor) -> Tensor:
        """Eq. 5, [B, T, N]. z_i is a positive multiple of W_v x_i, so their cosines are the same;
        the latter's stay exact where that multiple underflows to 0."""
        return normalize(t, dim=2) @ normalize(self.w_v(x), dim=2).mT

    def total_loss(self, prediction_loss: Tensor, extra_loss: Tensor) -> Tensor:
        """Eq. 12."""
        weight = self.settings.align_weight
        return weight * extra_loss + (1 - weight) * prediction_loss


class ReCAP(ReportGuided):
    """With patch features x and report tokens t:

    A_ji  = softmax over i of (W_q t_j . W_k x_i / sqrt(W))       Eq. 3
    z_i   = sum_j A_ji W_v x_i                                    Eq. 4
    S_i   = mean over j of cos(z_i, t_j)                          Eqs. 5, 6
    slide = sum over the top k of softmax(S)_i g(z_i)             Eqs. 7-9

    sum_j A_ji averages T / N, so as printed z shrinks as the bag grows and the prompt shortens.
    `scale: unit_mean` multiplies Eq. 4 by N / T, which changes no cosine and no selection.
    """

    reads_padding = True

    def __init__(
        self, features: int, outputs: int, tokens: int, width: int, dropout: float, recap: Recap
    ) -> None:
        super().__init__(width, outputs, width, dropout)
        self.add_cross_attention(features, tokens, width, recap)
        self.head = make_head(recap.head, width)

    @classmethod
    def needs_whole_bags(cls, recap: Recap) -> str:
        return (
            "with Eq. 4 as printed (recap.scale: printed) the slide vector shrinks as the bag "
            "grows, so what it learns on samples fails on whole bags. Set train.patches to null, "
            "or use recap with recap.scale: unit_mean"
        ) * ((cls.recap_settings(recap) or recap).scale == "printed")

    def forward(self, batch: Batch) -> Output:
        x, mask = batch.features, batch.mask  # [B, N, D], [B, N]
        t, token_mask = self.to_width(batch.tokens), batch.token_mask  # [B, T, W], [B, T]
        patches, tokens = mask.sum(1, keepdim=True), token_mask.sum(1, keepdim=True)  # [B, 1]

        attention = self.cross_attention(x, t, mask) * token_mask[..., None]  # Eq. 3: [B, T, N]

        received = attention.sum(1)  # [B, N]
        if self.settings.scale == "unit_mean":
            received = received * patches / tokens
        z = received[..., None] * self.w_v(x)  # Eq. 4: [B, N, W]

        cosines = self.cosines(x, t)  # Eq. 5: [B, T, N]
        if self.settings.token_pooling == "mean":
            scores = (cosines * token_mask[..., None]).sum(1) / tokens  # Eq. 6: [B, N]
        else:
            scores = cosines.masked_fill(~token_mask[..., None], -torch.inf).amax(1)

        kept = choose(scores, batch.patches, self.settings, self.training)  # Eq. 7: [B, N]

        if self.head is None:
            weights = masked_softmax(scores, kept)  # Eq. 8: [B, N]
            slide = (weights[..., None] * self.g(z)).sum(1)  # Eq. 9: [B, W]
        else:  # Table 4: another head pools the kept patches
            slide, shares = self.head(Ragged.joined(self.g(z[kept]), kept.sum(1).tolist()))
            weights = torch.zeros_like(scores).masked_scatter(kept, shares)

        alignment = self.alignment(cosines, mask, token_mask) if self.training else None
        return Output(self.classify(slide), scores, slide, alignment, weights, kept, scores)

    def alignment(self, cosines: Tensor, mask: Tensor, token_mask: Tensor) -> Tensor:
        """Eq. 10: each token pairs with its most similar patch, and competes for it with the
        other tokens of its report."""
        partner = cosines.masked_fill(~mask[:, None], -torch.inf).argmax(2)  # [B, T]
        rivals = cosines.take_along_dim(partner[:, None], 2)  # [B, rival token, T]
        logits = (rivals / self.settings.temperature).masked_fill(
            ~token_mask[..., None], -torch.inf
        )
        losses = -logits.log_softmax(1).diagonal(dim1=1, dim2=2)  # [B, T]
        return (losses.masked_fill(~token_mask, 0).sum(1) / token_mask.sum(1)).mean()

    def explain_tokens(self, batch: Batch, output: Output) -> tuple[Tensor, Tensor]:
        """A token weighs as much as it resembles the patches that make the slide vector."""
        assert output.weights is not None
        (cosines,) = self.cosines(batch.features, self.to_width(batch.tokens))
        return cosines @ output.weights[0], cosines
