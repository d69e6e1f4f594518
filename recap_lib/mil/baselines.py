"""The networks that ReCAP is compared with. All start from the same projection g."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from recap_lib.mil.bags import Batch, Ragged
from recap_lib.mil.base import (
    GatedAttention,
    Network,
    Output,
    Shape,
    masked_softmax,
    top_count,
    top_share,
)
from recap_lib.mil.heads import MeanHead
from recap_lib.mil.transmil import TransMilHead
from recap_lib.params import Fit, Recap

CLAM_PATCHES = 8


class MeanPool(Network):
    """slide = mean_i g(x_i)"""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(self.patch_scale(batch.patches.values))  # [M, W]
        scores = torch.zeros_like(batch.patches.mask, dtype=hidden.dtype)
        weights = masked_softmax(scores, batch.patches.mask)
        return Output(*self.pool(batch, hidden, weights), scores, weights)


class Abmil(Network):
    """slide = sum_i softmax(attention(g(x)))_i g(x_i)"""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)
        self.attention = GatedAttention(fit.width)

    def forward(self, batch: Batch) -> Output:
        return self.attend(batch, self.g(self.patch_scale(batch.patches.values)))

    def attend(self, batch: Batch, hidden: Tensor) -> Output:
        scores = batch.patches.pad(self.attention(hidden))  # [B, N]
        weights = masked_softmax(scores, batch.patches.mask)
        return Output(*self.pool(batch, hidden, weights), scores, weights)


class ClamSb(Abmil):
    """ABMIL, whose most and least attended patches must also be told apart (Lu et al. 2021).

    Each class has a patch classifier. For the patient's class, the most attended patches are its
    positives and the least attended its negatives; for the others, the most attended are negatives.
    """

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit)
        self.patch_classifiers = nn.Linear(fit.width, 2 if shape.survival else shape.classes)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(self.patch_scale(batch.patches.values))
        output = self.attend(batch, hidden)
        if not self.training:
            return output
        mask, scores = batch.patches.mask, output.scores.detach()
        counts = np.clip(np.array(batch.patches.lengths) // 2, 1, CLAM_PATCHES)
        top = top_count(scores, mask, counts)
        bottom = top_count(-scores, mask, counts) & ~top
        margins = batch.patches.pad(self.patch_classifiers(hidden))  # [B, N, C]
        own = one_hot(batch.labels, margins.shape[2]).bool()[:, None]
        counted = top[..., None] | (bottom[..., None] & own)
        losses = softplus(1 - torch.where(top[..., None] & own, margins, -margins))  # smooth SVM
        return replace(output, instance=((losses * counted).sum(1) / counted.sum(1)).mean())


class Dsmil(Network):
    """Two streams (Li et al. 2021): each class's most telling patch, and attention towards it."""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)
        self.query = nn.Sequential(nn.Linear(fit.width, fit.width), nn.Tanh())
        self.bag_classifier = nn.Linear(shape.classes * fit.width, shape.classes, bias=False)

    def forward(self, batch: Batch) -> Output:
        patches = batch.patches
        hidden = self.g(self.patch_scale(patches.values))
        own = patches.pad(self.classify(hidden)).masked_fill(~patches.mask[..., None], -torch.inf)
        highest, critical = own.max(1)  # [B, C]
        queries, starts = self.query(hidden), (patches.mask.sum(1).cumsum(0) - patches.mask.sum(1))
        asked = queries[critical + starts[:, None]] * queries.shape[1] ** -0.5  # [B, C, W]
        logits = torch.stack([patches.products(queries, each) for each in asked.unbind(1)], 1)
        shares = patches.softmax(logits)  # [M, C]
        found = torch.cat([patches.weighted_sum(each, hidden) for each in shares.unbind(1)], 1)
        # The bias lies in `classify`, and is given its full weight back.
        both = (highest + self.classify.bias + self.bag_classifier(found)) / 2
        weights = patches.pad(shares.mean(1))
        return Output(both, found, weights.clamp_min(1e-30).log(), weights)


class TransMil(Network):
    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)
        self.head = TransMilHead(fit.width)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(self.patch_scale(batch.patches.values))
        slide, shares = self.head(replace(batch.patches, values=hidden))
        weights = batch.patches.pad(shares)
        return Output(self.classify(slide), slide, weights.clamp_min(1e-30).log(), weights)


class ImageTopK(Network):
    """Eqs. 7-9 with the bag itself in place of the report (Table 3).

    S_i is the mean self-attention logit that patch i receives, mean_j W_q x_j . W_k x_i / sqrt(d).
    """

    def __init__(self, shape: Shape, fit: Fit, settings: Recap) -> None:
        super().__init__(shape, fit, shape.patch_dim)
        self.top_k = settings.top_k
        self.w_q = nn.Linear(shape.patch_dim, fit.width)
        self.w_k = nn.Linear(shape.patch_dim, fit.width, bias=False)

    def score(self, patches: Ragged) -> Tensor:
        mean, _ = MeanHead()(patches)
        asked = self.w_q(mean) @ self.w_k.weight * self.w_k.out_features**-0.5
        return patches.pad(patches.products(patches.values, asked))

    def forward(self, batch: Batch) -> Output:
        x = self.patch_scale(batch.patches.values)
        scores = self.score(replace(batch.patches, values=x))
        kept = top_share(scores, batch.patches.mask, self.top_k)
        weights = masked_softmax(scores, kept)
        return Output(*self.pool(batch, self.g(x), weights), scores, weights, kept=kept)


class VisionLanguage(Abmil):
    """ABMIL's slide vector joined with the report's pooled vector: Table 1's PLIP and CONCH."""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit)
        self.read = nn.Sequential(nn.Linear(shape.token_dim, fit.width), nn.ReLU())
        self.from_report = nn.Linear(fit.width, shape.classes, bias=False)

    def forward(self, batch: Batch) -> Output:
        assert batch.tokens is not None, "vision_language needs bags with tokens"
        image = super().forward(batch)
        report = self.read(self.token_scale(MeanHead()(batch.tokens)[0]))
        logits = image.logits + self.from_report(report)
        return replace(image, logits=logits, slide=torch.cat([image.slide, report], 1))
