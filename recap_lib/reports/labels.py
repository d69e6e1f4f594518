"""A patient's class, read from their report; or why it was not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from recap_lib.reports.diagnoses import diagnoses
from recap_lib.reports.language import NOT_ENGLISH, is_english
from recap_lib.reports.mentions import (
    GENERAL,
    LOOSE,
    NESTED,
    OTHER_GRADE,
    STATED,
    Mention,
    Part,
    mentions,
    parts,
)
from recap_lib.reports.phrases import Phrases
from recap_lib.reports.vocabulary import pattern

READ = "read"
# Where a class is sought, in turn. The first place that names any class decides.
PLACES = (
    (STATED, ("diagnosis", "addendum")),
    (STATED, ("text",)),
    (STATED, ("checklist",)),
    (LOOSE, ("diagnosis", "text")),
    (STATED, ("comment",)),
    (LOOSE, ("checklist",)),
)


@dataclass(frozen=True)
class Reading:
    label: str  # "" where the reader abstains
    status: str  # READ, or the reason
    evidence: str  # the sentence that it rests on


class LabelReader:
    """Reads one of `classes`, given as `{name: [phrases]}`. It knows no organ and no labels."""

    def __init__(self, classes: Mapping[str, Sequence[str]]) -> None:
        self._phrases = Phrases(classes)

    def mentions(self, report: str) -> list[Mention]:
        return self._mentions(list(parts(report)))

    def __call__(self, report: str) -> Reading:
        if not report.strip():
            return Reading("", "no report", "")
        if not is_english(report):
            return Reading("", NOT_ENGLISH, "")
        parsed = list(parts(report))
        if not (mentioned := self._mentions(parsed)):
            return Reading("", "no class is named", "")
        if deciding := _deciding(mentioned) or self._fallback(parsed, mentioned):
            first = {mention.name: mention for mention in deciding[::-1]}
            evidence = " | ".join(dict.fromkeys(m.sentence for m in first.values()))
            if len(first) > 1:
                return Reading("", "several classes", evidence)
            if _severity(deciding[0]) < 2 and (unlisted := self._unlisted_cancers(parsed)):
                return Reading("", "tumour is not one of the classes", ", ".join(unlisted))
            name = deciding[0].name
            return Reading(name, READ if name else "revised in an addendum", evidence)
        nearest = min(mentioned, key=lambda mention: mention.part != "diagnosis")
        reason = f"in the {nearest.part}" if nearest.status == STATED else nearest.status
        return Reading("", f"only {reason}", nearest.sentence)

    def _mentions(self, report: list[Part]) -> list[Mention]:
        """The grade of a dysplasia or the like is the case's only where there is no cancer."""
        found = mentions(report, self._phrases)
        if all(m.status != OTHER_GRADE for m in found) or self._unlisted_cancers(report):
            return found
        return [
            replace(m, status=STATED, secondary=True) if m.status == OTHER_GRADE else m
            for m in found
        ]

    def _fallback(self, report: list[Part], mentioned: list[Mention]) -> list[Mention]:
        """Where OCR has lost the final diagnosis, or its heading: the one class that is named."""
        doubted = any(mention.status not in (STATED, LOOSE, GENERAL) for mention in mentioned)
        has_diagnosis = any(part == "diagnosis" and lines for part, _, lines in report)
        if doubted or has_diagnosis or diagnoses(report, self._phrases.spell):
            return []
        return _most_severe([mention for mention in mentioned if mention.part != "history"], STATED)

    def _unlisted_cancers(self, report: list[Part]) -> list[str]:
        """Benign tissue beside a cancer that nobody listed is not a benign case."""
        names = filter(pattern("malignant_names").search, diagnoses(report, self._phrases.spell))
        return sorted(name for name in names if not pattern("precursor_phrases").search(name))


def _deciding(mentioned: list[Mention]) -> list[Mention]:
    """An addendum overrules when it says that it revises; or when it draws a conclusion of its
    own, unless the diagnosis had several tumours, of which it may mean just one."""
    nested = {mention.name for mention in mentioned if mention.status == NESTED}
    mentioned = [mention for mention in mentioned if mention.name not in nested]
    first = _first_place([m for m in mentioned if m.part != "addendum"])
    addenda = (m for m in mentioned if m.part == "addendum")
    concluded = [m for m in addenda if pattern("concluding").search(m.sentence)]
    names = {m.name for m in first}
    revisions = [m for m in mentioned if m.part == "revision" and m.status != GENERAL]
    if stated := [m for m in revisions if m.name and m.status in (STATED, LOOSE)]:
        return stated
    if len(names) < 2 and (stated := _most_severe(concluded, STATED)):
        agrees = first and first[0].name in {mention.name for mention in stated}
        return first if agrees or (first and _severity(stated[0]) < _severity(first[0])) else stated
    withdrawn = [m for m in concluded if m.status == "negated" and m.name in names]
    if against := revisions + withdrawn:
        return [replace(against[0], name="")]
    return _first_place(mentioned)


def _first_place(mentioned: list[Mention]) -> list[Mention]:
    for status, where in PLACES:
        if found := _most_severe([m for m in mentioned if m.part in where], status):
            return found
    return []


def _most_severe(mentioned: list[Mention], status: str) -> list[Mention]:
    mentioned = [mention for mention in mentioned if mention.status == status]
    highest = max(map(_severity, mentioned), default=0)
    return [mention for mention in mentioned if _severity(mention) == highest]


def _severity(mention: Mention) -> int:
    """A carcinoma names the case, whatever else is found beside it."""
    if pattern("precursor_phrases").search(mention.phrase):
        return 1
    return 0 if pattern("benign_phrases").search(mention.phrase) else 3 - mention.secondary
