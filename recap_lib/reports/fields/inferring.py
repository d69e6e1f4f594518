"""Probabilities for a field that a report does not state, learned from the reports that do."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.reports.vocabulary import pattern

FEWEST_REPORTS = 10  # that state a level, for it to be learned
_CODES = re.compile(r"(?:[yr]?p ?|\b)[TN] ?[0-4lOo][a-d]?(?:N.[a-c]?)?(?:M.)?\b")
# Whether each of these was read as above or below each of its limits, with about a word's weight.
LIMITS = {"size_mm": (10, 20, 30, 40, 50, 70, 100), "nodes_positive": (0, 1, 3, 6, 9)}
LIMIT_WEIGHT = 0.1


def main_level(field: str, value: str) -> str:
    """T3 for T3a."""
    return re.sub(r"(?<=\d)\D+$", "", value) if field in ("t", "n") else value


def _on_spread(text: str) -> str:
    """The sentences that say where the tumour has reached. Words alone lose a denial."""
    lines = filter(pattern("spread").search, re.split(r"\. |\n", text))
    return " ".join(line for line in lines if not pattern("spread_denied").search(line))


def infer(
    stated: pd.DataFrame, texts: pd.Series, fields: Sequence[str]
) -> Iterator[tuple[Any, str, str, float]]:
    """Patient, field, level and probability, from a logistic regression on words and word pairs.

    The statement is cut from the reports that it learns on, since the others have none.
    """
    from scipy.sparse import csr_matrix, hstack
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.linear_model import LogisticRegression

    def of(field: str) -> pd.DataFrame:
        return stated[stated["field"] == field].set_index("case_id").reindex(texts.index)

    hashed = HashingVectorizer(ngram_range=(1, 2), binary=True, norm=None, alternate_sign=False)
    views = [
        hashed.transform(_CODES.sub(" ", " ".join(view(text).split())) for text in ["", *texts])[1:]
        for view in (str, _on_spread)
    ]
    above = [of(name)["value"].to_numpy(float)[:, None] - at - 1e-9 for name, at in LIMITS.items()]
    numbers = LIMIT_WEIGHT * np.nan_to_num(np.sign(np.hstack(above)))
    for field in fields:
        levels = of(field)["value"].fillna("").map(partial(main_level, field))
        counts = levels[levels != ""].value_counts()
        known = levels.isin(counts.index[counts >= FEWEST_REPORTS]).to_numpy()
        if levels[known].nunique() < 2 or not (unknown := (levels == "").to_numpy()).any():
            continue
        said = hashed.transform(of(field)["evidence"].fillna(""))
        masked = ((words - words.multiply(said))[:, np.ravel(words.sum(0)) >= 3] for words in views)
        weighted = (TfidfTransformer().fit_transform(words) for words in masked if words.shape[1])
        design = hstack([*weighted, csr_matrix(numbers)], "csr")
        model = LogisticRegression(C=5, max_iter=300).fit(design[known], levels[known])
        for case, p in zip(texts.index[unknown], model.predict_proba(design[unknown]), strict=True):
            yield from ((case, field, model.classes_[i], float(p[i])) for i in np.argsort(-p))
