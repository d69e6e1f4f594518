"""The networks that ReCAP is compared with. All start from the same projection g.

M is the number of patches in all of a batch's bags, N that of its largest, and W the width.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from recap_lib.mil.bags import Batch
from recap_lib.mil.heads import MeanHead
from recap_lib.mil.model import Output
from recap_lib.mil.network import GatedAttention, Network, masked_softmax, top_count, top_share
from recap_lib.mil.ragged import Ragged
from recap_lib.mil.transmil import TransMilHead
from recap_lib.params import Recap

CLAM_PATCHES, CLAM_PATCH_WEIGHT = 8, 0.3  # as in its paper


class MeanPool(Network):
    """slide = mean_i g(x_i)"""

    scores_patches = False

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(batch.patches.values)  # [M, W]
        weights = masked_softmax(torch.zeros_like(batch.mask, dtype=hidden.dtype), batch.mask)
        logits, slide = self.pool(batch, hidden, weights)
        return Output(logits, embedding=slide, weights=weights)


class Abmil(Network):
    """slide = sum_i softmax(attention(g(x)))_i g(x_i)"""

    def __init__(self, features: int, outputs: int, width: int, dropout: float) -> None:
        super().__init__(features, outputs, width, dropout)
        self.attention = GatedAttention(width)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(batch.patches.values)  # [M, W]
        scores = batch.patches.pad(self.attention(hidden))  # [B, N]
        weights = masked_softmax(scores, batch.mask)
        logits, slide = self.pool(batch, hidden, weights)
        return Output(logits, scores, slide, weights=weights)


class ClamSb(Abmil):
    """ABMIL, whose most and least attended patches must also be told apart (Lu et al. 2021).

    Each class has a patch classifier. For the patient's class, the most attended patches are its
    positives and the least attended its negatives; for the others, the most attended are negatives.
    """

    def __init__(
        self, features: int, outputs: int, width: int, dropout: float, classes: int
    ) -> None:
        super().__init__(features, outputs, width, dropout)
        self.patch_classifiers = nn.Linear(width, classes)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(batch.patches.values)  # [M, W]
        scores = batch.patches.pad(self.attention(hidden))  # [B, N]
        weights = masked_softmax(scores, batch.mask)
        logits, slide = self.pool(batch, hidden, weights)
        loss = self._patch_loss(batch, hidden, scores.detach()) if self.training else None
        return Output(logits, scores, slide, loss, weights)

    def _patch_loss(self, batch: Batch, hidden: Tensor, scores: Tensor) -> Tensor:
        assert batch.labels is not None
        counts = np.clip(np.array(batch.patches.lengths) // 2, 1, CLAM_PATCHES)
        top = top_count(scores, batch.mask, counts)
        bottom = top_count(-scores, batch.mask, counts) & ~top
        margins = batch.patches.pad(self.patch_classifiers(hidden))  # [B, N, C]
        true_class = one_hot(batch.labels, margins.shape[2]).bool()[:, None]
        counted = top[..., None] | (bottom[..., None] & true_class)
        signed = torch.where(top[..., None] & true_class, margins, -margins)
        return ((softplus(1 - signed) * counted).sum(1) / counted.sum(1)).mean()  # a smooth SVM

    def total_loss(self, prediction_loss: Tensor, extra_loss: Tensor) -> Tensor:
        return CLAM_PATCH_WEIGHT * extra_loss + (1 - CLAM_PATCH_WEIGHT) * prediction_loss


class Dsmil(Network):
    """Two streams (Li et al. 2021): each class's most telling patch, and attention towards it."""

    def __init__(self, features: int, outputs: int, width: int, dropout: float) -> None:
        super().__init__(features, outputs, width, dropout)
        self.query = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        self.bag_classifier = nn.Linear(outputs * width, outputs, bias=False)

    def forward(self, batch: Batch) -> Output:
        patches, sizes = batch.patches, batch.mask.sum(1)
        hidden = self.g(patches.values)  # [M, W]
        patch_logits = patches.pad(self.classify(hidden))  # [B, N, C]
        highest, critical = patch_logits.masked_fill(~batch.mask[..., None], -torch.inf).max(1)
        queries, starts = self.query(hidden), sizes.cumsum(0) - sizes
        asked = queries[critical + starts[:, None]] * queries.shape[1] ** -0.5  # [B, C, W]
        likeness = torch.stack([patches.products(queries, query) for query in asked.unbind(1)], 1)
        shares = patches.softmax(likeness)  # [M, C]
        slide = torch.cat([patches.weighted_sum(share, hidden) for share in shares.unbind(1)], 1)
        # The bias lies in `classify`, and is given its full weight back.
        logits = (highest + self.classify.bias + self.bag_classifier(slide)) / 2
        weights = patches.pad(shares.mean(1))
        return Output(logits, weights.clamp_min(1e-30).log(), slide, weights=weights)


class TransMil(Network):
    def __init__(self, features: int, outputs: int, width: int, dropout: float) -> None:
        super().__init__(features, outputs, width, dropout)
        self.head = TransMilHead(width)

    def forward(self, batch: Batch) -> Output:
        slide, shares = self.head(replace(batch.patches, values=self.g(batch.patches.values)))
        weights = batch.patches.pad(shares)
        return Output(self.classify(slide), weights.clamp_min(1e-30).log(), slide, weights=weights)


class ImageTopK(Network):
    """Eqs. 7-9 with the bag itself in place of the report (Table 3).

    S_i is the mean self-attention logit that patch i receives, mean_j W_q x_j . W_k x_i / sqrt(d).
    """

    def __init__(
        self, features: int, outputs: int, width: int, dropout: float, recap: Recap
    ) -> None:
        super().__init__(features, outputs, width, dropout)
        self.top_k = recap.top_k
        self.w_q = nn.Linear(features, width)
        self.w_k = nn.Linear(features, width, bias=False)

    @classmethod
    def recap_settings(cls, settings: Recap) -> Recap:
        return Recap(top_k=settings.top_k)

    def score(self, patches: Ragged) -> Tensor:
        mean, _ = MeanHead()(patches)
        asked = self.w_q(mean) @ self.w_k.weight * self.w_k.out_features**-0.5
        return patches.pad(patches.products(patches.values, asked))

    def forward(self, batch: Batch) -> Output:
        scores = self.score(batch.patches)  # [B, N]
        kept = top_share(scores, batch.mask, self.top_k)
        weights = masked_softmax(scores, kept)
        logits, slide = self.pool(batch, self.g(batch.patches.values), weights)
        return Output(logits, scores, slide, weights=weights, kept=kept)


class VisionLanguage(Abmil):
    """ABMIL's slide vector joined with the report's pooled vector: Table 1's PLIP and CONCH."""

    reads = ("patches", "prompt_vector")

    def __init__(
        self, features: int, outputs: int, width: int, dropout: float, tokens: int
    ) -> None:
        super().__init__(features, outputs, width, dropout)
        self.read = nn.Sequential(nn.Linear(tokens, width), nn.ReLU())
        self.from_report = nn.Linear(width, outputs, bias=False)

    def forward(self, batch: Batch) -> Output:
        image = super().forward(batch)
        assert image.embedding is not None
        report = self.read(MeanHead()(batch.ragged_tokens)[0])  # [B, W]
        logits = image.logits + self.from_report(report)
        return replace(image, logits=logits, embedding=torch.cat([image.embedding, report], 1))
