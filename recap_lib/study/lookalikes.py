"""What the features tell of the slides: which are twins, and which another encoder made."""

from collections.abc import Sequence

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from recap_lib.core.errors import RecapError, format_list
from recap_lib.stats.signature import of_another_encoder
from recap_lib.stats.twins import near_twins
from recap_lib.study.examples import bag_slides
from recap_lib.study.familiar import content_digests, sketches, slide_features
from recap_lib.study.workspace import Study, once

VERSION = "1"


def twin_places(study: Study, keys: Sequence[str], first: int = 0) -> list[list[int]]:
    """Each place in `keys` from `first` on, with another that holds the same slide."""

    def compute() -> dict[str, object]:
        digests = pd.Series(content_digests(study, keys))
        original = digests.index.to_series().groupby(digests).transform("first")
        pairs = [(place, int(other)) for place, other in original[first:].items() if place != other]
        distinct = original.unique().tolist()
        found = near_twins(
            sketches(study, [keys[place] for place in distinct]),
            lambda i: slide_features(study, keys[distinct[i]]),
            sum(place < first for place in distinct),
        )
        return {"pairs": pairs + [(distinct[a], distinct[b]) for a, b in found]}

    return study.cached("twins", VERSION, [keys, first], compute)["pairs"]


@once
def twin_patients(study: Study) -> list[list[str]]:
    """Each set of patients who are joined by a slide that is listed under two of them."""
    slides = bag_slides(study)
    cases, joined = slides["case_id"].tolist(), DisjointSet(slides["case_id"])
    for one, other in twin_places(study, slides["key"].tolist()):
        joined.merge(cases[one], cases[other])
    sets = joined.subsets()  # if all slides are the same, none tells a patient
    return sorted(sorted(twins) for twins in sets if len(twins) > 1 and len(sets) > 1)


@once
def check_one_encoder(study: Study) -> None:
    """A model would learn which encoder made a slide, and so whatever went with that."""
    slides = bag_slides(study)
    if study.cohort.embeds or slides["encoder"].all():
        return
    keys = slides["key"].tolist()

    def compute() -> dict[str, object]:
        return {"places": of_another_encoder(sketches(study, keys))}

    if places := study.cached("foreign", VERSION, keys, compute)["places"]:
        others = slides["slide_id"].drop(slides.index[places])
        raise RecapError(
            f"The features of {len(places)} slides "
            f"({format_list(slides['slide_id'].iloc[places], 3)}) are unrelated to those of the "
            f"other {len(others)} ({format_list(others, 3)}), so two encoders or normalisations "
            "made them. Extract them all in one way, or leave one kind out of the table."
        )
