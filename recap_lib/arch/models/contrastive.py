"""SS: contrastive predictive coding (section 3.4)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap_lib.arch.data.dataset import Dataset, Sample
from recap_lib.arch.models.tasks import EncoderTask

WIDTH = 128
ROWS_AHEAD = (2, 3, 4)  # the next row overlaps this one, so predicting it would be copying


class Contrasting(EncoderTask):
    """An image is cut into a grid of half-overlapping crops. From the rows down to a crop, its
    context must pick out the crops further below it, among all crops of the batch (InfoNCE).
    """

    def __init__(self, data: Dataset, features: int, grid: int) -> None:
        super().__init__(data)
        self.grid, self.ahead = grid, [rows for rows in ROWS_AHEAD if rows < grid]
        self.embed = nn.Sequential(nn.Conv2d(features, WIDTH, 1), nn.BatchNorm2d(WIDTH))
        upward = nn.ZeroPad2d((1, 1, 1, 0))  # with a 2 x 3 kernel: this row and the one above
        self.blocks = nn.ModuleList(
            nn.Sequential(upward, nn.Conv2d(WIDTH, WIDTH, (2, 3)), nn.ReLU()) for _ in range(3)
        )
        self.predict = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in self.ahead)

    def inputs(self, images: Tensor) -> Tensor:
        """[B, 3, S, S] to [B x grid², 3, s, s]. Each crop is tinted at random in training,
        or the task could be solved by matching an image's colour.
        """
        stride = images.shape[-1] // (self.grid + 1)
        crops = images.unfold(2, 2 * stride, stride).unfold(3, 2 * stride, stride)
        crops = crops[:, :, : self.grid, : self.grid].permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
        if not self.training:
            return crops
        return crops * (0.8 + 0.4 * torch.rand(len(crops), 3, 1, 1, device=crops.device))

    def context(self, codes: Tensor) -> Tensor:
        """Codes to contexts, both [B, WIDTH, grid, grid]. No row sees those below it."""
        for block in self.blocks:
            codes = codes + block(codes)
        return codes

    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        pooled = stages[-1].mean((2, 3)).unflatten(0, (-1, self.grid, self.grid))  # [B, g, g, C]
        codes = self.embed(pooled.permute(0, 3, 1, 2))  # [B, WIDTH, g, g]
        context = self.context(codes)  # [B, WIDTH, g, g]
        candidates = codes.permute(0, 2, 3, 1).flatten(0, 2)  # [B x g², WIDTH]
        crop_index = torch.arange(len(candidates), device=codes.device).view(pooled.shape[:3])
        losses = []
        for rows, predict in zip(self.ahead, self.predict, strict=True):
            predicted = predict(context[:, :, :-rows])  # [B, WIDTH, g - rows, g]
            predicted = predicted.permute(0, 2, 3, 1).flatten(0, 2)  # [P, WIDTH]
            logits = (predicted @ candidates.T).float() / WIDTH**0.5  # [P, B x g²]
            losses.append(functional.cross_entropy(logits, crop_index[:, rows:].flatten()))
        return torch.stack(losses).mean() * len(examples)
