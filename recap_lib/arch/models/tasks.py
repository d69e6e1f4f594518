"""What an encoder can be trained on. A task holds its examples and its head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap_lib.arch.data.dataset import Dataset, Sample
from recap_lib.arch.data.labelled import instances
from recap_lib.arch.models.captioner import CaptionHead
from recap_lib.arch.models.tokens import decode, encode
from recap_lib.params.captioning import Captioner

WIDTH = 128  # of a crop's code and context
ROWS_AHEAD = (2, 3, 4)  # the next row overlaps this one, so predicting it would be copying
PYRAMID_WIDTH = 32
BACKGROUND, INSIDE, EDGE = range(3)


class EncoderTask(nn.Module, ABC):
    def __init__(self, data: Dataset) -> None:
        super().__init__()
        self.data = data

    def inputs(self, images: Tensor) -> Tensor:
        """What the encoder sees of this task's images."""
        return images

    def weight(self, examples: Sequence[Sample]) -> int:
        """The divisor that turns the summed loss of `examples` into a mean."""
        return len(examples)

    @abstractmethod
    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        """Summed over `examples`, from the encoder's maps of their images."""


class Captioning(EncoderTask):
    """The loss per token, summed over the two directions."""

    def __init__(
        self, data: Dataset, features: int, tokenizer: Tokenizer, settings: Captioner
    ) -> None:
        super().__init__(data)
        self.tokenizer, self.max_tokens = tokenizer, settings.max_tokens
        self.head = CaptionHead(features, tokenizer.get_vocab_size(), settings)

    def tokens(self, example: Sample) -> list[int]:
        return encode(self.tokenizer, example.captions[0], self.max_tokens)

    def as_learned(self, caption: str) -> str:
        """Normalised and cut like a generated caption, so that CIDEr does not penalise length."""
        return decode(self.tokenizer, encode(self.tokenizer, caption, self.max_tokens))

    def weight(self, examples: Sequence[Sample]) -> int:
        return sum(len(self.tokens(bag)) - 1 for bag in examples)

    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        sizes = [len(bag.pictures) for bag in examples]
        cells, padding = self.head.cells(stages[-1], sizes)  # [B, N, H], [B, N]
        captions = [torch.tensor(self.tokens(bag)) for bag in examples]
        tokens = pad_sequence(captions, batch_first=True).to(cells.device)  # [B, T]
        forward = self.head.token_losses(tokens, cells, padding)  # [B, T]
        backward = self.head.token_losses(tokens, cells, padding, backward=True)  # [B, T]
        return torch.stack([forward, backward]).sum()


class Classifying(EncoderTask):
    """A linear head on the pooled features: a softmax, or a sigmoid for each of several labels."""

    def __init__(self, data: Dataset, features: int) -> None:
        super().__init__(data)
        self.classes, self.multi_label = data.classes, data.multi_label
        self.head = nn.Linear(features, len(self.classes))

    def logits(self, stages: list[Tensor]) -> Tensor:
        return self.head(stages[-1].mean((2, 3))).float()  # [B, C, h, w] to [B, classes]

    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        truth = torch.from_numpy(indicators(examples, self.classes)).to(stages[-1].device)
        return class_losses(self.logits(stages), truth, self.multi_label).sum()


class Contrasting(EncoderTask):
    """SS: contrastive predictive coding (section 3.4).

    An image is cut into a grid of half-overlapping crops. From the rows down to a crop, its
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


class Segmenting(EncoderTask):
    """A feature pyramid that calls each pixel background, inside an object, or its edge."""

    def __init__(self, data: Dataset, widths: Sequence[int], side_px: int) -> None:
        super().__init__(data)
        self.side_px = side_px
        self.lateral = nn.ModuleList(nn.Conv2d(width, PYRAMID_WIDTH, 1) for width in widths)
        self.out = nn.Sequential(
            nn.ReLU(), nn.Conv2d(PYRAMID_WIDTH, 3 * 16, 3, padding=1), nn.PixelShuffle(4)
        )

    def logits(self, stages: list[Tensor]) -> Tensor:
        """[B, 3, S, S]."""
        levels = [  # each [B, PYRAMID_WIDTH, S/4, S/4]
            functional.interpolate(lateral(maps), stages[0].shape[2:], mode="bilinear")
            for lateral, maps in zip(self.lateral, stages, strict=True)
        ]
        return self.out(torch.stack(levels).sum(0)).float()

    def truth(self, example: Sample) -> np.ndarray:
        assert example.mask
        return instances(example.mask, self.side_px)

    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        kinds = np.stack([pixel_kinds(self.truth(example)) for example in examples])
        truth = torch.from_numpy(kinds).to(stages[-1].device)
        return functional.cross_entropy(self.logits(stages), truth) * len(examples)


def pixel_kinds(objects: np.ndarray) -> np.ndarray:
    inner = ndimage.minimum_filter(objects, 3) == ndimage.maximum_filter(objects, 3)
    return np.select([objects == 0, inner], [BACKGROUND, INSIDE], EDGE)


def to_objects(kinds: np.ndarray) -> np.ndarray:
    """Number the connected insides, and give each edge pixel to an inside that it touches."""
    insides = ndimage.label(kinds == INSIDE)[0]
    return np.where(kinds == EDGE, ndimage.maximum_filter(insides, 3), insides)


def indicators(examples: Sequence[Sample], classes: Sequence[str]) -> np.ndarray:
    """float32 [N, classes]: 1 where an example has that label."""
    rows = [[name in example.labels for name in classes] for example in examples]
    return np.array(rows, np.float32)


def class_losses(logits: Tensor, truth: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    return functional.cross_entropy(logits, truth, reduction="none")


def correctness(logits: Tensor, truth: Tensor, multi_label: bool) -> Tensor:
    """[N]: 1 or 0; with several labels, the share of them that are right, as the paper scores."""
    if multi_label:
        return ((logits > 0) == truth.bool()).float().mean(1)
    return truth.gather(1, logits.argmax(1, True))[:, 0]
