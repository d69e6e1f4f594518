"""How well each model's attention and evidence find the patches that someone marked."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from recap_lib.core.errors import SlideError, format_list, with_names
from recap_lib.core.progress import track
from recap_lib.slides.marks import Marks, marked_patches, points_in_patches
from recap_lib.stats import fold_scores, metrics, resampling
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.steps.analysis.heatmaps.slide_maps import Canvas
from recap_lib.steps.training.cross_validation import CrossValidation, evidence_of, output_for

COLUMNS = ["mark", "label", "model", "map", "value", "low", "high", "chance", "patients"]
COLUMNS += ["marked_patches", "patches"]


def _grid(canvas: Canvas, slide_id: str) -> tuple[np.ndarray, int] | None:
    """A slide's `coords` and patch side in level-0 pixels; None if those cannot be known."""
    coords, side, in_um = canvas.bags.features.coords(slide_id)
    if not in_um:
        return coords, side
    mpp = canvas.given_mpp(slide_id)
    with suppress(SlideError), canvas.pixels.open(slide_id) as slide:
        mpp = slide.mpp
    return canvas.bags.features.coords(slide_id, mpp)[:2] if mpp else None


def _grids(canvas: Canvas) -> dict[str, tuple[np.ndarray, int]]:
    """Of the slides that are annotated, and whose patches have a place."""
    slides = canvas.bags.features.usable
    placed = slides.index[
        slides["placed"].astype(bool) & slides.index.isin(canvas.annotations.slides)
    ]
    return {slide: grid for slide in placed if (grid := _grid(canvas, slide))}


def _truth(canvas: Canvas) -> dict[str, pd.DataFrame]:
    """By `case_id`: for each annotated patch, indexed by its row in the bag, the kinds it holds."""
    marked, grids = canvas.annotations, _grids(canvas)
    least, truth = canvas.settings.min_points, {}
    for case, slides in canvas.bags.slides.groupby("case_id"):
        starts, parts = slides["patches"].cumsum() - slides["patches"], []
        for slide, start in zip(slides["slide_id"], starts, strict=True):
            if slide in grids:
                columns = {
                    kind: marked_patches(
                        marked.slides[slide].get(kind, Marks()), *grids[slide], least
                    )
                    for kind in marked.kinds
                }
                parts.append(pd.DataFrame(columns, start + np.arange(len(grids[slide][0]))))
        if parts:
            truth[case] = pd.concat(parts)
    return truth


def _patient_aucs(canvas: Canvas, scored: Iterable[CrossValidation]) -> Iterator[dict[str, object]]:
    """A row for each seed, held-out patient, kind of mark, model and map."""
    truth = _truth(canvas)
    mapped = [result for result in scored if result.recipe.model.reads_any("patches")]
    jobs = [(r, seed, job) for r in mapped for seed, folds in r.repeats.items() for job in folds]
    for result, seed, job in track(jobs, "Scoring heatmaps", len(jobs)):
        fitted = result.fitted(job)
        for bag in canvas.bags.open(job.test):
            marks = truth.get(bag.case_id, pd.DataFrame())
            if (marks := marks.loc[:, marks.any() & ~marks.all()]).empty:
                continue
            label, output, maps = job.task.classes[bag.label], output_for(fitted, bag), {}
            if output is not None and output.attention is not None:
                maps["attention"] = output.attention[0].cpu().numpy()
            evidence = evidence_of(fitted, bag)
            maps["evidence"] = evidence.get(label, evidence.iloc[:, 0]).to_numpy()
            for (kind, marked), (name, values) in product(marks.items(), maps.items()):
                once_each = np.ones((1, len(marked)))
                (auc,) = metrics.binary_auc(marked.to_numpy(), values[marks.index], once_each)
                where = {"mark": kind, "label": label, "model": result.name, "map": name}
                counts = {"marked_patches": marked.sum(), "patches": len(marked)}
                yield where | {"seed": seed, "case_id": bag.case_id, "auc": auc} | counts


def score_maps(canvas: Canvas, results: Sequence[CrossValidation]) -> pd.DataFrame:
    """Laid out as heatmap_scores.csv: the AUC with which a map ranks a patient's marked patches
    above their others, averaged over the held-out patients of each class who have both.

    The evidence is that for the patients' class. Empty without `cohort.annotations`.
    """
    experiment, names, rows = results[0].experiment, COLUMNS[:4], []
    columns = [*names, "seed", "case_id", "auc", *COLUMNS[-2:]]
    aucs = pd.DataFrame(_patient_aucs(canvas, results), columns=columns)
    for where, scored in aucs.sort_values(names[:2], kind="stable").groupby(names, sort=False):
        people = scored.drop(columns=names).groupby("case_id").mean()  # splits may overlap
        counts = resampling.resample_cases(
            [*people.index], experiment.settings.seed, experiment.folds.groups
        )
        by_seed = [
            {"auc": counts @ of_seed.groupby("case_id")["auc"].mean().to_numpy() / counts.sum(1)}
            for _, of_seed in scored.groupby("seed")
        ]
        sampling = Sampling.of(people.reset_index(), experiment.folds.groups)
        scores = fold_scores.over_seeds(by_seed, experiment.settings.seed)
        value, *interval = Bootstrap(scores, sampling, "auc", 0.5).estimates["auc"]
        interval = interval if counts.std() else [np.nan, np.nan]  # one patient has none
        totals = people[COLUMNS[-2:]].sum().astype(int)
        rows.append((*where, value, *interval, 0.5, len(people), *totals))
    return pd.DataFrame(rows, columns=COLUMNS)


def annotation_warnings(canvas: Canvas, scores: pd.DataFrame) -> list[str]:
    marked, grids, sentences = canvas.annotations, _grids(canvas), []
    if marked.unmatched_ids:
        sentence = f"{len(marked.unmatched_ids)} of the annotations are of no slide_id."
        sentences.append(with_names(sentence, marked.unmatched_ids))
    astray = [
        slide
        for slide, grid in grids.items()
        if len(points := Marks.joined(marked.slides[slide].values()).points)
        and points_in_patches(points, *grid).sum() < len(points) / 4
    ]
    if astray:
        sentences.append(
            f"Most of the points marked on {format_list(astray)} lie in no patch. Check that they "
            "are in level-0 pixels, and that the mask keeps that tissue."
        )
    if marked.slides and scores.empty:
        sentences.append(
            "The heatmaps were not scored: no tested patient has both marked and unmarked patches "
            "with coordinates. Check cohort.annotations, heatmaps.marks and heatmaps.min_points."
        )
    return sentences
