"""The models trained again, with whole hospitals held out."""

from collections.abc import Iterator

from recap_lib.core.errors import RecapError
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
    is_loss,
    verbatim,
)
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.experiment import Experiment

BY_HOSPITAL = "folds_by_hospital"
BY_PATIENT = "folds_by_patient"
CHANGE = "hospital_vs_patient_folds"
ROWS = [
    Row(BY_HOSPITAL, TRAINED, "retrained on folds by hospital", "hospital"),
    Row(BY_PATIENT, "", resamples="patient"),
    Row(
        CHANGE,
        DIFFERENCES,
        "folds by hospital minus by patient",
        difference=(BY_HOSPITAL, BY_PATIENT),
    ),
]


def predict(subject: Subject) -> Predicted:
    """Under both kinds of fold, whichever the study itself uses.

    Of the built-in models that read only the image, the reference stands for all.
    """
    chosen = [
        result
        for name, result in subject.models.items()
        if name == REFERENCE or result.recipe.model.reads_report() or result.recipe.is_users
    ]

    def under(experiment: Experiment, row: str) -> dict[tuple[str, str], CrossValidation]:
        return {(row, r.name): planned(experiment, r.recipe, r.by_seed) for r in chosen}

    by_patient = subject.by_patient
    try:
        by_hospital = subject.refolded(by_patient.folds_by_hospital())
        regrouped = under(by_hospital, BY_HOSPITAL)
    except RecapError as error:
        subject.caveats.append(f"Folds by hospital were not run. {error}")
        return {}
    known = by_patient.folds.warnings()
    lacking = (sentence for sentence in by_hospital.folds.warnings() if sentence not in known)
    subject.caveats.extend(f"With folds by hospital: {sentence}" for sentence in lacking)
    return regrouped | under(by_patient, BY_PATIENT)


def findings(scored: Scored) -> Iterator[Finding]:
    changes = {model: scored.scores.get((CHANGE, model)) for model in scored.models}
    if drops := [
        f"{verbatim(m)} {by.value:+.3f}" for m, by in changes.items() if by and is_loss(by)
    ]:
        sentence = (
            f"AUC falls on hospitals that the model has not seen: {', '.join(drops)}. "
            "Expect the figure for folds by hospital at a new site."
        )
        yield Finding("hospital", True, sentence)


CHECK = Check(50, ROWS, predict, findings)
