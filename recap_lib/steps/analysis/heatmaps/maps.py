"""Where a model looked on a slide that it did not train on, and what it saw there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list, no_such
from recap_lib.core.progress import track
from recap_lib.core.titles import model_title
from recap_lib.names import REFERENCE
from recap_lib.reports.words import join_pieces
from recap_lib.steps.analysis.heatmaps.slide_maps import Canvas, Heatmap
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.prediction.ensemble import Ensemble
from recap_lib.steps.training.cross_validation import CrossValidation, evidence_of, output_for

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag
    from recap_lib.mil.fitted import Fitted

GIVE_COORDS = (
    "Give feature files that hold `coords`, such as CLAM's h5_files or TRIDENT's .h5; from STAMP, "
    "ones that state their unit. Or set cohort.slides and remove cohort.features, to embed the "
    "slides here: slides beside ready-made features are only a backdrop."
)
NO_COORDS = (
    "There are no heatmaps: the features do not say where on the slide each patch lies. "
    + GIVE_COORDS
)


def attention_of(fitted: "Fitted", bag: "Bag") -> pd.DataFrame:
    """For each patch: its `score`, its `weight` in the slide vector, and whether it was `kept`.

    For a model without attention, all patches count alike.
    """
    table = pd.DataFrame({"score": 0.0, "weight": 1 / bag.size, "kept": True}, range(bag.size))
    if (output := output_for(fitted, bag)) is not None and output.attention is not None:
        weights = output.attention.softmax(1) if output.weights is None else output.weights
        for name, values in {
            "score": output.attention,
            "weight": weights,
            "kept": output.kept,
        }.items():
            if values is not None:
                table[name] = values[0].cpu().numpy()
    return table


def most_to_show(bags: Bags, models: Mapping[str, Any]) -> str:
    """One that the report steers, else one that it guides, else the first that scores patches."""

    def rank(name: str) -> tuple[bool, bool]:
        guided = bags.patients.source.has_reports and models[name].reads_any("tokens")
        return not (guided and models[name].is_steered), not guided

    scoring = [name for name, model in models.items() if model.scores_patches]
    return min(scoring, key=rank, default=REFERENCE)


def unplaced_warnings(bags: Bags) -> list[str]:
    """Why the cohort has no heatmaps, or some of its slides can have none."""
    unplaced = bags.slides["slide_id"][~bags.slides["placed"].astype(bool)]
    if len(unplaced) == len(bags.slides):
        return [NO_COORDS]
    lacking = (
        f"The features of {format_list(unplaced)} have no coordinates, so they can have no heatmap."
    )
    return [f"{lacking} {GIVE_COORDS}"] * bool(len(unplaced))


def held_out_heatmap(canvas: Canvas, result: CrossValidation, case_id: str) -> Heatmap:
    """Of the patient's slides, it shows the one that holds most of the weight."""
    canvas.bags.check(case_id)
    slides, task = canvas.bags.slides.query("case_id == @case_id"), result.experiment.task
    if not slides["placed"].any():  # before any training
        raise RecapError(
            f"{case_id} has no heatmap: the features of {format_list(slides['slide_id'])} do not "
            f"say where on the slide each patch lies. {GIVE_COORDS}"
        )
    evidence, (job, bag) = result.evidence(case_id), result.held_out(case_id)
    fitted = result.fitted(job)
    patches, parts = attention_of(fitted, bag), _rows_of_slides(slides)
    weights = [patches["weight"][rows].sum() for rows in parts]
    best = int(np.where(slides["placed"], weights, -1).argmax())
    slide_id, rows, predicted = slides["slide_id"].iloc[best], parts[best], fitted.predict([bag])

    patient = canvas.bags.patients.table.loc[case_id]
    label = task.describe_label(patient) if patient["label"] else ""
    caption = (
        f"Slide {slide_id}, {f'labelled {label}' if label else 'unlabelled'}. The "
        f"{model_title(result.name)} model of fold {job.fold}, which never saw this patient, "
        f"gives {task.describe(predicted[0])}."
    )
    bag, rows, more = _closer(canvas, bag, slide_id, rows, patches["score"].to_numpy())
    if len(more):
        patches, evidence = attention_of(fitted, bag), evidence_of(fitted, bag)
    scores, kept = (patches[name].to_numpy()[rows] for name in ("score", "kept"))
    drawn = canvas.draw(case_id, slide_id, caption, scores, kept, more)
    whole_bag = task.evidence(predicted).iloc[0]
    drawn = drawn.with_evidence(evidence.iloc[rows], whole_bag, task)

    words, maps = _words(canvas.bags, fitted, bag)
    word, note = _choose_word(canvas.settings.word, words)
    word_map = np.empty(0)
    if word:
        word_map = maps[words.index.str.casefold() == word.casefold()].mean(0)[rows]
    note = f"{drawn.note} {note}".strip()
    return replace(drawn, words=words, word=word, word_map=word_map, note=note)


def _closer(
    canvas: Canvas, bag: "Bag", slide_id: str, rows: np.ndarray, scores: np.ndarray
) -> tuple["Bag", np.ndarray, np.ndarray]:
    """The bag with the patches of `heatmaps.budget`, the slide's rows in it, and the new patches'
    coords. It is for the map alone: pooled, it would overstate what scored highest."""
    coords, features = canvas.second_look(slide_id, scores[rows])
    if not len(coords):
        return bag, rows, coords
    joined = np.concatenate([bag.read_features(), features])
    rows = np.concatenate([rows, np.arange(bag.size, len(joined))])
    return replace(bag, read_features=joined.view, size=len(joined), coords=None), rows, coords


def _rows_of_slides(slides: pd.DataFrame) -> Sequence[np.ndarray]:
    """Which rows of a patient's bag each of their slides fills."""
    return np.split(np.arange(slides["patches"].sum()), slides["patches"].cumsum().to_numpy()[:-1])


def _words(bags: Bags, fitted: "Fitted", bag: "Bag") -> tuple[pd.Series, np.ndarray]:
    """Each word's weight, and its map over the bag; none unless the model explains its tokens."""
    network, output = fitted.network, output_for(fitted, bag)
    if network is None or output is None:
        return pd.Series(dtype=float), np.empty(0)
    if (explained := network.explain_tokens(network.standardise(bag), output)) is None:
        return pd.Series(dtype=float), np.empty(0)
    by_token, token_maps = (tensor.detach().cpu().numpy() for tensor in explained)
    joined = join_pieces(list(bags.tokens.of_patient(bag.case_id).index))
    weights = [by_token[pieces].sum() for _, pieces in joined]
    maps = np.array([token_maps[pieces].mean(0) for _, pieces in joined])
    return pd.Series(weights, [word for word, _ in joined], float), maps


def _choose_word(wanted: str | None, words: pd.Series) -> tuple[str, str]:
    """`heatmaps.word`, or the long word of highest weight; and a note if the first is absent."""
    if wanted:
        if wanted.casefold() in {word.casefold() for word in words.index}:
            return wanted, ""
        return "", f"The model read no word '{wanted}' for this patient, so there is no map for it."
    long = words[[len(word) > 4 and word.isalpha() for word in words.index]]
    return str(long.idxmax()) if len(long) else "", ""


def ensemble_heatmaps(canvas: Canvas, ensemble: Ensemble) -> Iterator[Heatmap]:
    """For new patients: one for each slide with coordinates. A patch's score is its mean rank over
    the folds, and its evidence their mean."""
    bags, task = canvas.bags, ensemble.task
    models = {name: model for name, model in ensemble.models.items() if model.reads_any("patches")}
    if (name := canvas.settings.model or most_to_show(bags, models)) not in models:
        if canvas.settings.model:
            raise no_such("model in the run that reads patches, for heatmaps.model,", name, models)
        return
    folds, people = ensemble.fold_models(name), bags.examples(models[name], bags.everyone)
    groups = bags.slides.groupby("case_id")
    for case, slides in track(groups, "Heatmaps", groups.ngroups):
        if not slides["placed"].any():
            continue
        (bag,) = bags.open([people[case]])
        mapped, predicted = _over_folds(folds, bag), np.mean([f.predict([bag]) for f in folds], 0)
        for slide, first in zip(slides.itertuples(), _rows_of_slides(slides), strict=True):
            if not slide.placed:
                continue
            guess = task.describe(predicted[0])
            caption = f"Slide {slide.slide_id}. The {model_title(name)} ensemble gives {guess}."
            larger, rows, more = _closer(canvas, bag, slide.slide_id, first, mapped[0])
            ranks, kept, evidence = _over_folds(folds, larger) if len(more) else mapped
            given = caption, ranks[rows], kept[rows], more
            yield canvas.draw(case, slide.slide_id, *given).with_evidence(
                evidence.iloc[rows], task.evidence(predicted).iloc[0], task
            )


def _over_folds(
    folds: Sequence["Fitted"], bag: "Bag"
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Each patch's mean rank, whether most folds kept it, and its mean evidence."""
    by_fold = [attention_of(fitted, bag) for fitted in folds]
    ranks = np.mean([patches["score"].rank(pct=True) for patches in by_fold], 0)
    kept = np.mean([patches["kept"] for patches in by_fold], 0) >= 0.5
    return ranks, kept, pd.concat([evidence_of(f, bag) for f in folds]).groupby(level=0).mean()
