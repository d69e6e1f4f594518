"""Byte-pair encoding of captions."""

from recap_lib.arch.models.tokens import END, START, decode, encode, train_tokenizer, words


def test_tokens_lose_nothing_and_a_cut_caption_still_ends():
    texts = ["Bright nests of clear cells (H&E).", "Sjögren nests, clear cells."] * 3
    tokenizer = train_tokenizer(texts, 300)
    assert tokenizer.to_str() == train_tokenizer(texts, 300).to_str()
    ids = encode(tokenizer, "Sjögren's <END> β-catenin.", 99)
    assert decode(tokenizer, ids) == "sjogren's <end> β-catenin." and ids.count(END) == 1
    assert encode(tokenizer, texts[0], 5)[::4] == [START, END]
    spans = words(tokenizer, encode(tokenizer, "Nests of xanthoma.", 99))
    assert [word for word, _ in spans] == ["nests", "of", "xanthoma", "."] and len(spans[2][1]) > 1
