"""An archive to search: by a slide, or by words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recap_lib.cohort.ids import bare_name
from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, format_list, no_such, suggest
from recap_lib.core.files import resolve
from recap_lib.core.kernel import is_interactive
from recap_lib.core.progress import long_step
from recap_lib.core.store import load_tensors, save_tensors
from recap_lib.stats.signature import Signature
from recap_lib.stats.space import Space, summary, terms_of_phrase, unit
from recap_lib.steps.analysis.archive import slide_list, summaries, taught_space
from recap_lib.steps.analysis.heatmaps.maps import GIVE_COORDS
from recap_lib.steps.analysis.heatmaps.slide_maps import Heatmap, canvas
from recap_lib.steps.data.features import Features, features
from recap_lib.steps.data.lookalikes import sketches
from recap_lib.steps.data.slides import spread
from recap_lib.steps.data.topics import report_topics
from recap_lib.study.run import embed_slide
from recap_lib.study.study import Study

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag

FILE = "archive.safetensors"
SAME_SLIDE = 1e-4  # a distance
COMPARED_SLIDES = 50
DENIAL = re.compile(r"\b(no(?! special)|without|absen(t|ce)|negative for)\b", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Archive(Described):
    """A space that reports taught, and the slides that `search` looks among."""

    space: Space
    about: Mapping[str, Any]  # all else that is saved
    study: Study | None = None
    slides: pd.DataFrame = field(default_factory=pd.DataFrame)  # by `slide_id`
    vectors: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def scores(self) -> pd.DataFrame:
        """Of held-out hospitals, beside the raw features and shuffled reports."""
        return pd.DataFrame(self.about["scores"])

    @cached_property
    def words(self) -> list[str]:
        """Those that it has learned to see, the commonest first."""
        learned = {*self.about["learned"]}
        return [*dict.fromkeys(_text(term) for term in self.space.terms if term in learned)]

    def embed(self, study: Study) -> pd.DataFrame:
        """A row of unit length for each usable slide, by `slide_id`."""
        study.refresh()
        self._check_features(study[features])
        return pd.DataFrame(self.space.slides(study[summaries].to_numpy()), study[summaries].index)

    def with_slides(self, study: Study) -> "Archive":
        """The same space, searching that study's slides. They need no reports."""
        vectors = self.embed(study)
        slides = slide_list(study[report_topics], vectors.index)
        return replace(self, study=study, slides=slides, vectors=vectors.to_numpy())

    def search(
        self, query: "str | Path | Bag", k: int = 20, *, exclude: str = "patient"
    ) -> pd.DataFrame:
        """The `k` slides that are nearest to words, a `slide_id`, a slide's file, or a bag.

        A slide never finds its own patient; with `exclude="hospital"`, nor its own hospital.
        """
        slides = self._searched().slides
        if exclude not in ("patient", "hospital"):
            raise no_such("group to exclude named", exclude, ["patient", "hospital"])
        if not (isinstance(k, int | np.integer) and k > 0):
            raise RecapError(f"k cannot be {k!r}. Give how many slides to find.")
        vector, own = self._locate(query)
        cosines = self.vectors @ vector
        if exclude == "hospital" and not slides["hospital"].iloc[own].any():
            raise RecapError(
                "This query has no known hospital to exclude. Give a slide of a table with a "
                "`hospital` column, or leave `exclude` out."
            )
        shared = (self._codes[name] for name in ("patient", exclude))
        same = np.any([np.isin(codes, codes[own]) for codes in shared], 0)
        rows = np.flatnonzero(~same)
        rows = rows[np.argsort(-cosines[rows], kind="stable")[:k]]
        found = slides.iloc[rows].reset_index().assign(score=cosines[rows])
        return found[["slide_id", "case_id", "score", "hospital", "organ", "diagnosis"]]

    def classify(self, study: Study, classes: Mapping[str, str | Sequence[str]]) -> pd.DataFrame:
        """By `slide_id`, each slide's cosine to each class's phrases. The highest wins.

        A class of which no word was learned gets -1, and a warning.
        """
        phrases = {
            name: [given] if isinstance(given, str) else given for name, given in classes.items()
        }
        known = {name: [*filter(self._knows, given)] for name, given in phrases.items()}
        if not any(known.values()):
            raise self._unknown(" ".join(phrase for given in phrases.values() for phrase in given))
        if unknown := [name for name in known if not known[name]]:
            print(f"Warning: The archive never taught the words of {format_list(unknown, 20)}.")
        vectors = self.embed(study)
        scores = {
            name: vectors @ unit(self.space.phrases(given).mean(0)) if given else -1.0
            for name, given in known.items()
        }
        return pd.DataFrame(scores, vectors.index)

    def heatmap(self, slide_id: str, words: str) -> Heatmap:
        """Where on one of its slides the words apply: each patch's match to them."""
        study, vector = self._searched().study, self._of_words(words)
        assert study
        if slide_id not in self.slides.index:
            raise no_such("usable slide", slide_id, self.slides.index)
        if not study[features].usable.at[slide_id, "placed"]:
            raise RecapError(f"The features of {slide_id} have no coordinates. {GIVE_COORDS}")
        scores = self.space.patches(study[features].read(slide_id)) @ vector
        caption = f"Slide {slide_id}: how much each patch adds to its match with '{words}'."
        given = self.slides.at[slide_id, "case_id"], slide_id, caption, scores
        drawn = study[canvas].draw(*given, np.ones(len(scores), bool))
        return replace(drawn, word=words, word_map=scores)

    def save(self, folder: str | Path) -> Path:
        """The space alone: no slide, id or report, and no word of fewer than ten patients."""
        about = {**self.about, "terms": [*self.space.terms]}
        save_tensors(resolve(folder) / FILE, self.space.arrays, about)
        return resolve(folder)

    def _searched(self) -> "Archive":
        if self.study is None:
            raise RecapError("A saved archive holds no slides. Give it yours: with_slides(study).")
        return self

    @cached_property
    def _codes(self) -> dict[str, np.ndarray]:
        return {name: pd.factorize(self.slides[name])[0] for name in ("patient", "hospital")}

    def _locate(self, query: Any) -> tuple[np.ndarray, np.ndarray]:
        """Its place, and the rows of the slides that are known to be its patient's."""
        index, none = self.slides.index, np.empty(0, int)
        if isinstance(query, str) and query in index:
            return self.vectors[row := index.get_loc(query)], np.array([row])
        if isinstance(query, Path) or (
            isinstance(query, str) and bare_name(query) != Path(query).name
        ):
            assert self.study
            settings = self.study.settings.model_dump(
                include={"tissue", "patches", "encoder", "output"}
            )
            vector, own = self._locate(embed_slide(query, settings=settings))
            return vector, np.union1d(own, np.flatnonzero(index == bare_name(str(query))))
        if isinstance(query, str):
            return self._of_words(query), none
        if not hasattr(query, "read_features"):
            raise RecapError(
                f"Search by words, a slide_id, a file or a Bag, not a {type(query).__name__}."
            )
        self._check_width((patches := query.read_features()).shape[1])
        vector = self.space.slides(summary(patches))
        copies = np.linalg.norm(self.vectors - vector, axis=1) < SAME_SLIDE
        return vector, np.flatnonzero(copies | (self.slides["case_id"] == query.case_id))

    def _knows(self, phrase: str) -> bool:
        if DENIAL.search(phrase):
            raise RecapError(
                f"'{phrase[:80]}' denies something, and the archive learned only what reports "
                "affirm. Name what the slide does show."
            )
        return not terms_of_phrase(phrase).isdisjoint(self.about["learned"])

    def _of_words(self, words: str) -> np.ndarray:
        if not self._knows(words):
            raise self._unknown(words)
        if unknown := self._unlearned(words):
            print(
                f"Warning: The archive never taught {format_list(unknown)}; the other words count."
            )
        return self.space.phrases([words])[0].astype(np.float32)

    def _unlearned(self, words: str) -> list[str]:
        single = {_text(term) for term in terms_of_phrase(words) if " " not in term}
        return sorted(single - {*self.words})

    def _unknown(self, words: str) -> RecapError:
        if not self.words:
            return RecapError(self.about["verdict"])
        nearest = suggest(max(self._unlearned(words), key=len, default=words), self.words, 3)
        return RecapError(
            f"The archive has no slide '{words[:80]}', and never taught those words. {nearest}"
        )

    def _check_width(self, width: int) -> None:
        if width != (ours := len(self.space.centre) // 2):
            raise RecapError(
                f"These features are {width} wide, and the archive's {ours}. {self._remedy}"
            )

    @property
    def _remedy(self) -> str:
        return f"Make them as the archive's were: {self.about['features']}."

    def _check_features(self, given: Features) -> None:
        self._check_width(int(given.usable["width"].iloc[0]))
        names = {self.about["made_by"], given.usable["encoder"].iloc[0]} - {""}
        signature = Signature(np.array(self.about["profile"]), None, self.about["min_correlation"])
        odd = [signature.is_foreign(one) or signature.is_rescaled(one) for one in _sketches(given)]
        if len(names) > 1 or np.mean(odd) > 0.5:
            raise RecapError(f"Another encoder or scale made these features. {self._remedy}")

    def _facts(self) -> Mapping[str, object]:
        return {
            "verdict": self.about["verdict"],
            "slides": len(self.slides),
            "words": format_list(self.words, 12) or "none",
            "features": self.about["features"],
        }


def fit_archive(study: Study) -> Archive:
    """From a study's slides and reports. The table needs no label."""
    study.refresh()
    with long_step("fit_archive", speaks=is_interactive()):
        taught, made, settings = study[taught_space], study[features], study.settings
    if not taught.learned:
        print(f"Warning: {taught.verdict}")
    origin = study.cohort.features_are or "by another tool"
    if made.encoder:
        patches = settings.patches
        origin = f"{Path(settings.encoder.image).name} on {patches.size} px at {patches.mpp:g} mpp"
    signature = Signature.of(_sketches(made))
    about: dict[str, Any] = {
        "verdict": taught.verdict,
        "learned": taught.learned,
        "features": origin,
    }
    about |= {"scores": taught.scores.to_dict("list"), "made_by": made.usable["encoder"].iloc[0]}
    about |= {"profile": signature.profile.tolist(), "min_correlation": signature.min_correlation}
    return Archive(taught.space, about, study, taught.slides, taught.vectors)


def load_archive(folder: str | Path) -> Archive:
    """As `Archive.save` wrote it. It embeds and classifies; `with_slides` makes it searchable."""
    if not (file := resolve(folder) / FILE).is_file():
        raise RecapError(f"{folder} holds no {FILE}. Give the folder that an archive was saved in.")
    arrays, about = load_tensors(file)
    return Archive(Space(**arrays, terms=about.pop("terms")), about)


def _text(term: str) -> str:
    return term.partition(":")[2]


def _sketches(given: Features) -> list[Any]:
    keys = given.usable["key"]
    return sketches(given.store, [*keys.iloc[spread(len(keys), COMPARED_SLIDES)]])
