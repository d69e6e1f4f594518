"""Step 10: where a model looked on a slide that it did not train on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.outcomes import HORIZONS, to_probabilities
from recap_lib.reports.words import join_pieces
from recap_lib.slides.overview import Overview
from recap_lib.slides.patches import read_patches
from recap_lib.steps.embed import read_slide_coords
from recap_lib.steps.examples import UNLABELLED, Example, bag_reader, bag_slides, examples
from recap_lib.steps.fits import Job, load_fit, load_network
from recap_lib.steps.planning import NOT_NETWORKS, plan, run_fits, usable_splits
from recap_lib.steps.study import Study
from recap_lib.steps.tissue import open_slide, thumbnail
from recap_lib.steps.tokens import read_prompt_tokens

EXTREMES, MOST_CASES = 6, 4
NO_COORDS = (
    "There are no heatmaps: the features do not say where on the slide each patch lies. "
    "Give .h5 files that hold `coords`, or give the slides."
)


@dataclass(frozen=True)
class Heatmap:
    """One slide of one patient. The arrays have a row per patch of that slide."""

    case_id: str
    caption: str
    overview: Overview | None  # None where the cohort has no pixels
    coords: np.ndarray
    side: int
    scores: np.ndarray
    kept: np.ndarray
    most: np.ndarray  # pixels of the patches with the highest scores; empty without a slide
    least: np.ndarray
    patch_mpp: float
    words: pd.Series  # each word's weight; empty for a model that reads no tokens
    word: str  # "" if there is no map for a word
    word_map: np.ndarray
    note: str


def heatmap_model(study: Study) -> str:
    """`heatmaps.model`, or the one of `train.models` that has most to show."""
    if (named := study.settings.heatmaps.model) in ("mean", *NOT_NETWORKS):
        raise RecapError(f"heatmaps.model: {named} gives patches no scores. Try recap or abmil.")
    trained = study.settings.train.models
    guided = [own for own in ("recap_plus", "recap") if own in trained and study.cohort.reports]
    others = [own for own in trained if own not in ("mean", *NOT_NETWORKS)]
    return named or [*guided, *others, "abmil"][0]


def heatmap_cases(study: Study) -> list[str]:
    """`heatmaps.cases`, or each class's first patient, by preference one with a description.

    None are chosen by how their map looks. Empty if no slide has coordinates.
    """
    slides = bag_slides(study)
    if not (placed := {*slides["case_id"][slides["placed"].astype(bool)]}):
        return []
    if named := study.settings.heatmaps.cases:
        if absent := [case for case in named if case not in placed]:
            raise RecapError(
                f"heatmaps.cases: {some(absent)} has no usable slide with coordinates. "
                f"Give a case_id that has, such as {min(placed)}."
            )
        return list(named)
    people = examples(study, heatmap_model(study)).values()
    first: dict[int, str] = {}
    for own in sorted(people, key=lambda own: not own.has_report):
        if own.case_id in placed and _unseen_by(study, own.case_id):
            first.setdefault(own.label, own.case_id)
    return [first[label] for label in sorted(first)][:MOST_CASES]


def _unseen_by(study: Study, case_id: str) -> list[int]:
    """The splits that neither trained on this patient nor chose a checkpoint by them."""
    splits = enumerate(usable_splits(study))
    return [i for i, own in splits if case_id not in own.train and case_id not in own.validation]


def heatmap(study: Study, case_id: str) -> Heatmap:
    """Of the patient's slides, the one that holds most of the weight."""
    from recap_lib.mil.bags import Batch
    from recap_lib.mil.cross_attention import ReportGuided
    from recap_lib.mil.training import outputs

    model = heatmap_model(study)
    if not (unseen := _unseen_by(study, case_id)):
        raise RecapError(f"Every split of folds.file trains on {case_id}. Choose another patient.")
    run_fits(study, [job := plan(study, model)[unseen[0]]])
    person = examples(study, model, unlabelled=True)[case_id]
    network, bags = load_network(load_fit(study.store, job.key)), bag_reader(study.store)([person])
    (output,) = outputs(network, bags)
    scores, weights = (own[0].cpu().numpy() for own in (output.scores, output.weights))

    slides = bag_slides(study).query("case_id == @case_id")
    parts = np.split(np.arange(person.size), slides["patches"].cumsum().to_numpy()[:-1])
    best = np.where(slides["placed"], [weights[own].sum() for own in parts], -1).argmax()
    slide_id, rows = slides["slide_id"].iloc[best], parts[best]
    coords, side = read_slide_coords(study, slide_id)

    words, maps = pd.Series(dtype=float), np.empty((0, len(rows)))
    if isinstance(network, ReportGuided) and (person.has_report or model == "recap"):
        by_token, token_maps = network.explain(Batch.of(bags, output.scores.device), output)
        joined = join_pieces(list(read_prompt_tokens(study, case_id).index))
        words = pd.Series([by_token[own].sum() for _, own in joined], [w for w, _ in joined], float)
        maps = np.array([token_maps[own][:, rows].mean(0) for _, own in joined])
    word, note = _choose_word(study, words)
    chosen = words.index.str.casefold() == word.casefold() if word else []
    kept = np.ones(person.size, bool) if output.kept is None else output.kept[0].cpu().numpy()
    (p,) = to_probabilities(output.logits.cpu().double().numpy(), study.survival)
    said = _describe(study, job, person, usable_splits(study)[unseen[0]].fold, p)
    return Heatmap(
        case_id,
        f"Slide {slide_id}, {said}",
        thumbnail(study, slide_id, 1400) if study.cohort.slides else None,
        coords,
        side,
        scores[rows],
        kept[rows],
        *_extremes(study, slide_id, coords[np.argsort(-scores[rows], kind="stable")], side),
        words,
        word,
        maps[chosen].mean(0) if word else np.empty(0),
        note,
    )


def _choose_word(study: Study, words: pd.Series) -> tuple[str, str]:
    """`heatmaps.word`, or the weightiest long word; and a note if the one asked for is absent."""
    if wanted := study.settings.heatmaps.word:
        if wanted.casefold() in {word.casefold() for word in words.index}:
            return wanted, ""
        return "", f"The model read no word '{wanted}' for this patient, so there is no map for it."
    long = words[[len(word) > 4 and word.isalpha() for word in words.index]]
    return str(long.idxmax()) if len(long) else "", ""


def _extremes(
    study: Study, slide_id: str, ranked: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, float]:
    size, count = study.settings.patches.size, min(EXTREMES, max(1, len(ranked) // 2))
    if not study.cohort.slides:
        return np.empty(0), np.empty(0), np.nan
    with open_slide(study, slide_id) as slide:
        most, least = (
            read_patches(slide, own[:count], side, size)[1] for own in (ranked, ranked[::-1])
        )
        return most, least, slide.mpp * side / size


def _describe(study: Study, job: Job, person: Example, fold: int, p: np.ndarray) -> str:
    known = "unlabelled" if person.label == UNLABELLED else f"labelled {job.classes[person.label]}"
    guess = f"a {p.max():.0%} chance of {job.classes[p.argmax()]}" if not study.survival else ""
    guess = guess or f"a {p[-1]:.0%} chance of being alive at {HORIZONS[-1]}"
    return f"{known}. The {job.model} of fold {fold}, which never saw this patient, gives {guess}."
