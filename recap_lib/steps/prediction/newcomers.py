"""Which of the new patients a run has seen, and which are unlike any that it has."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.store import Store, is_stored
from recap_lib.stats.familiarity import FEWEST_PATIENTS, FLAGGED
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.data.feature_files import features_path, source_changed
from recap_lib.steps.data.features import Features
from recap_lib.steps.data.lookalikes import content_digests, sketches, twin_places
from recap_lib.steps.training.locking import patient_sketch
from recap_lib.steps.training.trained_run import TrainedRun


def compare_with_run(run: TrainedRun, bags: Bags, features_are: str | None) -> pd.DataFrame:
    """By `case_id`: `distance` in multiples of the run's limit, `unfamiliar`, whether one of their
    slides was `in_training`, and whether a training patient had the `same_id`.

    Where the run has no statistics, `unfamiliar` is true or missing, and never false.
    """
    slides, store, known = bags.slides, bags.store, run.statistics
    foreign = slides["slide_id"].isin(_foreign_slides(run, bags.features, features_are))
    distances = {
        case: known.distances([patient_sketch(bags, person)])[0] if known else np.nan
        for case, person in bags.everyone.items()
    }
    table = pd.Series(distances, name="distance").rename_axis("case_id").to_frame()
    far = table["distance"].astype("Float64") > 1
    table["unfamiliar"] = far | table.index.isin(slides["case_id"][foreign])
    files = bags.features.grids.slides.files
    seen = slides["slide_id"].map(lambda slide: files[slide].key).isin(run.slides)
    if run.contents:
        seen |= pd.Index(content_digests(store, [*slides["key"]])).isin(run.contents)
    stored = [key for key in run.features if _is_here(store, key)]
    for place, twin in twin_places(store, [*stored, *slides["key"]], len(stored)) if stored else ():
        seen.iloc[place - len(stored)] |= twin < len(stored)
    people, ids = bags.patients.people[table.index], [case.casefold() for case in run.patients]
    table["in_training"] = people.isin(people[slides["case_id"][seen]])
    namesakes = people.str.casefold().isin(ids) | table.index.str.casefold().isin(ids)
    table["same_id"] = people.isin(people[namesakes])
    return table


def _is_here(store: Store, key: str) -> bool:
    return is_stored(path := features_path(store, key)) and not source_changed(path)


def _foreign_slides(run: TrainedRun, features: Features, features_are: str | None) -> set[str]:
    """Those whose ready-made features are not of the kind that the run was trained on.

    If they are most of the cohort, it is refused.
    """
    odd = set[str]()
    for slides, cause in () if features.encoder else _mismatches(run, features, features_are):
        odd.update(slides)
        if 2 * len(odd) > len(features.usable):
            remedy = "Extract them as the run's were"
            if "image" in run.encoders:
                remedy = "Give the slides, without `features`"
            raise RecapError(f"The features of {format_list(slides, 3)} {cause}. {remedy}.")
    return odd


def _mismatches(
    run: TrainedRun, features: Features, ours: str | None
) -> Iterator[tuple[pd.Index, str]]:
    good = features.usable
    odd = good["width"][good["width"] != run.width]
    yield odd.index, f"are {odd.max():.0f} wide, and the run's {run.width}"
    comparable = (good["encoder"] != "") & bool(run.made_by) | ("image" in run.encoders)
    odd = good["encoder"][comparable & (good["encoder"] != run.made_by)]
    name = "".join(odd[:1]) or "an unnamed encoder"
    yield odd.index, f"are from '{name}', and the run's from '{run.made_by}'"
    if ours and (theirs := run.cohort.get("features_are")) and ours != theirs:
        yield good.index, f"are '{ours}', and the run's '{theirs}'"
    signature = run.signature
    slides = sketches(features.store, [*good["key"]]) if signature.can_tell else []
    unrelated = "do not resemble the run's at all, so another encoder made them"
    if signature.are_foreign_vectors(slides):
        yield good.index, unrelated
    for is_odd, cause in (
        (signature.is_foreign, unrelated),
        (signature.is_rescaled, "are on another scale than the run's"),
    ):
        yield good.index[[i for i, slide in enumerate(slides) if is_odd(slide)]], cause


def overlap_warnings(run: TrainedRun, table: pd.DataFrame) -> list[str]:
    sentences = []
    if len(seen := table.index[table["in_training"]]):
        sentences.append(
            f"{len(seen)} patients have a slide that the run trained on, so their predictions "
            f"flatter it, and they are left out of every score: {format_list(seen)}."
        )
    if not run.patients:
        sentences.append(
            "An exported run holds no ids, so it knows a training patient only by an unchanged "
            "slide. Make sure that no other slide of theirs is scored here."
        )
    if len(namesakes := table.index[table["same_id"] & ~table["in_training"]]):
        sentences.append(
            f"{len(namesakes)} patients have the id of one that the run trained on: "
            f"{format_list(namesakes)}. They are left out of every score. If they are other "
            "people, give them other ids."
        )
    return sentences


def unfamiliar_note(run: TrainedRun, table: pd.DataFrame) -> tuple[str, bool]:
    """What to tell a reader, and whether it is a warning."""
    flagged = table.index[table["unfamiliar"].fillna(value=False)]
    if not run.familiarity:
        cause = (
            f"it was trained on fewer than {FEWEST_PATIENTS} patients."
            if run.familiarity is None
            else "an earlier version of ReCAP trained it, and stored no statistics and no "
            "threshold. Train it again to have both."
        )
        foreign = f" But the features of {format_list(flagged)} are of another encoder or scale."
        return (
            f"This run cannot tell which patients are unfamiliar: {cause}"
            + foreign * bool(len(flagged)),
            True,
        )
    if not len(flagged):
        return "No patient is unfamiliar. Their features resemble the run's training slides.", False
    return (
        f"Unfamiliar: {len(flagged):,} of {len(table):,} patients ({len(flagged) / len(table):.0%})"
        f". Their features are unlike the run's training slides, so doubt their predictions: "
        f"{format_list(flagged, 3)}. Of patients like the run's own, about {FLAGGED:.0%} are "
        "flagged.",
        True,
    )
