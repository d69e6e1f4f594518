"""Seeing the report steer: one slide's patch scores under different reports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib import demo
from recap_lib.core.files import resolve
from recap_lib.slides.overview import Overview
from recap_lib.study.embed import embed_slides, read_slide_coords
from recap_lib.study.examples import bag_reader, bag_slides
from recap_lib.study.planning import why_not
from recap_lib.study.recipes import listed, recipe_for
from recap_lib.study.result import Result, output_for, planned
from recap_lib.study.tissue import thumbnail
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CANDIDATES = 12


@dataclass(frozen=True)
class SteeringExample:
    case_ids: tuple[str, str]  # the patient, and the one whose report is borrowed
    overview: Overview
    coords: np.ndarray  # [N, 2]
    side: int
    scores: np.ndarray  # S [2, N], under each report
    steering: np.ndarray  # b * report [2, N]
    model: str = ""

    def plot(self) -> "Figure":
        from recap_lib import plots

        return plots.steering(self.overview, self.coords, self.side, self.scores, self.steering)


@once
def _steered(study: Study) -> Result | None:
    """The first of `train.models`, or of their parts, that the report steers."""
    for recipe in listed(study).values() if study.cohort.embeds else ():
        for candidate in (recipe, *(recipe_for(study, part) for part in recipe.model.joins)):
            if candidate.model.is_steered and not why_not(study, candidate):
                return planned(study, candidate)
    return None


def _first_slides(study: Study) -> pd.Series:
    """By `case_id`, the slide whose patches open that patient's bag."""
    return bag_slides(study).groupby("case_id")["slide_id"].first()


def _map(output: object, name: str, patches: int) -> np.ndarray:
    return getattr(output, name)[0, :patches].cpu().numpy()


@once
def steering_example(study: Study) -> SteeringExample | None:
    """Of a dozen held-out patients, the one whose prediction another's report changes most.

    None without slides, without a steered model, or without two descriptions in one test fold.
    """
    if (result := _steered(study)) is None:
        return None
    for job in result.jobs:
        if len(people := [person for person in job.test if person.has_report][:CANDIDATES]) > 1:
            break
    else:
        return None
    fitted, bags = result.fitted(job), bag_reader(study.store)(people)
    pairs = [bag.with_report_of(other) for bag in bags for other in bags]
    predicted = fitted.predict(pairs).reshape(len(bags), len(bags), -1)
    change = np.abs(predicted - predicted.diagonal().T[:, None]).sum(2) - np.eye(len(bags))
    bag, other = (bags[i] for i in np.unravel_index(change.argmax(), change.shape))
    outputs = [output_for(fitted, shown) for shown in (bag, bag.with_report_of(other))]
    slide = _first_slides(study)[bag.case_id]
    coords, side, _ = read_slide_coords(study, slide)
    scores, steering = (
        np.stack([_map(output, name, len(coords)) for output in outputs])
        for name in ("attention", "steering")
    )
    cases, overview = (bag.case_id, other.case_id), thumbnail(study, slide)
    return SteeringExample(cases, overview, coords, side, scores, steering, result.name)


def weight_on_lesions(study: Study) -> pd.DataFrame:
    """For the synthetic cohort: each lesion's mean share of a held-out slide vector."""
    lesions = demo.read_lesions(resolve(study.cohort.table)).set_index(["slide_id", "described"])
    slides, mpp = _first_slides(study), embed_slides(study).set_index("slide_id")["mpp"]
    result, rows = _steered(study) or planned(study, "recap_plus"), []
    for job in result.jobs:
        fitted = result.fitted(job)
        for bag in bag_reader(study.store)([person for person in job.test if person.has_report]):
            coords, side, _ = read_slide_coords(study, slide := slides[bag.case_id])
            weights = _map(output_for(fitted, bag), "weights", len(coords))
            centres = (coords + side / 2) * mpp[slide]
            for region, described in (("the described lesion", True), ("the other lesion", False)):
                lesion = lesions.loc[slide, described]
                inside = np.hypot(*(centres - (lesion.x_um, lesion.y_um)).T) < lesion.radius_um
                rows.append((region, 100 * inside.mean(), 100 * weights[inside].sum()))
    table = pd.DataFrame(rows, columns=["region", "% of the patches", "% of the weight"])
    return table.groupby("region").mean().round(1).reset_index()
