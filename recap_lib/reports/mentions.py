"""Each place where a report names a class: in which part, and whether as the diagnosis."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from recap_lib.reports.matching import WORD
from recap_lib.reports.phrases import GRADE_RANGE, NOUN, Match, Phrases
from recap_lib.reports.sections import Section, split_sections
from recap_lib.reports.sentences import sentences
from recap_lib.reports.vocabulary import pattern

CONTEXT = 240  # characters on either side of a phrase in which its qualifiers are sought
MAX_EVIDENCE_LENGTH = 1000  # characters of a sentence that are kept as evidence
STATED, LOOSE, NESTED = "stated", "not tied to a tumour", "part of another class's name"
GENERAL, OTHER_GRADE, EMPTY = "a general statement", "another lesion's grade", "an empty field"
EARLY_PARTS = ("history", "frozen section", "gross")  # written before the diagnosis was known
_LESION = pattern("other_lesion_after")
_REVISED = re.compile(r"(?i)\b(?:revised|amended|corrected|integrated|addendum)$")
_TIED_AFTER = re.compile(rf"(?:\W+\w+){{0,4}}?\W+{NOUN}|(?:\W+\w+){{0,2}}?\W+(?:sub)?type\b")
_TIED_BEFORE = re.compile(rf"\b(?:{NOUN}|(?:sub)?type\b)(?:\W+(?!with\b)\w+){{0,4}}\W*$")

Part = tuple[str, str, list[str]]  # its kind, its heading and its sentences


@dataclass(frozen=True)
class Mention:
    name: str  # of the class
    phrase: str
    part: str  # see `parts`; or "revision", for an addendum's sentence that changes the diagnosis
    status: str  # STATED, LOOSE, or why it is no diagnosis, such as "negated"
    sentence: str
    secondary: bool = False  # a metastasis, a component or an incidental finding


def parts(report: str) -> Iterator[Part]:
    """The report in order: each part, its heading and its sentences. A part is the diagnosis, an
    addendum, a checklist, a comment, the frozen section, gross, history, or unheaded text."""
    part, revised, sections = "text", "", split_sections(report)
    is_headed = any(_part(section, "text") == "diagnosis" for section in sections)
    for section in sections:
        heading = f"{revised} {section.heading}".strip()
        part, lines = _part(replace(section, heading=heading), part), list[str]()
        last = _REVISED.search(section.text[-20:])
        revised = last[0] if last else ""  # the parser takes "Diagnosis:" for the whole heading
        for sentence in sentences(section.text, values=section.kind == "checklist"):
            late = pattern("late_headings").match(sentence)
            final = part in EARLY_PARTS and pattern("final_headings").search(sentence)
            is_open = part == "history" and not is_headed
            if late or final or (is_open and pattern("after_history").match(sentence)):
                yield part, heading, lines
                part, heading, lines = "addendum" if late else "diagnosis", "", []
            label = sentence[-30:-1]  # of an empty field, whose colon `sentences` drops
            is_empty = f"{label}:" in section.text and f"{label}." not in section.text
            lines.append(f"{sentence[:-1]}:" if is_empty else sentence)
        yield part, heading, lines


def _part(section: Section, previous: str) -> str:
    heading = section.heading.lower()
    if not heading or "end of report" in heading:
        return "text"
    if section.kind == "gross":
        return "gross"
    for part in ("history", "frozen section", "addendum"):
        if section.kind == "other" and pattern(f"{part.split()[0]}_parts").search(heading):
            return part
    if previous == "addendum" and "final" not in heading and section.kind != "checklist":
        return previous
    if section.kind == "checklist":
        return "checklist"
    return "diagnosis" if pattern("diagnosis_parts").search(heading) else "comment"


def mentions(report: Iterable[Part], phrases: Phrases) -> list[Mention]:
    """An addendum that revises the diagnosis to no class gives a mention without a name."""
    mentioned = []
    for part, heading, lines in report:
        if lines and part in ("checklist", "addendum"):  # as in "Histologic grade: 2"
            lines = [f"{heading} {lines[0]}".strip(), *lines[1:]]
        lines = _joined(lines)
        spelt, cited = [phrases.spell(line) for line in lines], citations(heading, lines)
        for i, line in enumerate(spelt):
            revises = part == "addendum" and pattern("revising").search(f"{heading} {line}")
            if not (matches := phrases.matches(line)):
                if revises and i not in cited and re.search(r"\w{3}oma\b", line):
                    mentioned.append(Mention("", "", "revision", STATED, lines[i]))
                continue
            following = "".join(filter(pattern("runs_on").match, spelt[i + 1 : i + 2]))
            may_be_stock = part == "addendum" or pattern("assays").search(line)
            in_line = []
            for match in matches:
                before = line[: match.start][-CONTEXT:]
                after = f"{line[match.end :][:CONTEXT]} {following}"
                if phrases.words.keys() & {"adenoma", "polyp"}:  # then it is no other lesion
                    after = after.replace("adenoma", "tumor")
                text = line[match.start : match.end]
                state = status(before, text, after)
                if i in cited or (may_be_stock and _in_passing(before, text, lines[i])):
                    state = GENERAL
                elif part == "checklist" and _is_bare_field(before, text, after):
                    state = EMPTY
                beside = pattern("secondary_before").search(before) or _LESION.match(after)
                place, sentence = "revision" if revises else part, lines[i][:MAX_EVIDENCE_LENGTH]
                in_line.append(
                    Mention(match.name, match.phrase, place, state, sentence, bool(beside))
                )
            mentioned += _resolve_neighbours(_resolve_ranges(in_line, matches, line), matches, line)
    return mentioned


def _joined(lines: list[str]) -> list[str]:
    joined: list[str] = []
    for line in lines:
        continues = joined and pattern("continues").match(line)
        joined.append(f"{joined.pop()[:-1]}, {line}" if continues else line)
    return joined


def citations(heading: str, lines: list[str]) -> set[int]:
    """Which of a part's sentences cite a paper, or are its title."""
    cited = set[int]()
    for i, line in enumerate(lines):
        if pattern("references").match(line) or pattern("references").match(heading):
            return cited | {*range(i, len(lines))}
        if pattern("authors").search(line):
            cited.add(i + 1)
        if pattern("titled").search(line):
            cited.add(i)
        if (journal := pattern("journal").search(line)) and "(" not in line[: journal.start()]:
            cited.add(i)
            if journal.start() < 30:  # only the journal's name comes first
                cited.add(i - 1)
    return cited


def _in_passing(before: str, phrase: str, sentence: str) -> bool:
    """A tumour that is named, and not said to be this patient's."""
    if pattern("this_case_before").search(before) or pattern("result_phrases").search(phrase):
        return False
    return bool(pattern("passing_before").search(before) or pattern("plurals").search(sentence))


def _is_bare_field(before: str, phrase: str, after: str) -> bool:
    """The name of a checklist's finding, which OCR has parted from its colon and its value."""
    is_name = pattern("finding_phrases").match(phrase) and not pattern("affirming_values").search(
        phrase
    )
    return bool(is_name and re.search(r"(?:^|: ?)$", before) and not WORD.search(after))


def status(before: str, phrase: str, after: str) -> str:
    """What the words around a phrase make of it."""
    before, after = pattern("not_negations").sub("nos", before), after.rstrip()

    def has(cue: str) -> bool:
        return bool(pattern(cue).search(after if cue.endswith("after") else before))

    names_tumour = re.search(rf"\b{NOUN}", phrase)
    invasive = phrase.startswith("invasive") or pattern("also_invasive").search(before)
    invasive = invasive or re.match(r"(?:\W+\w+){0,2}\W+in\W*situ\W+and\W+invasive", after)
    if has("unticked_before") and not has("ticked_before"):
        return "an unticked option"
    if re.fullmatch(r"g\d", phrase) and _names_block(before, after):
        return "a block's name"
    if (has("general_before") or has("general_after")) and not has("this_case_before"):
        return GENERAL
    in_list = has("negated_list_before") and has("negated_list_after")
    if has("negated_before") or has("negated_after") or in_list or _denied(before):
        return "negated"
    if has("uncertain_after") or has("uncertain_before"):
        return "uncertain"
    if has("earlier_before") or has("earlier_after"):
        return "an earlier diagnosis"
    if pattern("finding_phrases").match(phrase) and (value := _value(before, after)):
        return value
    if any(pattern(f"{kind}_phrases").search(phrase) for kind in ("precursor", "benign")):
        return STATED
    if has("other_lesion_before"):
        return "another lesion"
    if re.search(r"grade(?:\W+\w+)?$", phrase) and _grades_other_lesion(before, after):
        return OTHER_GRADE
    if pattern("result_phrases").search(phrase) and not names_tumour:
        return STATED
    if (has("in_situ_after") or has("in_situ_before")) and not invasive:
        return "in situ"
    if names_tumour:
        minor = re.match(r"\W{1,2}(?:like|features)\b", after) or has("feature_before")
        return "a feature" if minor else STATED
    if has("other_lesion_after"):
        return "another lesion"
    if has("feature_after") or has("feature_before"):
        return "a feature"
    alone = not before and re.fullmatch(r"(?: cell)?\W*", after)  # the value of a form's field
    tied = _TIED_AFTER.match(after) or _TIED_BEFORE.search(before)
    is_variant = re.search("variant|subtype", phrase) or has("variant_after")
    return STATED if alone or tied or is_variant else LOOSE


def _denied(before: str) -> bool:
    denials = pattern("denials").finditer(before)
    return any(not pattern("clause_ends").search(before, denial.end()) for denial in denials)


def _names_block(before: str, after: str) -> bool:
    """A G3 is a grade where it opens a statement, or stands beside a tumour or its stage."""
    opens = not before and not re.match(r" ?[:=-]| \w", after)
    graded = opens or pattern("grading").search(before + after)
    return bool(pattern("block_before").search(before) or not graded)


def _grades_other_lesion(before: str, after: str) -> bool:
    follows = pattern("graded_lesion_before").search(before) and not _TIED_AFTER.match(after)
    return bool(follows or pattern("graded_lesion_after").match(after))


def _value(before: str, after: str) -> str:
    """The status that a count or a field's value gives a finding; "" if it has neither."""
    if pattern("zero_before").search(before):
        return "negated"
    if not (field := pattern("field_after").match(after)):
        return ""
    if pattern("doubting_values").match(after, field.end()):
        return "uncertain"
    if pattern("denying_values").match(after, field.end()):
        return "negated"
    if pattern("affirming_values").match(after, field.end()):
        return STATED
    return EMPTY if ":" in field[0] else ""


def _resolve_ranges(mentioned: list[Mention], matches: list[Match], line: str) -> list[Mention]:
    """A range such as "low to high grade" states both its ends, if each has a class."""
    changed = list(mentioned)
    for span in GRADE_RANGE.finditer(line):
        ends = [i for i, m in enumerate(matches) if m.start < span.end() and span.start() < m.end]
        if len(ends) > 1:
            changed[ends[0]] = replace(changed[ends[0]], status=changed[ends[-1]].status)
        elif ends and span[0] not in line[matches[ends[0]].start : matches[ends[0]].end]:
            changed[ends[0]] = replace(changed[ends[0]], status="uncertain")
    return changed


def _resolve_neighbours(mentioned: list[Mention], matches: list[Match], line: str) -> list[Mention]:
    """What two classes that are named side by side make of each other."""
    changed = list(mentioned)
    for i, (first, second) in enumerate(pairwise(matches)):
        if mentioned[i + 1].status not in (STATED, LOOSE):
            continue
        between, after = line[first.end : second.start], line[second.end :]
        nouns = [bool(re.fullmatch(NOUN, match.phrase)) for match in (first, second)]
        loser = None
        if pattern("component_before").search(between) and mentioned[i].status == STATED:
            changed[i + 1 :] = (replace(mention, secondary=True) for mention in changed[i + 1 :])
        elif first.name == second.name:
            continue
        elif re.fullmatch(r"(?: \w+){0,3},? or (?:an? )?", between):
            changed[i : i + 2] = (replace(m, status="uncertain") for m in changed[i : i + 2])
        elif {mentioned[i].status, mentioned[i + 1].status} != {STATED}:
            continue
        elif nouns == [False, True] and between == " ":
            loser = i + 1  # "mucinous adenocarcinoma"
        elif "variant" in first.phrase:
            loser = i + 1
        elif re.match(" variant of", between):
            loser = _general_or_variant(second, first, i + 1, i)
        elif "variant" in second.phrase or (
            nouns == [True, False] and re.match(r" (?:type|variant|subtype)", after)
        ):
            loser = i  # "adenocarcinoma, mucinous type"
        elif pattern("variant_after").match(after) or (
            after.startswith(" type") and _has_noun(first) and not _has_noun(second)
        ):
            loser = _general_or_variant(first, second, i, i + 1)
        if loser is not None:
            changed[loser] = replace(changed[loser], status=NESTED)
    return changed


def _general_or_variant(
    general: Match, variant: Match, as_general: int, as_variant: int
) -> int | None:
    """Which gives way. The tall cell variant of papillary carcinoma is a class of its own, but its
    follicular variant is no follicular carcinoma."""
    if re.fullmatch(NOUN, general.phrase) or not pattern("types_and_variants").search(
        variant.phrase
    ):
        return as_general
    return as_variant if _has_noun(variant) or not _has_noun(general) else None


def _has_noun(match: Match) -> bool:
    return bool(re.search(rf"\b{NOUN}", match.phrase))
