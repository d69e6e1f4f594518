"""Seeing the report steer: one slide's patch scores under different reports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib import demo
from recap_lib.core.files import resolve
from recap_lib.slides.overview import Overview
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.training.cross_validation import CrossValidation, output_for, planned
from recap_lib.steps.training.training import Lineup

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

    def plot(self) -> "Figure":
        from recap_lib import plots

        return plots.steering(self.overview, self.coords, self.side, self.scores, self.steering)


def steered_model(lineup: Lineup) -> CrossValidation | None:
    """The first of `train.models`, or of their parts, that the report steers."""
    experiment = lineup.experiment
    for recipe in lineup.recipes.values() if experiment.bags.features.encoder else ():
        for candidate in (recipe, *map(experiment.recipe, recipe.model.joins)):
            if candidate.model.is_steered and not experiment.why_not(candidate):
                return planned(experiment, candidate)
    return None


def _first_slides(bags: Bags) -> pd.DataFrame:
    """By `case_id`, the slide whose patches open that patient's bag."""
    return bags.slides.drop_duplicates("case_id").set_index("case_id")


def _map(output: object, name: str, patches: int) -> np.ndarray:
    return getattr(output, name)[0, :patches].cpu().numpy()


def steering_example(result: CrossValidation) -> SteeringExample | None:
    """Of a dozen held-out patients, the one whose prediction another's report changes most.

    None without two descriptions in one test fold.
    """
    data = result.experiment.bags
    for job in result.jobs:
        if len(people := [person for person in job.test if person.has_report][:CANDIDATES]) > 1:
            break
    else:
        return None
    fitted, bags = result.fitted(job), data.open(people)
    pairs = [bag.with_report_of(other) for bag in bags for other in bags]
    predicted = fitted.predict(pairs).reshape(len(bags), len(bags), -1)
    change = np.abs(predicted - predicted.diagonal().T[:, None]).sum(2) - np.eye(len(bags))
    bag, other = (bags[i] for i in np.unravel_index(change.argmax(), change.shape))
    outputs = [output_for(fitted, shown) for shown in (bag, bag.with_report_of(other))]
    slide = _first_slides(data).at[bag.case_id, "slide_id"]
    coords, side, _ = data.features.coords(slide)
    scores, steering = (
        np.stack([_map(output, name, len(coords)) for output in outputs])
        for name in ("attention", "steering")
    )
    cases, overview = (bag.case_id, other.case_id), data.features.grids.pixels.thumbnail(slide)
    return SteeringExample(cases, overview, coords, side, scores, steering)


def weight_on_lesions(result: CrossValidation, slide_table: str) -> pd.DataFrame:
    """For the synthetic cohort: each lesion's mean share of a held-out slide vector."""
    lesions = demo.read_lesions(resolve(slide_table)).set_index(["slide_id", "described"])
    slides, rows = _first_slides(data := result.experiment.bags), []
    for job in result.jobs:
        fitted = result.fitted(job)
        for bag in data.open([person for person in job.test if person.has_report]):
            coords, side, _ = data.features.coords(slide := slides.at[bag.case_id, "slide_id"])
            weights = _map(output_for(fitted, bag), "weights", len(coords))
            centres = (coords + side / 2) * slides.at[bag.case_id, "mpp"]
            for region, described in (("the described lesion", True), ("the other lesion", False)):
                lesion = lesions.loc[slide, described]
                inside = np.hypot(*(centres - (lesion.x_um, lesion.y_um)).T) < lesion.radius_um
                rows.append((region, 100 * inside.mean(), 100 * weights[inside].sum()))
    table = pd.DataFrame(rows, columns=["region", "% of the patches", "% of the weight"])
    return table.groupby("region").mean().round(1).reset_index()
