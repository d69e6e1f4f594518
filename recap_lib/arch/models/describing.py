"""What a trained captioner says about a bag, and where it looks for each word (Fig. 3)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recap_lib.arch.models.captioner import CaptionHead
from recap_lib.arch.models.tasks import Captioning
from recap_lib.arch.models.tokens import END, PAD, START, decode, words


@dataclass(frozen=True)
class Attended:
    word: str
    attention: np.ndarray  # [images, h, w], summing to 1
    reliance: float  # the drop in the word's log-likelihood when the bag's cells are averaged


@torch.no_grad()
def beam_search(head: CaptionHead, maps: Tensor, beam: int, max_tokens: int) -> list[int]:
    """The forward decoder's best caption for one bag's maps [images, C, h, w].

    Finished captions are compared by log-likelihood per token: the sum favours short ones.
    """
    cells, padding = head.cells(maps, [len(maps)])
    beams, scores = torch.full((1, 1), START, device=maps.device), maps.new_zeros(1)
    best, best_score = [START, END], -float("inf")
    while len(beams) and scores.max() / (max_tokens - 1) > best_score:
        bag = cells.expand(len(beams), -1, -1), padding.expand(len(beams), -1)
        log_probs = head.logits(head.decode(beams, *bag)[0][:, -1]).log_softmax(1)  # [beams, V]
        log_probs[:, [PAD, START]] = -float("inf")
        if beams.shape[1] == max_tokens - 1:
            log_probs[:, END + 1 :] = -float("inf")
        scores, picks = (scores[:, None] + log_probs).flatten().topk(min(beam, log_probs.numel()))
        parents, next_tokens = picks // log_probs.shape[1], picks % log_probs.shape[1]
        beams = torch.cat([beams[parents], next_tokens[:, None]], 1)  # [beams, length so far]
        ended = beams[:, -1] == END
        if ended.any() and (score := scores[ended][0].item() / (beams.shape[1] - 1)) > best_score:
            best, best_score = beams[ended][0].tolist(), score
        unfinished = ~ended & scores.isfinite()
        beams, scores = beams[unfinished], scores[unfinished]
    return best


def caption(task: Captioning, maps: Tensor, beam: int) -> str:
    return decode(task.tokenizer, beam_search(task.head, maps, beam, task.max_tokens))


@torch.no_grad()
def word_attention(task: Captioning, maps: Tensor, tokens: list[int]) -> list[Attended]:
    """For each word, the forward decoder's attention as it predicts the word's first token.

    It is the last layer's, averaged over the heads. Later tokens follow from the first.
    """
    head, batch = task.head, torch.tensor([tokens], device=maps.device)
    bag = head.cells(maps, [len(maps)])
    _, attention = head.decode(batch, *bag)  # [1, T, N]
    attention = attention[0].unflatten(1, (len(maps), *maps.shape[2:]))  # [T, images, h, w]
    averaged = head.cells(maps.mean((0, 2, 3), keepdim=True), [1])
    loss_increase = (head.token_losses(batch, *averaged) - head.token_losses(batch, *bag))[0]  # [T]
    return [
        Attended(word, attention[span[0] - 1].cpu().numpy(), loss_increase[span].sum().item())
        for word, span in words(task.tokenizer, tokens)
    ]
