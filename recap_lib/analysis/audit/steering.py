"""Seeing the report steer: one slide's patch scores under different reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recap_lib import demo
from recap_lib.files import resolve
from recap_lib.slides.overview import Overview
from recap_lib.study.embed import embed_slides, read_slide_features
from recap_lib.study.examples import Example, bag_reader, bag_slides
from recap_lib.study.fits import Job, load_fit, load_network, load_predictor
from recap_lib.study.planning import plan, run_fits
from recap_lib.study.tissue import thumbnail
from recap_lib.study.workspace import Study

CANDIDATES = 12


@dataclass(frozen=True)
class SteeringExample:
    case_ids: tuple[str, str]  # the patient, and the one whose report is borrowed
    overview: Overview
    coords: np.ndarray  # [N, 2]
    side: int
    scores: np.ndarray  # S [2, N], under each report
    steering: np.ndarray  # b * report [2, N]


def can_show_steering(study: Study) -> bool:
    models = study.settings.train.models
    return study.cohort.embeds and not {"recap_plus", "recap_fused"}.isdisjoint(models)


def _jobs(study: Study) -> list[Job]:
    run_fits(study, jobs := plan(study, "recap_plus"))
    return jobs


def _maps(study: Study, job: Job, people: list[Example]) -> list[dict[str, np.ndarray]]:
    from recap_lib.mil.training import outputs

    network = load_network(load_fit(study.store, job.key))
    names = ("scores", "steering", "weights")
    rows = [
        {name: getattr(output, name)[i].cpu().numpy() for name in names}
        for output in outputs(network, bag_reader(study.store)(people))
        for i in range(len(output.logits))
    ]
    return [
        {name: own[: who.size] for name, own in row.items()}
        for row, who in zip(rows, people, strict=True)
    ]


def _first_slides(study: Study) -> pd.Series:
    """By `case_id`, the slide whose patches open that patient's bag."""
    return bag_slides(study).groupby("case_id")["slide_id"].first()


def steering_example(study: Study) -> SteeringExample | None:
    """Of a dozen held-out patients, the one whose prediction another's report changes most.

    None without slides, without `recap_plus`, or without two descriptions in one test fold.
    """
    for job in _jobs(study) if can_show_steering(study) else ():
        if len(people := [own for own in job.test if own.has_report][:CANDIDATES]) > 1:
            break
    else:
        return None
    pairs = [own.with_report_of(other) for own in people for other in people]
    p = load_predictor(study.store, job.key)(pairs).reshape(len(people), len(people), -1)
    change = np.abs(p - p.diagonal().T[:, None]).sum(2) - np.eye(len(people))
    own, other = (people[i] for i in np.unravel_index(change.argmax(), change.shape))
    maps = _maps(study, job, [own, own.with_report_of(other)])
    slide = _first_slides(study)[own.case_id]
    _, coords, side = read_slide_features(study, slide)
    assert coords is not None
    scores, steering = (
        np.stack([each[name][: len(coords)] for each in maps]) for name in ("scores", "steering")
    )
    cases = own.case_id, other.case_id
    return SteeringExample(cases, thumbnail(study, slide), coords, side, scores, steering)


def weight_on_lesions(study: Study) -> pd.DataFrame:
    """For the synthetic cohort: each lesion's mean share of a held-out slide vector."""
    lesions = demo.read_lesions(resolve(study.cohort.table)).set_index(["slide_id", "described"])
    slides, mpp = _first_slides(study), embed_slides(study).set_index("slide_id")["mpp"]
    rows = []
    for job in _jobs(study):
        people = [own for own in job.test if own.has_report]
        for own, maps in zip(people, _maps(study, job, people), strict=True):
            _, coords, side = read_slide_features(study, slide := slides[own.case_id])
            assert coords is not None
            centres = (coords + side / 2) * mpp[slide]
            for region, described in (("the described lesion", True), ("the other lesion", False)):
                lesion = lesions.loc[slide, described]
                inside = np.hypot(*(centres - (lesion.x_um, lesion.y_um)).T) < lesion.radius_um
                rows.append((region, 100 * inside.mean(), 100 * maps["weights"][inside].sum()))
    table = pd.DataFrame(rows, columns=["region", "% of the patches", "% of the weight"])
    return table.groupby("region").mean().round(1).reset_index()
