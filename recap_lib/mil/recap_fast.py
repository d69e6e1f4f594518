"""ReCAP without padding, and without the arithmetic that cancels. `recap.py` is its plain form."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from hashlib import sha256
from inspect import getsource

import torch
from torch.nn.functional import linear, normalize

from recap_lib.mil.bags import Batch
from recap_lib.mil.heads import choose
from recap_lib.mil.losses import token_alignment
from recap_lib.mil.model import Output
from recap_lib.mil.ragged import Ragged
from recap_lib.mil.recap import ReCAP
from recap_lib.mil.shortcuts import Values, queries_and_keys, received
from recap_lib.params import Recap

PLAIN_FORM = "d387fd4b88eb8625"  # the digest of the source to which the tests hold this form


def digest_of(*methods: Callable[..., object]) -> str:
    return sha256("".join(map(getsource, methods)).encode()).hexdigest()[:16]


@cache
def _is_edited(*methods: Callable[..., object]) -> bool:
    with suppress(OSError):  # a function that was typed at a prompt has no source
        if digest_of(*methods) == PLAIN_FORM:
            return False
    print("ReCAP was edited, so it runs as written, and not in its fast form.", flush=True)
    return True


def plain_methods(model: type[ReCAP]) -> tuple[Callable[..., object], ...]:
    return ReCAP.forward, model.cross_attention, model.cosines, model.alignment


class FastReCAP(ReCAP):
    """The same weights give the same outputs. M counts the patches of all the bags."""

    reads_padding = False

    def forward(self, batch: Batch) -> Output:
        if _is_edited(*plain_methods(type(self))):
            return super().forward(batch)
        settings, patches, tokens = self.settings, batch.patches, batch.ragged_tokens
        t = self.to_width(tokens.values)  # [all tokens, W]
        queries, keys = queries_and_keys(self, t, patches)
        ones = t.new_ones(len(t))
        attention = received(tokens.split(queries), patches.split(keys), tokens.split(ones))  # [M]
        if settings.scale == "unit_mean":
            attention = attention * (patches.mask.sum(1) / tokens.mask.sum(1))[patches.owners]

        values, directions = Values.of(self, patches.values), normalize(t)
        if settings.token_pooling == "max":
            parts = patches.split(values.rows), tokens.split(values.in_row_space(directions))
            products = torch.cat([linear(v, u).amax(1) for v, u in zip(*parts, strict=True)])
        else:  # the mean of the products is the product with the mean
            mean = tokens.weighted_sum(ones, directions) / tokens.mask.sum(1, keepdim=True)
            products = patches.products(values.rows, values.in_row_space(mean))
        scores = patches.pad(products / values.lengths)  # [B, N]

        kept = choose(scores, patches, settings, self.training)
        chosen = patches.unpad(kept).nonzero()[:, 0]  # only these go through g
        z = values.rows.index_select(0, chosen).mul_(attention[chosen, None])
        layer, relu, dropout = self.g
        assert isinstance(layer, torch.nn.Linear)
        projected = dropout(relu(linear(z, values.in_row_space(layer.weight), layer.bias)))
        hidden = Ragged.joined(projected, kept.sum(1).tolist())
        if self.head is None:
            shares = hidden.softmax(patches.unpad(scores)[chosen])
            slide = hidden.weighted_sum(shares, hidden.values)
        else:
            slide, shares = self.head(hidden)
        weights = torch.zeros_like(scores).masked_scatter(kept, shares)
        alignment = None
        if self.training:
            unit_values = replace(patches, values=values.rows / values.lengths[:, None])
            unit_tokens = replace(tokens, values=directions)
            alignment = token_alignment(unit_values, unit_tokens, settings.temperature)
        return Output(self.classify(slide), scores, slide, alignment, weights, kept, scores)


class PrintedReCAP(FastReCAP):
    """With Eq. 4 as printed, whatever `recap.scale` says."""

    @classmethod
    def recap_settings(cls, settings: Recap) -> Recap:
        return settings.model_copy(update={"scale": "printed"})
