"""Byte-pair encoding of captions: lower case, without accents, and with no unknown token."""

from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

PAD, START, END = range(3)
SPECIAL = ["<PAD>", "<START>", "<END>"]  # in capitals, which no normalised caption has


def train_tokenizer(captions: Iterable[str], vocabulary: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        min_frequency=2,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(captions, trainer)
    return tokenizer


def encode(tokenizer: Tokenizer, caption: str, max_tokens: int) -> list[int]:
    """A caption that is cut short still ends in END, where the backward decoder starts."""
    return [START, *tokenizer.encode(caption.lower()).ids[: max_tokens - 2], END]


def decode(tokenizer: Tokenizer, ids: Iterable[int]) -> str:
    return tokenizer.decode(list(ids)).strip()


def words(tokenizer: Tokenizer, ids: list[int]) -> list[tuple[str, list[int]]]:
    """Each word or punctuation mark, with the positions of its tokens in `ids`."""
    spans: list[list[int]] = []
    previous = ""
    for position, token in enumerate(ids):
        if token > END:
            piece = tokenizer.decode([token])
            boundary = previous.strip() and previous[-1].isalnum() != piece[0].isalnum()
            if piece[0] == " " or not spans or boundary:
                spans.append([])
            spans[-1].append(position)
            previous = piece
    return [(decode(tokenizer, (ids[position] for position in span)), span) for span in spans]
