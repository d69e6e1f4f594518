"""Step 10: how well each model's attention and evidence find the patches that someone marked."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.analysis.heatmaps import NO_IMAGE, attending_network, evidence_reader, patch_scores
from recap_lib.errors import SlideError, some
from recap_lib.progress import track
from recap_lib.slides.marks import Marks, marked_patches, points_in_patches
from recap_lib.study.annotations import annotations
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.embed import embed_slides, read_slide_coords
from recap_lib.study.examples import bag_slides
from recap_lib.study.fits import load_fit
from recap_lib.study.scoring import held_out_groups, resamples
from recap_lib.study.tissue import open_slide
from recap_lib.study.training import fits
from recap_lib.study.workspace import Study, once

COLUMNS = ["mark", "label", "model", "map", "value", "low", "high", "chance", "patients"]
COLUMNS += ["marked_patches", "patches"]


def _grid(study: Study, slide_id: str) -> tuple[np.ndarray, int] | None:
    """A slide's `coords` and patch side in level-0 pixels; None if those cannot be known."""
    coords, side, in_um = read_slide_coords(study, slide_id)
    if not in_um:
        return coords, side
    if (mpp := _mpp(study, slide_id)) is None:
        return None
    return read_slide_coords(study, slide_id, mpp)[:2]


def _mpp(study: Study, slide_id: str) -> float | None:
    if study.cohort.slides:
        with suppress(SlideError), open_slide(study, slide_id) as slide:
            return slide.mpp
    given = slide_table(study).set_index("slide_id").at[slide_id, "mpp"]
    return given if given > 0 else study.cohort.mpp


@once
def _grids(study: Study) -> dict[str, tuple[np.ndarray, int]]:
    """Of the slides that are annotated, and whose patches have a place."""
    slides, marked = embed_slides(study).query("status == 'ok'"), annotations(study).slides
    placed = [
        slide for slide in slides["slide_id"][slides["placed"].astype(bool)] if slide in marked
    ]
    return {slide: grid for slide in placed if (grid := _grid(study, slide))}


def _truth(study: Study) -> dict[str, pd.DataFrame]:
    """By `case_id`: for each annotated patch, indexed by its row in the bag, the kinds it holds."""
    marked, grids = annotations(study), _grids(study)
    least, truth = study.settings.heatmaps.min_points, {}
    for case, slides in bag_slides(study).groupby("case_id"):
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


def _patient_aucs(study: Study) -> Iterator[dict[str, object]]:
    """A row for each held-out patient, kind of mark, model and map."""
    truth, labels = _truth(study), patients(study)["label"]
    jobs = [(m, job) for m, each in fits(study).items() if m not in NO_IMAGE for job in each]
    for model, job in track(jobs, "Scoring heatmaps", len(jobs)):
        load = partial(load_fit, study.store)
        evidence, network = evidence_reader(study, job.key, load), attending_network(job.key, load)
        for person in job.test:
            marks = truth.get(person.case_id, pd.DataFrame())
            if (marks := marks.loc[:, marks.any() & ~marks.all()]).empty:
                continue
            label = labels[person.case_id]
            maps = {"attention": patch_scores(study, network, person).scores} if network else {}
            maps["evidence"] = evidence(person)["risk" if study.survival else label].to_numpy()
            for (kind, marked), (name, values) in product(marks.items(), maps.items()):
                once_each = np.ones((1, len(marked)))
                (auc,) = metrics.binary_auc(marked.to_numpy(), values[marks.index], once_each)
                where = {"mark": kind, "label": label, "model": model, "map": name}
                counts = {"marked_patches": marked.sum(), "patches": len(marked)}
                yield where | {"case_id": person.case_id, "auc": auc} | counts


@once
def heatmap_scores(study: Study) -> pd.DataFrame:
    """heatmap_scores.csv: the AUC with which a map ranks a patient's marked patches above their
    others, averaged over the held-out patients of each class who have both.

    The evidence is that for the patients' own class. Empty without `cohort.annotations`.
    """
    if not study.cohort.annotations:
        return pd.DataFrame(columns=COLUMNS)
    names, rows, groups = COLUMNS[:4], [], held_out_groups(study)
    each = pd.DataFrame(_patient_aucs(study), columns=[*names, "case_id", "auc", *COLUMNS[-2:]])
    for where, scored in each.sort_values(names[:2], kind="stable").groupby(names, sort=False):
        people = scored.drop(columns=names).groupby("case_id").mean()  # splits may overlap
        counts = resamples(list(people.index), study.settings.seed, groups)
        value, *interval = metrics.estimate(counts @ people["auc"].to_numpy() / counts.sum(1))
        interval = interval if counts.std() else [np.nan, np.nan]  # one patient has none
        totals = people[COLUMNS[-2:]].sum().astype(int)
        rows.append((*where, value, *interval, 0.5, len(people), *totals))
    study.write_table("heatmap_scores.csv", table := pd.DataFrame(rows, columns=COLUMNS))
    return table


def annotation_warnings(study: Study) -> list[str]:
    marked, grids, sentences = annotations(study), _grids(study), []
    if marked.strangers:
        sentences.append(f"These annotations are of no slide_id: {some(marked.strangers)}.")
    astray = [
        slide
        for slide, grid in grids.items()
        if len(points := Marks.joined(marked.slides[slide].values()).points)
        and points_in_patches(points, *grid).sum() < len(points) / 4
    ]
    if astray:
        sentences.append(
            f"Most of the points marked on {some(astray)} lie in no patch. Check that they are "
            "in level-0 pixels, and that the mask keeps that tissue."
        )
    if study.cohort.annotations and heatmap_scores(study).empty:
        sentences.append(
            "The heatmaps were not scored: no tested patient has both marked and unmarked patches "
            "with coordinates. Check cohort.annotations, heatmaps.marks and heatmaps.min_points."
        )
    return sentences
