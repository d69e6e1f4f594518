"""The audit's numbers in plain words. docs/audit.md gives the rules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from recap_lib.metrics import Estimate

PREDICTS = 0.55  # an AUC whose whole interval lies above this is no accident
MATTERS = 0.005  # a smaller difference in AUC is not worth a sentence, however certain

RANKINGS = ("auc", "c_index")
FOR_SURVIVAL = {
    "AUC": "c-index",
    "within a class": "within an outcome",
    "class": "outcome",
    "leak the label": "foretell the outcome",
    "label": "outcome",
}
IN_THE_PROMPT = ("text_redacted", "text_described", "age_sex", "specimen", "has_report")

SOURCES = ("from_content", "from_steering", "images_swapped")

Aucs = dict[tuple[str, str], Estimate]

QUESTIONS = {
    "majority": ("Without the image", "majority guess"),
    "age_sex": ("Without the image", "age and sex"),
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


@dataclass(frozen=True)
class Finding:
    topic: str  # leak, reads_report, steering, vs_abmil, chance, hospital, metadata or caveat
    warning: bool
    sentence: str


def readable(audit: pd.DataFrame) -> pd.DataFrame:
    """The AUC or c-index rows of audit.csv, named in words and in the order of the questions."""
    rows = audit[audit["metric"].str.startswith(RANKINGS) & audit["check"].isin(list(QUESTIONS))]
    rows = rows.assign(
        question=rows["check"].map(lambda check: _reword(audit, QUESTIONS[check][0])),
        what=rows["check"].map(lambda check: _reword(audit, QUESTIONS[check][1])),
    )
    return rows.sort_values("check", key=lambda own: own.map(list(QUESTIONS).index), kind="stable")


def verdict(audit: pd.DataFrame, caveats: Iterable[str] = ()) -> list[Finding]:
    """Findings computed from audit.csv alone, then the audit's `caveats`."""
    rows = audit[audit["metric"].str.startswith(RANKINGS)].dropna().itertuples()
    aucs = {(own.check, own.model): Estimate(own.value, own.low, own.high) for own in rows}
    models = [model for check, model in aucs if check == "intact"]
    findings = list(_leak(aucs))
    for model in models:
        findings += _sources(aucs, model)
    findings += [*_against_abmil(aucs, models), *_metadata(aucs, models), *_chance(aucs, models)]
    findings = [replace(own, sentence=_reword(audit, own.sentence)) for own in findings]
    return findings + [Finding("caveat", True, sentence) for sentence in caveats]


def _reword(audit: pd.DataFrame, text: str) -> str:
    for words in FOR_SURVIVAL.items() if (audit["metric"] == "c_index").any() else ():
        text = text.replace(*words)
    return text


def _said(own: Estimate, sign: str = "") -> str:
    return f"{own.value:{sign}.3f}, 95% interval {own.low:{sign}.3f} to {own.high:{sign}.3f}"


def _gain(own: Estimate) -> bool:
    return own.low > 0 and own.value >= MATTERS


def _loss(own: Estimate) -> bool:
    return own.high < 0 and own.value <= -MATTERS


def _leak(aucs: Aucs) -> Iterator[Finding]:
    if (text := aucs.get(("text_redacted", "text_only"))) is None:
        return
    whom = ""
    if text.low <= PREDICTS < aucs.get(("text_described", "text_only"), text).low:
        text, whom = aucs["text_described", "text_only"], "in the patients who have a description, "
    if text.low > PREDICTS:
        yield Finding(
            "leak",
            True,
            f"The reports leak the label: {whom}the redacted text alone predicts it "
            f"(AUC {_said(text)}). "
            "Read the n-grams, and add any that name a diagnosis to cohort.redact. Real "
            "morphology will remain, so a gain from the text is not a gain from the image.",
        )
    else:
        yield Finding(
            "leak",
            False,
            f"The redacted text alone does not clearly predict the label (AUC {_said(text)}).",
        )


def _sources(aucs: Aucs, model: str) -> Iterator[Finding]:
    if any((check, model) not in aucs for check in SOURCES):
        return
    content, steering = aucs["from_content", model], aucs["from_steering", model]
    blind = aucs["images_swapped", model]
    # A report can give only what it holds. In a small fold, a class's reports can suit its
    # slides by chance, which the interval does not cover.
    holds_label = any(own.low > 0.5 for (check, _), own in aucs.items() if check in IN_THE_PROMPT)
    if (_gain(content) and holds_label) or blind.low > PREDICTS:
        yield Finding(
            "reads_report",
            True,
            f"{model} takes the label partly from what the prompt says. Any prompt of the right "
            f"class is worth {content.value:+.3f} AUC to it ({content.low:+.3f} to "
            f"{content.high:+.3f}), and with another patient's slides it scores {blind.value:.3f}. "
            "That counts the report's text, age, sex, site, and merely having a report.",
        )
    if _gain(steering):
        said = f"The report steers {model}: a patient's own report beats another of the same class"
    else:
        said = (
            f"There is no evidence that the report's steering helps {model}: "
            "a patient's own report does not beat another of the same class"
        )
    yield Finding("steering", False, f"{said} (AUC {_said(steering, '+')}).")


def _chance(aucs: Aucs, models: list[str]) -> Iterator[Finding]:
    if not models:
        yield Finding("chance", True, "There is no verdict: too few patients can be compared.")
    if better := [model for model in models if aucs["intact", model].low > 0.5]:
        yield Finding("chance", False, f"Clearly better than chance: {', '.join(better)}.")
    for model in models:
        if model not in better:
            score = _said(aucs["intact", model])
            yield Finding(
                "chance", False, f"{model} is not clearly better than chance (AUC {score})."
            )


def _against_abmil(aucs: Aucs, models: list[str]) -> Iterator[Finding]:
    for model in models:
        if own := aucs.get(("vs_abmil", model)):
            how = (
                "better than"
                if _gain(own)
                else "worse than"
                if _loss(own)
                else "not clearly different from"
            )
            yield Finding("vs_abmil", False, f"{model} is {how} abmil (AUC {_said(own, '+')}).")


def _metadata(aucs: Aucs, models: list[str]) -> Iterator[Finding]:
    shortcuts = {
        "hospital": "The hospital alone predicts the label",
        "age_sex": "Age and sex alone predict the label",
        "specimen": "The specimen site, which is in the prompt, predicts the label",
        "has_report": "Merely having a report or a description predicts the label",
    }
    for check, said in shortcuts.items():
        if (own := aucs.get((check, "logistic"))) and own.low > PREDICTS:
            yield Finding(
                "hospital" if check == "hospital" else "metadata",
                True,
                f"{said} (AUC {_said(own)}).",
            )
    changes = {model: aucs.get(("hospital_vs_patient_folds", model)) for model in models}
    if drops := [
        f"{model} {own.value:+.3f}" for model, own in changes.items() if own and _loss(own)
    ]:
        yield Finding(
            "hospital",
            True,
            f"AUC falls on hospitals that the model has not seen: {', '.join(drops)}. "
            "Expect the figure for folds by hospital at a new site.",
        )
