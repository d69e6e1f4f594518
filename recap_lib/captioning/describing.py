"""What a trained captioner says about a bag, and where it looks for each word (Fig. 3)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recap_lib.captioning.captioner import CaptionHead
from recap_lib.captioning.tasks import Captioning
from recap_lib.captioning.tokens import END, PAD, START, decode, words


@dataclass(frozen=True)
class Attended:
    word: str
    attention: np.ndarray  # [images, h, w], summing to 1
    reliance: float  # nats by which the word gets less likely when the bag's cells are averaged


@torch.no_grad()
def beam_search(head: CaptionHead, maps: Tensor, beam: int, max_tokens: int) -> list[int]:
    """The forward decoder's best caption for one bag's maps [images, C, h, w].

    Finished captions are compared by log-likelihood per token: the total favours saying nothing.
    """
    cells, padding = head.cells(maps, [len(maps)])
    live, scores = torch.full((1, 1), START, device=maps.device), maps.new_zeros(1)
    best, best_score = [START, END], -float("inf")
    while len(live) and scores.max() / (max_tokens - 1) > best_score:
        bag = cells.expand(len(live), -1, -1), padding.expand(len(live), -1)
        steps = head.logits(head.decode(live, *bag)[0][:, -1]).log_softmax(1)
        steps[:, [PAD, START]] = -float("inf")
        if live.shape[1] == max_tokens - 1:
            steps[:, END + 1 :] = -float("inf")
        scores, picks = (scores[:, None] + steps).flatten().topk(min(beam, steps.numel()))
        live = torch.cat([live[picks // steps.shape[1]], picks[:, None] % steps.shape[1]], 1)
        ended = live[:, -1] == END
        if ended.any() and (score := scores[ended][0].item() / (live.shape[1] - 1)) > best_score:
            best, best_score = live[ended][0].tolist(), score
        going = ~ended & scores.isfinite()
        live, scores = live[going], scores[going]
    return best


def caption(task: Captioning, maps: Tensor, beam: int) -> str:
    return decode(task.tokenizer, beam_search(task.head, maps, beam, task.max_tokens))


@torch.no_grad()
def word_attention(task: Captioning, maps: Tensor, tokens: list[int]) -> list[Attended]:
    """For each word, the forward decoder's attention as it predicts the word's first token.

    It is the last layer's, averaged over the heads. Later tokens follow from the first.
    """
    head, given = task.head, torch.tensor([tokens], device=maps.device)
    bag = head.cells(maps, [len(maps)])
    attention = head.decode(given, *bag)[1][0].unflatten(1, (len(maps), *maps.shape[2:]))
    blurred = head.cells(maps.mean((0, 2, 3), keepdim=True), [1])
    lost = (head.token_losses(given, *blurred) - head.token_losses(given, *bag))[0]
    return [
        Attended(word, attention[places[0] - 1].cpu().numpy(), lost[places].sum().item())
        for word, places in words(task.tokenizer, tokens)
    ]
