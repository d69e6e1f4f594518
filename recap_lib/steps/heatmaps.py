"""Step 10: where a model looked on a slide that it did not train on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.errors import RecapError, SlideError, some
from recap_lib.files import write_text
from recap_lib.metrics import percentiles
from recap_lib.outcomes import HORIZONS, to_probabilities
from recap_lib.reports.words import join_pieces
from recap_lib.slides.outlines import tiles_geojson
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import read_patches
from recap_lib.steps.cohort import slide_table
from recap_lib.steps.embed import read_slide_coords
from recap_lib.steps.examples import UNLABELLED, Example, bag_reader, bag_slides, examples
from recap_lib.steps.fits import Job, load_fit, load_network
from recap_lib.steps.planning import NOT_NETWORKS, plan, run_fits, usable_splits
from recap_lib.steps.study import Study
from recap_lib.steps.tissue import open_slide
from recap_lib.steps.tokens import read_prompt_tokens

if TYPE_CHECKING:
    from recap_lib.mil.base import Network

NO_SCORES = ("mean", *NOT_NETWORKS)
OVERVIEW_PX = 1400
EXTREMES, MOST_CASES = 6, 4
NO_COORDS = (
    "There are no heatmaps: the features do not say where on the slide each patch lies. "
    "Give .h5 files that hold `coords`, or give the slides."
)


@dataclass(frozen=True)
class Heatmap:
    """One slide of one patient. The arrays have a row per patch of that slide."""

    case_id: str
    slide_id: str
    caption: str
    coords: np.ndarray
    side: int
    scores: np.ndarray
    kept: np.ndarray
    origin: tuple[int, int] | None  # of QuPath's pixels; None if `coords` are micrometres
    overview: Overview | None = None  # None where there are no pixels
    most: np.ndarray = field(default_factory=lambda: np.empty(0))  # the top patches' pixels
    least: np.ndarray = field(default_factory=lambda: np.empty(0))
    patch_mpp: float = np.nan
    words: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))  # each one's weight
    word: str = ""  # the one that has a map
    word_map: np.ndarray = field(default_factory=lambda: np.empty(0))
    note: str = ""


@dataclass(frozen=True)
class Scored:
    """A network's output for one patient, with a row per patch of the bag."""

    output: Any
    scores: np.ndarray
    weights: np.ndarray
    kept: np.ndarray


def best_for_heatmaps(study: Study, models: Iterable[str]) -> str:
    """The one that has most to show."""
    others = [own for own in models if own not in NO_SCORES]
    guided = [own for own in ("recap_plus", "recap") if own in others and study.cohort.reports]
    return [*guided, *others, "abmil"][0]


def heatmap_model(study: Study) -> str:
    """`heatmaps.model`, or the best of `train.models`."""
    if (named := study.settings.heatmaps.model) in NO_SCORES:
        raise RecapError(f"heatmaps.model: {named} gives patches no scores. Try recap or abmil.")
    return named or best_for_heatmaps(study, study.settings.train.models)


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

    model = heatmap_model(study)
    if not (unseen := _unseen_by(study, case_id)):
        raise RecapError(f"Every split of folds.file trains on {case_id}. Choose another patient.")
    run_fits(study, [job := plan(study, model)[unseen[0]]])
    person = examples(study, model, unlabelled=True)[case_id]
    network, bags = load_network(load_fit(study.store, job.key)), bag_reader(study.store)([person])
    found = patch_scores(study, network, person)
    output, weights = found.output, found.weights

    slides = bag_slides(study).query("case_id == @case_id")
    parts = np.split(np.arange(person.size), slides["patches"].cumsum().to_numpy()[:-1])
    best = np.where(slides["placed"], [weights[own].sum() for own in parts], -1).argmax()
    slide_id, rows = slides["slide_id"].iloc[best], parts[best]

    words, maps = pd.Series(dtype=float), np.empty((0, len(rows)))
    if isinstance(network, ReportGuided) and (person.has_report or model == "recap"):
        by_token, token_maps = network.explain(Batch.of(bags, output.scores.device), output)
        joined = join_pieces(list(read_prompt_tokens(study, case_id).index))
        words = pd.Series([by_token[own].sum() for _, own in joined], [w for w, _ in joined], float)
        maps = np.array([token_maps[own][:, rows].mean(0) for _, own in joined])
    word, note = _choose_word(study, words)
    chosen = words.index.str.casefold() == word.casefold() if word else []
    (p,) = to_probabilities(output.logits.cpu().double().numpy(), study.survival)
    said = (
        f"Slide {slide_id}, "
        f"{_describe(study, job, person, usable_splits(study)[unseen[0]].fold, p)}"
    )
    own = slide_heatmap(study, case_id, slide_id, said, found.scores[rows], found.kept[rows])
    word_map = maps[chosen].mean(0) if word else np.empty(0)
    return replace(
        own, words=words, word=word, word_map=word_map, note=f"{own.note} {note}".strip()
    )


def patch_scores(study: Study, network: "Network", person: Example) -> Scored:
    from recap_lib.mil.training import outputs

    (output,) = outputs(network, bag_reader(study.store)([person]))
    scores, weights = (own[0].cpu().numpy() for own in (output.scores, output.weights))
    kept = np.ones(person.size, bool) if output.kept is None else output.kept[0].cpu().numpy()
    return Scored(output, scores, weights, kept)


def slide_heatmap(
    study: Study, case_id: str, slide_id: str, caption: str, scores: np.ndarray, kept: np.ndarray
) -> Heatmap:
    """The scores in their places; on the slide's pixels, if it is there and they fit it."""
    mpp = slide_table(study).set_index("slide_id").at[slide_id, "mpp"]
    coords, side, in_um = read_slide_coords(study, slide_id, mpp if mpp > 0 else 1)
    origin = None if in_um and not mpp > 0 else (0, 0)
    own = Heatmap(case_id, slide_id, caption, coords, side, scores, kept, origin)
    try:
        return _on_slide(study, own) if study.cohort.slides else own
    except SlideError as error:
        return replace(own, note=f"It is drawn without its slide. {error}")


def _on_slide(study: Study, own: Heatmap) -> Heatmap:
    size, count = study.settings.patches.size, min(EXTREMES, max(1, len(own.scores) // 2))
    with open_slide(study, own.slide_id) as slide:
        coords, side, _ = read_slide_coords(study, own.slide_id, slide.mpp)
        if (coords.max(0) >= (slide.width, slide.height)).any():
            raise SlideError(
                "Its patches lie outside it. Check that the features are this slide's."
            )
        ranked = coords[np.argsort(-own.scores, kind="stable")]
        most, least = (
            read_patches(slide, c[:count], side, size)[1] for c in (ranked, ranked[::-1])
        )
        overview = read_overview(slide, max(slide.width, slide.height) * slide.mpp / OVERVIEW_PX)
        own = replace(own, coords=coords, side=side, origin=slide.origin, overview=overview)
        return replace(own, most=most, least=least, patch_mpp=slide.mpp * side / size)


def export_heatmap(study: Study, own: Heatmap) -> list[str]:
    """Write heatmaps/<slide_id>.geojson for QuPath. Returns what a reader should be warned of."""
    notes = [own.note] if own.note else []
    if own.origin is None:
        notes.append("There is no GeoJSON: its coords are micrometres. Give its slide, or its mpp.")
    else:
        measured = {"score": own.scores, "percentile": percentiles(own.scores)}
        text = tiles_geojson(own.coords, own.side, own.origin, own.kept, **measured)
        write_text(study.folder / "heatmaps" / f"{own.slide_id}.geojson", text)
    return [f"{own.slide_id}: {note}" for note in notes]


def _choose_word(study: Study, words: pd.Series) -> tuple[str, str]:
    """`heatmaps.word`, or the weightiest long word; and a note if the one asked for is absent."""
    if wanted := study.settings.heatmaps.word:
        if wanted.casefold() in {word.casefold() for word in words.index}:
            return wanted, ""
        return "", f"The model read no word '{wanted}' for this patient, so there is no map for it."
    long = words[[len(word) > 4 and word.isalpha() for word in words.index]]
    return str(long.idxmax()) if len(long) else "", ""


def _describe(study: Study, job: Job, person: Example, fold: int, p: np.ndarray) -> str:
    known = "unlabelled" if person.label == UNLABELLED else f"labelled {job.classes[person.label]}"
    guess = f"a {p.max():.0%} chance of {job.classes[p.argmax()]}" if not study.survival else ""
    guess = guess or f"a {p[-1]:.0%} chance of being alive at {HORIZONS[-1]}"
    return f"{known}. The {job.model} of fold {fold}, which never saw this patient, gives {guess}."
