"""A prompt to one feature vector per token (Eq. 2)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from recap_lib.core.devices import best_device
from recap_lib.core.errors import RecapError
from recap_lib.encoders.conch import ConchText
from recap_lib.encoders.weights import cannot_load, is_conch, load_transformer


@dataclass(frozen=True)
class Tokens:
    features: np.ndarray  # [T, D], with each window's start and end token
    pieces: list[str]  # [T]
    cut: int  # how many of the prompt's tokens did not fit under the cap
    pooled: np.ndarray  # [D]: the whole prompt


class _TransformersText(torch.nn.Module):
    """CLIP models give projected token features; others their last hidden state."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        unused = ("pooler.", "vision_model.", "visual_projection.", "logit_")
        model = load_transformer(folder, unused)
        self.tower = getattr(model, "text_model", model)
        self.joint = hasattr(model, "get_image_features")
        self.projection = getattr(model, "text_projection", torch.nn.Identity())
        if self.tower.main_input_name != "input_ids":
            raise RecapError(f"{folder} is not a text model. Name one in encoder.text.")
        if model.config.is_encoder_decoder:
            self.tower = model.get_encoder()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:
            raise cannot_load(folder, "tokenizer", error) from error
        # Without its files, transformers builds a tokenizer that maps all text to one id.
        if len(self.tokenizer) <= len({*self.tokenizer.all_special_ids}) + 2:
            raise RecapError(
                f"The tokenizer in {folder} has no vocabulary. Copy the model's tokenizer.json, "
                "or its vocab and merges files, into that folder."
            )
        if len(self.tokenizer) > self.tower.config.vocab_size:
            raise RecapError(
                f"The tokenizer in {folder} has more tokens than its model. Use the model's own."
            )
        positions = getattr(self.tower.config, "max_position_embeddings", 512)
        self.context = min(positions, self.tokenizer.model_max_length)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """A window's token features, and the rows to average for its pooled vector.

        CLIP was trained to sum a text up in its end token; sentence encoders take the mean.
        """
        rows = self.projection(self.tower(input_ids=ids[None]).last_hidden_state[0])
        return rows, rows[-1:] if self.joint else rows


class TextEncoder:
    def __init__(self, folder: Path) -> None:
        tower = ConchText(folder) if is_conch(folder) else _TransformersText(folder)
        self.tokenizer, self.context = tower.tokenizer, tower.context
        self._tower = tower.to(best_device()).eval()
        marked = self.tokenizer("a", return_special_tokens_mask=True)
        content = [i for i, special in enumerate(marked["special_tokens_mask"]) if not special]
        self.start = marked["input_ids"][: content[0]]
        self.end = marked["input_ids"][content[-1] + 1 :]

    def __call__(self, prompt: str, max_tokens: int) -> Tokens:
        """Encode in windows of the model's context, and join them up to `max_tokens` rows."""
        # A report that happens to hold "[SEP]" still gets it as text.
        ids = self.tokenizer(prompt, add_special_tokens=False, split_special_tokens=True).input_ids
        marks = len(self.start) + len(self.end)
        windows: list[list[int]] = []
        while (ids or not windows) and max_tokens > marks:
            room = min(self.context, max_tokens) - marks
            windows.append([*self.start, *ids[:room], *self.end] or [self.tokenizer.eos_token_id])
            ids, max_tokens = ids[room:], max_tokens - len(windows[-1])
        with torch.inference_mode():
            outputs = [
                self._tower(torch.tensor(window, device=best_device())) for window in windows
            ]
        rows, summaries = (torch.cat(parts).cpu() for parts in zip(*outputs, strict=True))
        pieces = self.tokenizer.convert_ids_to_tokens([i for window in windows for i in window])
        return Tokens(rows.numpy(), pieces, len(ids), summaries.mean(0).numpy())
