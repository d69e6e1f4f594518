"""What an encoder can be trained on. A task holds its examples and its head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap_lib.arch.data.dataset import Dataset, Sample
from recap_lib.arch.models.captioner import CaptionHead
from recap_lib.arch.models.tokens import decode, encode
from recap_lib.params.captioning import Captioner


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


def indicators(examples: Sequence[Sample], classes: Sequence[str]) -> np.ndarray:
    """float32 [N, classes]: 1 where an example has that label."""
    return np.array(
        [[name in example.labels for name in classes] for example in examples], np.float32
    )


def class_losses(logits: Tensor, truth: Tensor, multi_label: bool) -> Tensor:
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1)
    return functional.cross_entropy(logits, truth, reduction="none")


def correctness(logits: Tensor, truth: Tensor, multi_label: bool) -> Tensor:
    """[N]: 1 or 0; with several labels, the share of them that are right, as the paper scores."""
    if multi_label:
        return ((logits > 0) == truth.bool()).float().mean(1)
    return truth.gather(1, logits.argmax(1, True))[:, 0]
