"""Whether a space finds like cases at unseen hospitals, and which terms it has learned."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.stats.resampling import resample_cases
from recap_lib.stats.space import Space, common_terms, term_matrix, unit

FOLDS, NEAREST, MOST_QUERIES = 4, 3, 600  # the last in each fold
MIN_Z = 3  # of the correlation between a term's use and a held-out slide's match to it
CLEAR_Z = 6  # that no term of shuffled reports reaches: benchmarks/archive.py counts how near
TAUGHT, RAW, SHUFFLED = "taught by reports", "raw features", "shuffled reports"
ALIKE, SAME_LABEL = "report_similarity", "same_label"


class HeldOut(NamedTuple):
    queries: pd.DataFrame  # `case_id, fold, space`, and a column for each metric
    z: pd.Series  # by term, how clearly the slides that match it are those whose reports use it


def nearest(queries: np.ndarray, known: np.ndarray, count: int = NEAREST) -> np.ndarray:
    """[queries, count]: the rows of `known` with the highest cosine, the highest first."""
    cosines, count = queries @ known.T, min(count, len(known))
    rows = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(cosines, rows, 1), axis=1, kind="stable")
    return np.take_along_axis(rows, order, 1)


def majority(labels: np.ndarray) -> np.ndarray:
    """Of each row; in a tie, the first."""
    votes = (labels[:, :, None] == labels[:, None, :]).sum(2)
    return labels[np.arange(len(labels)), votes.argmax(1)]


def held_out(
    summaries: np.ndarray, texts: Sequence[set[str]], slides: pd.DataFrame, seed: int
) -> HeldOut:
    """Each fold's slides search the others', in a space fitted on those alone.

    `slides` gives each one's `case_id`, `label`, and the `group` that is held out whole.
    """
    cases, labels = slides["case_id"].to_numpy(), slides["label"].to_numpy()
    terms, idf = common_terms(dict(zip(cases, texts, strict=True)).values())
    reports, random = term_matrix(texts, terms, idf), np.random.default_rng(seed)
    lengths = np.sqrt(reports.power(2).sum(1)) + 1e-12
    tables, sums = [], pd.DataFrame(0.0, terms, ["covariance", "variance"])
    for fold, (known, new) in enumerate(_folds(slides["group"])):
        said = dict(zip(cases[known], (texts[i] for i in known), strict=True))
        swapped = dict(zip(random.permutation([*said]), said.values(), strict=True))
        spaces = {
            name: Space.fit(summaries[known], [of[case] for case in cases[known]], cases[known])
            for name, of in {TAUGHT: said, SHUFFLED: swapped}.items()
        } | {RAW: Space.raw(summaries[known])}
        new = random.permutation(new)
        new = new[np.sort(np.unique(cases[new], return_index=True)[1])]  # a slide a patient
        sums = sums.add(
            _term_sums(spaces[TAUGHT], summaries[new], [texts[i] for i in new]), fill_value=0
        )
        new, labelled = new[:MOST_QUERIES], labels[known] != ""
        for name, space in spaces.items():
            queries, others = space.slides(summaries[new]), space.slides(summaries[known])
            found = known[nearest(queries, others)].T
            alike = [(reports[new] * reports[rows]).sum(1) / lengths[rows] for rows in found]
            table = {"case_id": cases[new], ALIKE: np.mean(alike, 0) / lengths[new]}
            if labelled.any():
                votes = majority(labels[known][labelled][nearest(queries, others[labelled])])
                table[SAME_LABEL] = np.where(labels[new] == "", np.nan, votes == labels[new])
            tables.append(pd.DataFrame(table).assign(fold=fold, space=name))
    z = sums["covariance"] / np.sqrt(sums["variance"].where(sums["variance"] > 1e-12))
    return HeldOut(pd.concat(tables, ignore_index=True), z)


def _folds(groups: pd.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import GroupKFold

    return GroupKFold(min(FOLDS, groups.nunique())).split(groups, groups=groups)


def _term_sums(space: Space, summaries: np.ndarray, texts: Sequence[set[str]]) -> pd.DataFrame:
    """For each term, the summed product of its use and the slides' match; and its variance under
    no relation."""
    if not space.terms:
        return pd.DataFrame(columns=["covariance", "variance"], dtype=float)
    places, directions = space.slides(summaries), unit(space.directions)
    places -= places.mean(0)
    used = (term_matrix(texts, space.terms, space.idf) > 0).astype(float)
    share, spread = used.mean(0), ((directions @ (places.T @ places)) * directions).sum(1)
    covariance = ((used.T @ places) * directions).sum(1)
    return pd.DataFrame(
        {"covariance": covariance, "variance": spread * share * (1 - share)}, space.terms
    )


def resampled(
    queries: pd.DataFrame, metric: str, seed: int, groups: pd.Series | None = None
) -> dict[str, Bootstrap]:
    """By space, the metric's mean. `groups` are resampled in place of patients."""
    table = queries.dropna(subset=metric).pivot(
        index=["case_id", "fold"], columns="space", values=metric
    )
    rows = table.index.to_frame(index=False)
    counts, sampling = resample_cases([*rows["case_id"]], seed, groups), Sampling.of(rows, groups)
    return {
        name: Bootstrap(
            {metric: counts @ table[name].to_numpy() / counts.sum(1)}, sampling, metric, 0
        )
        for name in (TAUGHT, RAW, SHUFFLED)
    }
