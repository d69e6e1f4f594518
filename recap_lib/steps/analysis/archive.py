"""Step 16: a space for the cohort's slides, taught by its reports, and how well it searches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.core.store import Store, is_stored, load_tensors, make_key, save_tensors
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.stats import retrieval
from recap_lib.stats.resampling import with_intervals
from recap_lib.stats.retrieval import ALIKE, RAW, SAME_LABEL, SHUFFLED, TAUGHT
from recap_lib.stats.space import COMMON, Space, summary
from recap_lib.steps.analysis.projection import lay_out
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.lookalikes import check_one_encoder, slide_features
from recap_lib.steps.data.slides import spread
from recap_lib.steps.data.topics import FEWEST_REPORTS, ReportTopics, report_topics

MAPPED_SLIDES, MAPPED_GROUPS = 2000, 24
COLUMNS = ["space", "metric", "value", "low", "high"]


@step(needs=[features])
def summaries(features: Features, store: Store) -> pd.DataFrame:
    """By `slide_id`, the mean and the spread of each usable slide's features."""
    keys = features.usable["key"]
    path = store.path(
        "summaries", make_key("summaries", code_key(summary), [*keys]), ".safetensors"
    )
    if not is_stored(path):
        rows = [
            summary(slide_features(store, key))
            for key in track(keys, "Averaging slides", len(keys))
        ]
        save_tensors(path, {"summaries": np.stack(rows)}, {})
    return pd.DataFrame(load_tensors(path)[0]["summaries"], keys.index)


def slide_list(topics: ReportTopics, slide_ids: pd.Index) -> pd.DataFrame:
    """By `slide_id`: the case and its patient, hospital and label, and what its report says."""
    patients = topics.patients
    slides = patients.slides.set_index("slide_id").loc[slide_ids]
    slides = slides.reindex(columns=["case_id", "hospital", "label"], fill_value="")
    if patients.task.reads_follow_up or not patients.task.labels_are_names:
        slides["label"] = ""
    slides["patient"] = slides["case_id"].map(patients.people)
    said = pd.DataFrame(topics.said.values(), [*topics.said], ["diagnosis", "organ", "description"])
    return slides.join(said[["organ", "diagnosis"]], "case_id").fillna("")


@dataclass(frozen=True)
class Taught:
    """A space, and the slides that taught it."""

    space: Space  # the raw features, if the reports taught nothing
    learned: list[str]  # the terms that held-out slides could tell
    verdict: str
    scores: pd.DataFrame
    slides: pd.DataFrame  # as `slide_list` gives it
    vectors: np.ndarray  # a row for each of them

    def files(self) -> dict[str, pd.DataFrame]:
        return {"archive_scores.csv": self.scores}

    @cached_property
    def points(self) -> pd.DataFrame:
        """Some of the slides in two dimensions, grouped by their report's organ or diagnosis."""
        rows = spread(len(self.slides), MAPPED_SLIDES)
        counts = self.slides.drop_duplicates("patient")
        for column in ("organ", "diagnosis"):
            sizes = counts[column][counts[column] != ""].value_counts()
            if len(common := sizes.index[sizes >= COMMON][:MAPPED_GROUPS]) > 1:
                break
        names = self.slides[column].iloc[rows]
        groups = names.where(names.isin(common), "other, or no report")
        xy, method = lay_out(self.vectors[rows], 0)
        return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "group": groups, "method": method})


@step(needs=[summaries, report_topics, features], settings=["seed"], writes=Taught.files)
def taught_space(
    table: pd.DataFrame, topics: ReportTopics, features: Features, params: Params
) -> Taught:
    """Try the space on held-out hospitals, and if it holds there, fit it on all."""
    if not topics.patients.source.has_reports:
        raise RecapError("An archive is taught by its reports. Give cohort.reports.")
    check_one_encoder(features)
    slides, x = slide_list(topics, table.index), table.to_numpy()
    reported = slides["case_id"].isin(topics.terms).to_numpy()
    texts = [topics.terms[case] for case in slides["case_id"][reported]]
    teachers = slides.assign(case_id=slides["patient"])[reported]
    learned, scores = list[str](), pd.DataFrame(columns=COLUMNS)
    count = teachers["case_id"].nunique()
    cause = f"only {count} patients have a slide and a report, and it takes {FEWEST_REPORTS}"
    if count >= FEWEST_REPORTS:
        learned, scores, cause = _tried(x[reported], texts, teachers, params.settings.seed)
    if cause:
        space, learned = Space.raw(x), []
        verdict = (
            f"The reports taught nothing: {cause}. So the raw features are used, which can be "
            "searched by a slide, and not by words."
        )
    else:
        space = Space.fit(x[reported], texts, teachers["case_id"].to_numpy())
        verdict = f"{count:,} patients' reports taught a space for {len(slides):,} slides."
    return Taught(space, learned, verdict, scores, slides, space.slides(x))


def _tried(
    x: np.ndarray, texts: list[set[str]], slides: pd.DataFrame, seed: int
) -> tuple[list[str], pd.DataFrame, str]:
    """The learned terms, the scores, and why the space is no good; "" if it is."""
    hospitals = slides.groupby("case_id")["hospital"].max()
    groups = hospitals if hospitals.nunique() > 1 else None
    group = slides["case_id"] if groups is None else slides["case_id"].map(groups)
    queries, z = retrieval.held_out(x, texts, slides.assign(group=group), seed)
    learned = sorted(z.index[z > retrieval.MIN_Z])
    rows = []
    for metric in (name for name in (ALIKE, SAME_LABEL) if name in queries):
        scored = retrieval.resampled(queries, metric, seed, groups)
        scored |= {
            f"taught minus {name}": scored[TAUGHT] - scored[name] for name in (RAW, SHUFFLED)
        }
        rows += [(name, metric, *score.estimates[metric]) for name, score in scored.items()]
    scores = pd.DataFrame(rows, columns=COLUMNS)
    scores["held_out"] = "patients" if groups is None else "hospitals"
    by_patient = retrieval.resampled(queries, ALIKE, seed)  # a few hospitals would decide nothing
    gains = {
        name: (by_patient[TAUGHT] - by_patient[name]).estimates[ALIKE] for name in (RAW, SHUFFLED)
    }
    # Where raw features find like cases, shuffled reports do too, but they teach no word.
    if not (learned and (gains[SHUFFLED].low > 0 or z.max() > retrieval.CLEAR_Z)):
        return learned, scores, "they are too few or too alike, and shuffled ones did as well"
    return learned, scores, "the raw features found more alike cases" * (gains[RAW].high < 0)


@section("16_archive", "The archive", needs=[taught_space], applies=lambda _: False)
def archive(taught: Taught, page: Page) -> None:
    """A slide space taught by the reports."""
    from recap_lib import plots

    if taught.learned:
        page.say(taught.verdict)
    else:
        page.warn([taught.verdict])
    if len(scores := taught.scores):
        caption = (
            f"Slides of held-out {scores['held_out'][0]} search the others. Report similarity is "
            "the mean cosine of a slide's report and its three nearest's; same label is how "
            "often most of those have its label. With 95% intervals."
        )
        page.table(with_intervals(scores, "space", "metric"), "scores", caption)
        if scores["held_out"][0] == "patients":
            page.warn(
                ["The table names no two hospitals, so these scores may rest on knowing one."]
            )
    caption = f"{len(taught.points):,} slides in that space, coloured by what their report names."
    page.figure(plots.archive_map(taught.points), "map", caption)
