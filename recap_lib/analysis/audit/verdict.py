"""The audit's numbers in plain words. docs/audit.md gives the rules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from recap_lib.names import REFERENCE, TEXT_ONLY
from recap_lib.stats.metrics import Estimate
from recap_lib.tasks import task_scored_by

CLEAR = 0.05  # a score whose whole interval lies this far above chance is no accident
FORETELLS = 0.35  # no stage, size or grade gives a prognosis this far above chance
MATTERS = 0.005  # a smaller difference in AUC is not worth a sentence, however certain

PROMPT_PARTS = {
    "text_redacted": "the report's text",
    "age_sex": "age, sex",
    "age": "age",
    "sex": "sex",
    "specimen": "site",
    "has_report": "merely having a report",
}
IN_THE_PROMPT = (*PROMPT_PARTS, "text_described")

VERBATIM = "\0"  # on both sides of a model's name, which is never reworded
SOURCES = ("from_content", "from_steering", "images_swapped")

Aucs = dict[tuple[str, str], Estimate]

QUESTIONS = {
    "majority": ("Without the image", "majority guess"),
    "age_sex": ("Without the image", "age and sex"),
    "age": ("Without the image", "age"),
    "sex": ("Without the image", "sex"),
    "hospital": ("Without the image", "hospital"),
    "specimen": ("Without the image", "specimen site"),
    "has_report": ("Without the image", "having a report or a description"),
    "text_whole_report": ("Without the image", "text: the whole report"),
    "text_selected": ("Without the image", "text: the part selected"),
    "text_table10": ("Without the image", "text: without Table 10's terms"),
    "text_redacted": ("Without the image", "text: fully redacted"),
    "text_described": ("Without the image", "the same, in patients who have text"),
    "intact": ("The trained models", "as trained"),
    "reports_swapped_in_class": ("The trained models", "reports swapped within a class"),
    "reports_swapped": ("The trained models", "reports swapped"),
    "reports_removed": ("The trained models", "reports removed"),
    "images_swapped": ("The trained models", "images swapped"),
    "folds_by_hospital": ("The trained models", "retrained on folds by hospital"),
    "from_image": ("Differences in AUC", "from the image"),
    "from_steering": ("Differences in AUC", "from the report's steering"),
    "from_content": ("Differences in AUC", "from what the prompt says"),
    "own_vs_swapped": ("Differences in AUC", "own report minus a swapped one"),
    "vs_abmil": ("Differences in AUC", "difference from ABMIL"),
    "hospital_vs_patient_folds": ("Differences in AUC", "folds by hospital minus by patient"),
}

FAIR_STAGES = {
    "text: the whole report": "text: the raw report, with addenda",
    "text: fully redacted": "text: as the models read it",
}


@dataclass(frozen=True)
class Finding:
    topic: str  # leak, reads_report, steering, vs_abmil, chance, hospital, metadata or caveat
    warning: bool
    sentence: str

    def __str__(self) -> str:
        return f"Warning: {self.sentence}" if self.warning else self.sentence


def _rankings(audit: pd.DataFrame) -> pd.DataFrame:
    """The rows of the task's main score, and of its differences."""
    metric = task_scored_by(audit["metric"]).metric
    return audit[audit["metric"].isin([metric, f"{metric}_difference"])]


def readable(audit: pd.DataFrame) -> pd.DataFrame:
    """The main score's rows of audit.csv, named in words and in the order of the questions."""
    rows = _rankings(audit)
    rows = rows[rows["check"].isin(list(QUESTIONS))]
    rows = rows.assign(
        question=rows["check"].map(lambda check: _reword(audit, QUESTIONS[check][0])),
        what=rows["check"].map(lambda check: _reword(audit, QUESTIONS[check][1])),
    )
    order = list(QUESTIONS).index
    return rows.sort_values("check", key=lambda checks: checks.map(order), kind="stable")


def verdict(audit: pd.DataFrame, caveats: Iterable[str] = ()) -> list[Finding]:
    """Findings computed from audit.csv alone, then the audit's `caveats`."""
    rows, chance = _rankings(audit).dropna().itertuples(), task_scored_by(audit["metric"]).chance
    aucs = {(row.check, row.model): Estimate(row.value, row.low, row.high) for row in rows}
    models = [model for check, model in aucs if check == "intact"]
    text_is_fair = not task_scored_by(audit["metric"]).report_holds_answer
    findings = list((_prognosis if text_is_fair else _leak)(aucs, chance))
    for model in models:
        findings += _sources(aucs, model, chance, text_is_fair)
    findings += _against_reference(aucs, models)
    findings += [*_metadata(aucs, models, chance), *_chance(aucs, models, chance)]
    findings = [replace(finding, sentence=_reword(audit, finding.sentence)) for finding in findings]
    caveats = caveats or audit.attrs.get("caveats", ())
    return findings + [Finding("caveat", True, sentence) for sentence in caveats]


def _reword(audit: pd.DataFrame, text: str) -> str:
    """From the words for subtypes, in which the sentences are written, to the task's."""
    task = task_scored_by(audit["metric"])
    stages = {} if task.report_holds_answer else FAIR_STAGES
    parts = text.split(VERBATIM)
    for old, new in {"AUC": task.metric_name, **stages, **task.wording}.items():
        parts[::2] = [part.replace(old, new) for part in parts[::2]]
    return "".join(parts)


def _names(*models: str) -> str:
    return f"{VERBATIM}{', '.join(models)}{VERBATIM}"


def _with_interval(auc: Estimate, sign: str = "") -> str:
    return f"{auc.value:{sign}.3f}, 95% interval {auc.low:{sign}.3f} to {auc.high:{sign}.3f}"


def _gain(auc: Estimate) -> bool:
    return auc.low > 0 and auc.value >= MATTERS


def _loss(auc: Estimate) -> bool:
    return auc.high < 0 and auc.value <= -MATTERS


def _leak(aucs: Aucs, chance: float) -> Iterator[Finding]:
    if (text := aucs.get(("text_redacted", TEXT_ONLY))) is None:
        return
    whom = ""
    if text.low <= chance + CLEAR < aucs.get(("text_described", TEXT_ONLY), text).low:
        text, whom = aucs["text_described", TEXT_ONLY], "in the patients who have a description, "
    if text.low > chance + CLEAR:
        yield Finding(
            "leak",
            True,
            f"The reports leak the label: {whom}the redacted text alone predicts it "
            f"(AUC {_with_interval(text)}). "
            "Read the n-grams, and add any that name a diagnosis to cohort.redact. Real "
            "morphology will remain, so a gain from the text is not a gain from the image.",
        )
    else:
        yield Finding(
            "leak",
            False,
            "The redacted text alone does not clearly predict the label "
            f"(AUC {_with_interval(text)}).",
        )


def _prognosis(aucs: Aucs, chance: float) -> Iterator[Finding]:
    """A report that was written before the outcome may fairly predict it."""
    if (text := aucs.get(("text_redacted", TEXT_ONLY))) is None:
        return
    figure = f"AUC {_with_interval(text)}"
    if text.low > chance + FORETELLS:
        sentence = (
            f"The reports foretell the label better than findings at surgery can ({figure}). "
            "Read the n-grams and prompts.csv for text that was written later."
        )
    elif text.low > chance:
        sentence = (
            f"The report's text alone predicts the label ({figure}). What was found at surgery "
            "is fair input, but a gain from the text is not a gain from the image."
        )
    else:
        sentence = f"The report's text alone does not clearly predict the label ({figure})."
    yield Finding("leak", text.low > chance + FORETELLS, sentence)


def _sources(aucs: Aucs, model: str, chance: float, text_is_fair: bool) -> Iterator[Finding]:
    if any((check, model) not in aucs for check in SOURCES):
        return
    content, steering = aucs["from_content", model], aucs["from_steering", model]
    blind = aucs["images_swapped", model]
    # A report can give only what it holds. In a small fold, a class's reports can suit its
    # slides by chance, which the interval does not cover.
    holds_label = any(
        auc.low > chance for (check, _), auc in aucs.items() if check in IN_THE_PROMPT
    )
    if (_gain(content) and holds_label) or blind.low > chance + CLEAR:
        checks = {check for check, _ in aucs}
        parts = ", ".join(words for check, words in PROMPT_PARTS.items() if check in checks)
        counted = f" That counts {' and '.join(parts.rsplit(', ', 1))}." if parts else ""
        yield Finding(
            "reads_report",
            not text_is_fair,
            f"{_names(model)} takes the label partly from what the prompt says. Any prompt of the "
            f"right class is worth {content.value:+.3f} AUC to it ({content.low:+.3f} to "
            f"{content.high:+.3f}), and with another patient's slides it scores {blind.value:.3f}."
            f"{counted}",
        )
    if _gain(steering):
        opening = (
            f"The report steers {_names(model)}: "
            "a patient's own report beats another of the same class"
        )
    else:
        opening = (
            f"There is no evidence that the report's steering helps {_names(model)}: "
            "a patient's own report does not beat another of the same class"
        )
    yield Finding("steering", False, f"{opening} (AUC {_with_interval(steering, '+')}).")


def _chance(aucs: Aucs, models: list[str], chance: float) -> Iterator[Finding]:
    if not models:
        yield Finding("chance", True, "There is no verdict: too few patients can be compared.")
    if better := [model for model in models if aucs["intact", model].low > chance]:
        yield Finding("chance", False, f"Clearly better than chance: {_names(*better)}.")
    for model in models:
        if model not in better:
            score = _with_interval(aucs["intact", model])
            yield Finding(
                "chance", False, f"{_names(model)} is not clearly better than chance (AUC {score})."
            )


def _against_reference(aucs: Aucs, models: list[str]) -> Iterator[Finding]:
    for model in models:
        if auc := aucs.get((f"vs_{REFERENCE}", model)):
            how = (
                "better than"
                if _gain(auc)
                else "worse than"
                if _loss(auc)
                else "not clearly different from"
            )
            yield Finding(
                "vs_abmil",
                False,
                f"{_names(model)} is {how} {REFERENCE} (AUC {_with_interval(auc, '+')}).",
            )


def _metadata(aucs: Aucs, models: list[str], chance: float) -> Iterator[Finding]:
    shortcuts = {
        "hospital": "The hospital alone predicts the label",
        "age_sex": "Age and sex alone predict the label",
        "age": "Age alone predicts the label",
        "sex": "Sex alone predicts the label",
        "specimen": "The specimen site, which is in the prompt, predicts the label",
        "has_report": "Merely having a report or a description predicts the label",
    }
    for check, opening in shortcuts.items():
        if (auc := aucs.get((check, "logistic"))) and auc.low > chance + CLEAR:
            yield Finding(
                "hospital" if check == "hospital" else "metadata",
                True,
                f"{opening} (AUC {_with_interval(auc)}).",
            )
    changes = {model: aucs.get(("hospital_vs_patient_folds", model)) for model in models}
    if drops := [
        f"{_names(model)} {auc.value:+.3f}" for model, auc in changes.items() if auc and _loss(auc)
    ]:
        yield Finding(
            "hospital",
            True,
            f"AUC falls on hospitals that the model has not seen: {', '.join(drops)}. "
            "Expect the figure for folds by hospital at a new site.",
        )
