"""A tokenizer's pieces, put back together as words."""

import re
from collections.abc import Sequence

MARKS = re.compile(r"^##|^[Ġ▁]|</w>$")
SPECIAL = re.compile(r"\[[A-Z]+\]|<\|?/?\w+\|?>")


def join_pieces(pieces: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Each word with the indices of its pieces. Start and end tokens are left out.

    WordPiece marks a continuation, CLIP a word's end, and the others a word's start.
    """
    marks_ends = any(piece.endswith("</w>") for piece in pieces)
    marks_starts = any(piece[:1] in "Ġ▁" for piece in pieces if piece)
    words: list[tuple[str, list[int]]] = []
    for index, piece in enumerate(pieces):
        if SPECIAL.fullmatch(piece):
            continue
        text = MARKS.sub("", piece)
        if not words:
            continues = False
        elif marks_ends:
            continues = not pieces[words[-1][1][-1]].endswith("</w>")
        elif marks_starts:
            continues = text == piece and text.isalnum()
        else:
            continues = piece.startswith("##")
        before, indices = words.pop() if continues else ("", [])
        words.append((before + text, [*indices, index]))
    return words
