"""Panoptic quality, CIDEr-D, and the inverse area under a curve of Fig. 6."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

Gram = tuple[str, ...]


def panoptic_quality(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """Sum of IoU / (TP + FP/2 + FN/2), over all (truth, prediction) maps of object numbers.

    Objects match above an IoU of one half, and 0 is background (Kirillov et al. 2019).
    """
    quality = objects = 0.0
    for truth, predicted in pairs:
        rows, row = np.unique(truth, return_inverse=True)
        columns, column = np.unique(predicted, return_inverse=True)
        overlap = np.zeros((len(rows), len(columns)))
        np.add.at(overlap, (row.ravel(), column.ravel()), 1)
        iou = overlap / (overlap.sum(1, keepdims=True) + overlap.sum(0) - overlap)
        iou = iou[rows != 0][:, columns != 0]
        quality += iou[iou > 0.5].sum()
        objects += sum(iou.shape) / 2  # a match counts half from each side
    return quality / objects if objects else math.nan


def cider(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """CIDEr-D (Vedantam et al. 2015), from 0 to 10: the clipped cosine of TF-IDF weighted 1- to
    4-grams, with a Gaussian penalty on the difference in length. IDF is over `references`.
    """
    truths = [[_grams(text) for text in texts] for texts in references]
    document_frequency = Counter(gram for truth in truths for gram in set[Gram]().union(*truth))

    def vector(grams: Counter[Gram], n: int) -> dict[Gram, float]:
        return {
            gram: count * math.log(len(truths) / max(1, document_frequency[gram]))
            for gram, count in grams.items()
            if len(gram) == n
        }

    def similarity(candidate: Counter[Gram], reference: Counter[Gram]) -> float:
        total = 0.0
        for n in range(1, 5):
            a, b = vector(candidate, n), vector(reference, n)
            if norms := math.hypot(*a.values()) * math.hypot(*b.values()):
                total += sum(min(a[gram], b[gram]) * b[gram] for gram in a.keys() & b) / norms
        gap = _length(candidate) - _length(reference)
        return total / 4 * math.exp(-(gap**2) / (2 * 6**2))

    scores = [
        np.mean([similarity(candidate, reference) for reference in truth])
        for candidate, truth in zip(map(_grams, candidates), truths, strict=True)
    ]
    return 10 * float(np.mean(scores))


def _grams(caption: str) -> Counter[Gram]:
    words = re.findall(r"\w+", caption.lower())
    return Counter(tuple(words[i : i + n]) for n in range(1, 5) for i in range(len(words) - n + 1))


def _length(grams: Counter[Gram]) -> int:
    return sum(count for gram, count in grams.items() if len(gram) == 1)


def inverse_area(sizes: Sequence[int], scores: Sequence[float]) -> float:
    """1 / the mean score over log(size): the paper's proxy for relative intrinsic dimension."""
    x = np.log(sizes)
    area = np.trapezoid(scores, x) / (x[-1] - x[0]) if len(sizes) > 1 else scores[0]
    return float(1 / area) if area > 0 else math.inf
