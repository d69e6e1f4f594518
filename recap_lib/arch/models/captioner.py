"""The captioning head of section 3.5: two transformer decoders over all cells of a bag."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from recap_lib.arch.models.tokens import PAD
from recap_lib.params.captioning import Captioner


class DecoderLayer(nn.Module):
    """A post-norm decoder layer, with one head per 64 channels. It also returns its attention."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        heads = next(n for n in range(max(1, width // 64), 0, -1) if width % n == 0)
        self.words = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.cells = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Dropout(dropout), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, cells: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        """Token states [B, T, H] attend to earlier tokens, then to the cells [B, N, H]."""
        length = x.shape[1]
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)  # [T, T]
        from_words, _ = self.words(x, x, x, attn_mask=future, need_weights=False)  # [B, T, H]
        x = self.norms[0](x + self.dropout(from_words))
        from_cells, attention = self.cells(x, cells, cells, key_padding_mask=padding)
        x = self.norms[1](x + self.dropout(from_cells))
        x = self.norms[2](x + self.dropout(self.mlp(x)))
        return x, attention  # [B, T, H], [B, T, N]


class CaptionHead(nn.Module):
    """Eqs. 1-2: sum_t log p(c_t | c_<t, bag) + sum_t log p(c_t | c_>t, bag).

    As in VirTex, the two directions share the visual projection and the word embedding, which is
    also the output layer. Cells carry no position, so the order of a bag's images means nothing.
    """

    def __init__(self, features: int, vocabulary: int, settings: Captioner) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(features, settings.width), nn.ReLU())
        self.word = nn.Embedding(vocabulary, settings.width)
        self.place = nn.Embedding(settings.max_tokens, settings.width)
        self.embedded = nn.Sequential(nn.LayerNorm(settings.width), nn.Dropout(settings.dropout))
        self.forwards, self.backwards = (
            nn.ModuleList(
                DecoderLayer(settings.width, settings.dropout) for _ in range(settings.layers)
            )
            for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(vocabulary))
        for weight in self.parameters():
            if weight.dim() > 1:  # VirTex's 0.02 at the paper's width, and the same gain at others
                nn.init.normal_(weight, std=0.02 * (512 / settings.width) ** 0.5)

    def cells(self, maps: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Maps [images, C, h, w] of bags of `sizes`, to cells [B, N, H] and padding [B, N]."""
        bags = self.project(maps.permute(0, 2, 3, 1)).split(list(sizes))  # each [size, h, w, H]
        cells = pad_sequence([bag.flatten(0, 2) for bag in bags], batch_first=True)  # [B, N, H]
        lengths = torch.tensor(sizes, device=maps.device) * maps.shape[2] * maps.shape[3]  # [B]
        return cells, torch.arange(cells.shape[1], device=maps.device) >= lengths[:, None]

    def decode(
        self, tokens: Tensor, cells: Tensor, padding: Tensor, *, backward: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Tokens [B, T] in reading order of that decoder, to its states [B, T, H] and its last
        layer's attention [B, T, N]. Row t predicts token t + 1.
        """
        x = self.embedded(self.word(tokens) + self.place.weight[: tokens.shape[1]])  # [B, T, H]
        for layer in self.backwards if backward else self.forwards:
            x, attention = layer(x, cells, padding)
        return x, attention

    def logits(self, states: Tensor) -> Tensor:
        """States [..., H] to logits [..., vocabulary]."""
        return functional.linear(states, self.word.weight, self.bias).float()

    def token_losses(
        self, tokens: Tensor, cells: Tensor, padding: Tensor, *, backward: bool = False
    ) -> Tensor:
        """[B, T]: -log p of each token, in the caption's order; 0 for those not predicted."""
        ordered = _reversed(tokens, tokens) if backward else tokens  # [B, T]
        states, _ = self.decode(ordered[:, :-1], cells, padding, backward=backward)  # [B, T-1, H]
        targets = ordered[:, 1:]  # [B, T-1]
        scored = targets != PAD
        logits = self.logits(states[scored])  # [scored tokens, vocabulary]
        losses = functional.cross_entropy(logits, targets[scored], reduction="none")
        losses = losses.new_zeros(scored.shape).masked_scatter(scored, losses)  # [B, T-1]
        losses = functional.pad(losses, (1, 0))  # [B, T]
        return _reversed(losses, tokens) if backward else losses


def _reversed(values: Tensor, tokens: Tensor) -> Tensor:
    """Each caption's values [B, T] from its last token to its first, and then its padding."""
    positions = torch.arange(tokens.shape[1], device=tokens.device)  # [T]
    lengths = (tokens != PAD).sum(1, keepdim=True)  # [B, 1]
    return values.gather(1, torch.where(positions < lengths, lengths - 1 - positions, positions))
