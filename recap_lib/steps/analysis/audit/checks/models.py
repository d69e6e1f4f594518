"""The models as they were trained: against chance, and against ABMIL."""

from collections.abc import Iterator

from recap_lib.names import REFERENCE
from recap_lib.steps.analysis.audit.check import (
    DIFFERENCES,
    TRAINED,
    Check,
    Finding,
    Predicted,
    Row,
    Scored,
    Subject,
    is_gain,
    is_loss,
    verbatim,
    with_interval,
)

AGAINST_REFERENCE = f"vs_{REFERENCE}"


def predict(subject: Subject) -> Predicted:
    return {("intact", name): result for name, result in subject.models.items()}


def findings(scored: Scored) -> Iterator[Finding]:
    for model in scored.models:
        if difference := scored.scores.get((AGAINST_REFERENCE, model)):
            how = "worse than" if is_loss(difference) else "not clearly different from"
            how = "better than" if is_gain(difference) else how
            change = with_interval(difference, "+")
            sentence = f"{verbatim(model)} is {how} {verbatim(REFERENCE)} (AUC {change})."
            yield Finding(AGAINST_REFERENCE, False, sentence)
    scores = {model: scored.scores["intact", model] for model in scored.models}
    if not scores:
        yield Finding("chance", True, "There is no verdict: too few patients can be compared.")
    if better := [model for model, score in scores.items() if score.low > scored.task.chance]:
        yield Finding("chance", False, f"Clearly better than chance: {verbatim(*better)}.")
    for model, score in scores.items():
        if model not in better:
            sentence = f"is not clearly better than chance (AUC {with_interval(score)})."
            yield Finding("chance", False, f"{verbatim(model)} {sentence}")


ROWS = [
    Row("intact", TRAINED, "as trained"),
    Row(AGAINST_REFERENCE, DIFFERENCES, "difference from ABMIL"),
]
CHECK = Check(45, ROWS, predict, findings)
