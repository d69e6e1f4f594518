"""Which of the new patients a run has seen, and which are unlike any that it has."""

import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.core.store import is_stored
from recap_lib.stats.familiarity import FEWEST_PATIENTS, FLAGGED
from recap_lib.study.examples import bag_slides
from recap_lib.study.familiar import content_digests, distances
from recap_lib.study.features import features_path, source_changed
from recap_lib.study.lookalikes import twin_places
from recap_lib.study.per_slide import sources
from recap_lib.study.trained import check_features
from recap_lib.study.workspace import Study, once


@once
def newcomers(study: Study) -> pd.DataFrame:
    """By `case_id`: `distance` in multiples of the run's limit, `unfamiliar`, whether one of their
    slides was `in_training`, and whether a training patient had the `same_id`.

    Where the run has no statistics, `unfamiliar` is true or missing, and never false.
    """
    trained, slides, files = study.trained or {}, bag_slides(study), sources(study)
    alien = slides["case_id"][slides["slide_id"].isin(check_features(study))]
    table = distances(study).rename("distance").rename_axis("case_id").to_frame()
    far = table["distance"].astype("Float64") > 1
    table["unfamiliar"] = far | table.index.isin(alien)
    keys = slides["slide_id"].map(lambda slide: getattr(files[slide], "key", None))
    seen = keys.isin(trained["slides"])
    if contents := trained.get("contents"):
        seen |= pd.Index(content_digests(study, [*slides["key"]])).isin(contents)
    stored = [key for key in trained.get("features", ()) if _is_here(study, key)]
    for place, twin in twin_places(study, [*stored, *slides["key"]], len(stored)) if stored else ():
        seen.iloc[place - len(stored)] |= twin < len(stored)
    table["in_training"] = table.index.isin(slides["case_id"][seen])
    table["same_id"] = table.index.str.casefold().isin([c.casefold() for c in trained["patients"]])
    return table


def _is_here(study: Study, key: str) -> bool:
    return is_stored(path := features_path(study.store, key)) and not source_changed(path)


def left_unscored(study: Study) -> pd.Index:
    """The patients whose slide or id the run trained on."""
    table = newcomers(study)
    return table.index[table["in_training"] | table["same_id"]]


def overlap_warnings(study: Study) -> list[str]:
    table, sentences = newcomers(study), []
    if len(seen := table.index[table["in_training"]]):
        sentences.append(
            f"{len(seen)} patients have a slide that the run trained on, so their predictions "
            f"flatter it, and they are left out of every score: {format_list(seen)}."
        )
    if not (study.trained or {})["patients"]:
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


def unfamiliar_note(study: Study) -> tuple[str, bool]:
    """What to tell a reader, and whether it is a warning."""
    table, trained = newcomers(study), study.trained or {}
    flagged = table.index[table["unfamiliar"].fillna(value=False)]
    if not trained.get("familiarity"):
        cause = (
            f"it was trained on fewer than {FEWEST_PATIENTS} patients."
            if "familiarity" in trained
            else "an earlier version of ReCAP trained it, and stored no statistics and no "
            "threshold. Train it again to have both."
        )
        alien = f" But the features of {format_list(flagged)} are of another encoder or scale."
        return (
            f"This run cannot tell which patients are unfamiliar: {cause}"
            + alien * bool(len(flagged)),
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
