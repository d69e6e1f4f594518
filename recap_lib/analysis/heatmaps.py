"""Step 10: where a model looked on a slide that it did not train on, and what it saw there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.errors import RecapError, SlideError, some
from recap_lib.files import write_text
from recap_lib.metrics import percentiles
from recap_lib.outcomes import HORIZONS, risk
from recap_lib.reports.words import join_pieces
from recap_lib.slides.marks import Marks
from recap_lib.slides.outlines import tiles_geojson
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import read_patches
from recap_lib.study.annotations import marks_on
from recap_lib.study.cohort import class_names, slide_table
from recap_lib.study.embed import read_slide_coords
from recap_lib.study.examples import UNLABELLED, Example, bag_reader, bag_slides, examples
from recap_lib.study.fits import Job, Stored, load_fit, load_network, load_predictor, predictor
from recap_lib.study.planning import NOT_NETWORKS, plan, run_fits, usable_splits
from recap_lib.study.tissue import open_slide
from recap_lib.study.tokens import read_prompt_tokens
from recap_lib.study.workspace import Study

if TYPE_CHECKING:
    from recap_lib.mil.base import Network

NO_SCORES = ("mean", *NOT_NETWORKS)
NO_IMAGE = ("text_only",)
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
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each patch alone says
    predicted: str = ""  # the column of `evidence` that is the patient's predicted class, or risk
    neutral: float = 0.5  # evidence above this speaks for it
    marks: dict[str, Marks] = field(default_factory=dict)  # from `cohort.annotations`, by kind

    def with_evidence(self, evidence: pd.DataFrame, patient: pd.Series) -> "Heatmap":
        """`patient` is what the model says of the whole bag, under the same names."""
        predicted = str(patient.idxmax())
        neutral = 0.5 if len(patient) > 1 else float(patient[predicted])
        evidence = evidence.reset_index(drop=True)
        return replace(self, evidence=evidence, predicted=predicted, neutral=neutral)

    @property
    def layers(self) -> dict[str, Any]:
        """What `plots.heatmap` draws beside the attention."""
        evidence = self.evidence.get(self.predicted)
        return {"evidence": evidence, "neutral": self.neutral, "marks": self.marks}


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
    if (named := study.settings.heatmaps.model) in NO_IMAGE:
        raise RecapError(f"heatmaps.model: {named} reads no patches. Try recap or abmil.")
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
    model = heatmap_model(study)
    if not (unseen := _unseen_by(study, case_id)):
        raise RecapError(f"Every split of folds.file trains on {case_id}. Choose another patient.")
    run_fits(study, [job := plan(study, model)[unseen[0]]])
    person, load = examples(study, model, unlabelled=True)[case_id], partial(load_fit, study.store)
    network = attending_network(job.key, load)
    scored = patch_scores(study, network, person)

    slides = bag_slides(study).query("case_id == @case_id")
    parts = np.split(np.arange(person.size), slides["patches"].cumsum().to_numpy()[:-1])
    best = np.where(slides["placed"], [scored.weights[part].sum() for part in parts], -1).argmax()
    slide_id, rows = slides["slide_id"].iloc[best], parts[best]

    p = load_predictor(study.store, job.key)([person])
    outcome = _describe(study, model, job, person, usable_splits(study)[unseen[0]].fold, p[0])
    caption = f"Slide {slide_id}, {outcome}"
    drawn = slide_heatmap(study, case_id, slide_id, caption, scored.scores[rows], scored.kept[rows])
    evidence = evidence_reader(study, job.key, load)(person).iloc[rows]
    drawn = drawn.with_evidence(evidence, named_outputs(study, p).iloc[0])

    words, maps = _words(study, network, person, scored)
    word, note = _choose_word(study, words)
    word_map = np.empty(0)
    if word:
        word_map = maps[words.index.str.casefold() == word.casefold()].mean(0)[rows]
    note = f"{drawn.note} {note}".strip()
    return replace(drawn, words=words, word=word, word_map=word_map, note=note)


def _words(
    study: Study, network: "Network | None", person: Example, scored: Scored
) -> tuple[pd.Series, np.ndarray]:
    """Each word's weight, and its map over the bag; none unless the model read the prompt."""
    from recap_lib.mil.bags import Batch
    from recap_lib.mil.recap import RecapAsPrinted
    from recap_lib.mil.recap_plus import RecapPlus

    if not isinstance(network, RecapAsPrinted | RecapPlus) or (
        isinstance(network, RecapPlus) and not person.has_report
    ):
        return pd.Series(dtype=float), np.empty(0)
    batch = Batch.of(bag_reader(study.store)([person]), scored.output.scores.device)
    by_token, token_maps = network.explain(batch, scored.output)
    joined = join_pieces(list(read_prompt_tokens(study, person.case_id).index))
    weights = [by_token[pieces].sum() for _, pieces in joined]
    maps = np.array([token_maps[pieces].mean(0) for _, pieces in joined])
    return pd.Series(weights, [word for word, _ in joined], float), maps


def named_outputs(study: Study, p: np.ndarray) -> pd.DataFrame:
    """A column for each class's probability, or for survival the one column `risk`."""
    if study.survival:
        return pd.DataFrame({"risk": risk(p)})
    return pd.DataFrame(p, columns=class_names(study))


def evidence_reader(
    study: Study, key: str, load: Callable[[str], Stored]
) -> Callable[[Example], pd.DataFrame]:
    """A function that gives what a fit says of each of a patient's patches, as a bag of one."""
    reader = bag_reader(study.store)
    predict = predictor(study.store, key, load, lambda people: reader(people)[0].single_patches())
    return lambda person: named_outputs(study, predict([person]))


def attending_network(key: str, load: Callable[[str], Stored]) -> "Network | None":
    """The fit's network that weighs patches; None if all its patches count alike."""
    stored = load(key)
    if "parts" in stored[1]:
        return attending_network(stored[1]["parts"][0], load)
    return None if stored[1]["model"] in NO_SCORES else load_network(stored)


def patch_scores(study: Study, network: "Network | None", person: Example) -> Scored:
    from recap_lib.mil.training import outputs

    if network is None:
        alike = np.ones(person.size)
        return Scored(None, 0 * alike, alike / person.size, alike > 0)
    (output,) = outputs(network, bag_reader(study.store)([person]))
    scores, weights = (own[0].cpu().numpy() for own in (output.scores, output.weights))
    kept = np.ones(person.size, bool) if output.kept is None else output.kept[0].cpu().numpy()
    return Scored(output, scores, weights, kept)


def slide_heatmap(
    study: Study, case_id: str, slide_id: str, caption: str, scores: np.ndarray, kept: np.ndarray
) -> Heatmap:
    """The scores in their places; on the slide's pixels, if it is there and they fit it."""
    mpp = slide_table(study).set_index("slide_id").at[slide_id, "mpp"]
    mpp = mpp if mpp > 0 else study.cohort.mpp
    coords, side, in_um = read_slide_coords(study, slide_id, mpp or 1)
    origin = None if in_um and not mpp else (0, 0)
    own = Heatmap(case_id, slide_id, caption, coords, side, scores, kept, origin)
    own = replace(own, marks=marks_on(study, slide_id)) if origin or study.cohort.slides else own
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
        if own.predicted:
            measured["evidence"] = own.evidence[own.predicted].to_numpy()
            measured |= {f"evidence: {name}": p.to_numpy() for name, p in own.evidence.items()}
        text = tiles_geojson(own.coords, own.side, own.origin, own.kept, **measured)
        write_text(study.folder / (name := f"heatmaps/{own.slide_id}.geojson"), text)
        study.record("heatmaps", [name], add=True)
    return [f"{own.slide_id}: {note}" for note in notes]


def _choose_word(study: Study, words: pd.Series) -> tuple[str, str]:
    """`heatmaps.word`, or the weightiest long word; and a note if the one asked for is absent."""
    if wanted := study.settings.heatmaps.word:
        if wanted.casefold() in {word.casefold() for word in words.index}:
            return wanted, ""
        return "", f"The model read no word '{wanted}' for this patient, so there is no map for it."
    long = words[[len(word) > 4 and word.isalpha() for word in words.index]]
    return str(long.idxmax()) if len(long) else "", ""


def _describe(study: Study, model: str, job: Job, person: Example, fold: int, p: np.ndarray) -> str:
    known = "unlabelled" if person.label == UNLABELLED else f"labelled {job.classes[person.label]}"
    guess = f"a {p.max():.0%} chance of {job.classes[p.argmax()]}" if not study.survival else ""
    guess = guess or f"a {p[-1]:.0%} chance of being alive at {HORIZONS[-1]}"
    return (
        f"{known}. The {model} model of fold {fold}, which never saw this patient, gives {guess}."
    )
