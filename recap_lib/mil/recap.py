"""The paper's ReCAP: Eqs. 3-10 and Algorithm 1."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import linear, normalize

from recap_lib.mil.bags import Batch, Ragged
from recap_lib.mil.base import Output, Shape
from recap_lib.mil.cross_attention import ReportGuided, received
from recap_lib.mil.heads import choose, make_head
from recap_lib.mil.losses import token_alignment
from recap_lib.params import Fit, Recap


class RecapAsPrinted(ReportGuided):
    """With patch features x and report tokens t:

    A_ij  = softmax over i of (W_q t_j . W_k x_i / sqrt(d))       Eq. 3
    z_i   = sum_j A_ij W_v x_i                                    Eq. 4
    S_i   = mean over j of cos(z_i, t_j)                          Eqs. 5, 6
    slide = sum over the top k of softmax(S)_i g(z_i)             Eqs. 7-9

    sum_j A_ij averages T / N, so as printed z shrinks as the bag grows and the prompt shortens.
    `scale: unit_mean` multiplies Eq. 4 by N / T, which changes no cosine and no selection.
    """

    def __init__(self, shape: Shape, fit: Fit, settings: Recap) -> None:
        super().__init__(shape, fit, settings, fit.width)
        self.head = make_head(settings.head, fit.width)

    def forward(self, batch: Batch) -> Output:
        assert batch.tokens is not None, "recap needs bags with tokens"
        settings, x = self.settings, self.patch_scale(batch.patches.values)  # [M, D]
        patches, tokens = replace(batch.patches, values=x), self.read_tokens(batch.tokens)
        queries, keys = self.queries_and_keys(tokens.values, patches)
        ones = x.new_ones(len(queries))
        attention = received(tokens.split(queries), patches.split(keys), tokens.split(ones))  # [M]
        if settings.scale == "unit_mean":
            attention = attention * (patches.mask.sum(1) / tokens.mask.sum(1))[patches.owners]
        values = self.values(patches)

        # z_i is a positive multiple of W_v x_i, so the two have the same cosines. Taking the
        # value's stays exact where the multiple underflows to 0.
        words = normalize(tokens.values)
        if settings.token_pooling == "max":
            bags = zip(patches.split(values.rows), tokens.split(values.facing(words)), strict=True)
            products = torch.cat([linear(v, t).amax(1) for v, t in bags])
        else:
            mean = tokens.weighted_sum(ones, words) / tokens.mask.sum(1, keepdim=True)  # [B, W]
            products = patches.products(values.rows, values.facing(mean))
        scores = patches.pad(products / values.lengths)  # [B, N]

        kept = choose(scores, patches, settings, self.training)
        chosen = patches.unpad(kept).nonzero()[:, 0]  # only these go through g
        z = values.rows.index_select(0, chosen).mul_(attention[chosen, None])
        layer, relu, dropout = self.g
        assert isinstance(layer, torch.nn.Linear)
        projected = dropout(relu(linear(z, values.facing(layer.weight), layer.bias)))
        hidden = Ragged.joined(projected, kept.sum(1).tolist())
        if self.head is None:
            shares = hidden.softmax(patches.unpad(scores)[chosen])
            slide = hidden.weighted_sum(shares, hidden.values)
        else:
            slide, shares = self.head(hidden)
        weights = torch.zeros_like(scores).masked_scatter(kept, shares)
        alignment = None
        if self.training:
            units = replace(patches, values=values.rows / values.lengths[:, None])
            alignment = token_alignment(units, replace(tokens, values=words), settings.temperature)
        return Output(self.classify(slide), slide, scores, weights, alignment, scores, kept=kept)

    @torch.no_grad()
    def explain(self, batch: Batch, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """A token weighs as much as it resembles the patches that make the slide vector."""
        cosines = self.compare(batch)[1]
        return (cosines @ output.weights[0]).cpu().numpy(), cosines.cpu().numpy()
