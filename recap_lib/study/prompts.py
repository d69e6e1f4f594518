"""Each patient's redacted prompt."""

from dataclasses import asdict

import pandas as pd

from recap_lib.core.errors import no_such
from recap_lib.core.progress import track
from recap_lib.core.store import is_stored, load_json, make_key, save_json
from recap_lib.reports import vocabulary, whole
from recap_lib.reports.markers import tested
from recap_lib.reports.prompt import build_prompt
from recap_lib.reports.redact import ListRedactor, Redactor
from recap_lib.reports.sections import split_sections
from recap_lib.study.cohort import own_names, patients, reports, whole_table
from recap_lib.study.workspace import Study, once

VERSION = 4
WHOLE_HOLDS_ANSWER = (
    "prompt.source is whole, which is meant for an outcome that comes after the report. Here the "
    "report may state the answer. The diagnosis and the stage are still redacted, but sizes, "
    "stains and comments give them away. Unless the reports cannot hold this label, use "
    "microscopic or morphology."
)


def keeps_diagnosis(study: Study) -> bool:
    """The type and the stage are fair input where the whole report is read for a later outcome."""
    return study.settings.prompt.source == "whole" and not study.task_class.report_holds_answer


def source_caveats(study: Study) -> list[str]:
    reads_whole = study.settings.prompt.source == "whole" and bool(reports(study))
    return [WHOLE_HOLDS_ANSWER] if reads_whole and not keeps_diagnosis(study) else []


def redaction_terms(study: Study) -> list[str]:
    """The same for every patient, whatever their label, and for every selection of one table.

    New patients get the run's terms: their own labels must not change a prediction.
    """
    if keeps_diagnosis(study):
        return _asked_for(study)
    names = study.trained["redact"] if study.trained else _class_words(study)
    return sorted({*study.cohort.redact, *names} - {""})


def _label_names(study: Study) -> set[str]:
    labels = whole_table(study)["label"] if study.task_class.labels_are_names else ()
    return {*labels, *study.cohort.order, *study.cohort.classes} - {""}


def _class_words(study: Study) -> set[str]:
    classes = study.cohort.classes
    phrases = (phrase for of_class in classes.values() for phrase in of_class)
    return {*_label_names(study), *phrases}


def _asked_for(study: Study) -> list[str]:
    earlier = study.trained["params"]["cohort"]["redact"] if study.trained else ()
    return sorted({*study.cohort.redact, *earlier})


def redacted_tests(study: Study) -> list[str]:
    """Patterns for the markers or the grade that the label is the result of."""
    if study.trained:
        return list(study.trained.get("tests", ()))
    if study.task_class.reads_follow_up:  # its label only selects patients
        return tested(study.cohort.redact, ())
    stated = [study.cohort.columns.get("label", ""), *study.cohort.redact]
    classes = _label_names(study)
    return tested([*stated, *sorted(_class_words(study))], sorted(classes), stated)


def hospital_names(study: Study) -> list[str]:
    earlier = study.trained["hospitals"] if study.trained else ()
    return sorted({*whole_table(study).get("hospital", ()), *earlier})


@once
def redactor(study: Study) -> Redactor:
    """The function that redacts this cohort's text."""
    terms, names = redaction_terms(study), hospital_names(study)
    if keeps_diagnosis(study):
        return ListRedactor(terms, names, tests=redacted_tests(study))
    return Redactor(terms, names, tests=redacted_tests(study), even_if_generic=_asked_for(study))


@once
def prompts(study: Study) -> pd.DataFrame:
    """A row per patient, written to prompts.csv.

    `selected` is the text taken from the report, `description` the same after redaction,
    `demographics` the prompt without it, and `prompt` what the encoder gets.
    """
    people, texts, settings = patients(study), reports(study), study.settings.prompt
    inputs = [
        (texts.get(case, ""), row["age"], row["sex"], row["specimen"])
        for case, row in people.iterrows()
    ]
    lists = study.store.digest(*vocabulary.FILES)
    removed = (
        redaction_terms(study),
        hospital_names(study),
        redacted_tests(study),
        _asked_for(study),
    )
    names = pd.Series(own_names(study))[people.index].tolist()
    key = make_key(
        "prompts", VERSION, settings, lists, removed, inputs, names, keeps_diagnosis(study)
    )
    if not is_stored(path := study.store.path("prompts", key, ".json")):
        built = [
            asdict(build_prompt(*patient, settings.source, redactor(study), own))
            for patient, own in track(
                zip(inputs, names, strict=True), "Reading reports", len(inputs)
            )
        ]
        save_json(path, {"prompts": built})
    table = pd.DataFrame(load_json(path)["prompts"], people.index)
    study.write_table("prompts.csv", table["prompt"].reset_index())
    return table


def prompt_coverage(study: Study) -> pd.DataFrame:
    """Per class, how many prompts hold report text, and why the others do not."""
    people = patients(study)
    kinds = ["with a description", "report without usable text", "no report"]
    kind = pd.Series(kinds[2], people.index).mask(people["report"], kinds[1])
    kind = kind.mask(prompts(study)["description"] != "", kinds[0])
    counts = pd.crosstab(people["label"].replace("", "unlabelled"), kind)
    return counts.reindex(columns=kinds, fill_value=0).rename_axis(columns=None).reset_index()


def prompt_warnings(study: Study) -> list[str]:
    if study.settings.prompt.source == "whole":
        return source_caveats(study)
    if study.settings.prompt.source == "morphology":
        return ["These prompts include text written at sign-out. Read the audit before the scores."]
    described = prompts(study)["description"][patients(study)["report"]] != ""
    warning = (
        f"Only {described.sum()} of {len(described)} reports have a microscopic section, so they "
        "can guide little. If they describe the tissue elsewhere, set prompt.source to morphology."
    )
    return [warning] if described.mean() < 0.5 else []


def what_whole_keeps(study: Study) -> str:
    texts = reports(study)
    cut = sum(whole.has_later_part(text) for text in texts.values())
    kept = prompts(study)["description"].str.len().sum() / max(1, sum(map(len, texts.values())))
    return (
        f"{cut} of {len(texts)} reports lost an addendum or another later part, and {kept:.0%} of "
        "all text is kept. Models of words read all of that; models of tokens read only a "
        f"prompt's first {study.settings.text.max_tokens} tokens (text.max_tokens)."
    )


def example_patients(study: Study, count: int = 3) -> list[str]:
    """Patients to show: first those whose text is short and was changed by redaction."""
    table = prompts(study)
    length = table["selected"].str.len()
    unchanged = table["selected"].str.len() - table["description"].str.len() < 8
    order = pd.DataFrame({"none": length == 0, "unchanged": unchanged, "far": (length - 300).abs()})
    return list(order.sort_values(list(order.columns), kind="stable").index[:count])


def report_sections(study: Study, case_id: str) -> pd.DataFrame:
    """One report as the parser sees it."""
    if case_id not in patients(study).index:
        raise no_such("patient", case_id, patients(study).index)
    rows = [asdict(section) for section in split_sections(reports(study).get(case_id, ""))]
    return pd.DataFrame(rows, columns=["kind", "heading", "text"])
