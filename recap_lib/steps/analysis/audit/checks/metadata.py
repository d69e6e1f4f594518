"""How well the label can be told from age, sex, hospital and the like."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.names import MAJORITY, REFERENCE
from recap_lib.steps.analysis.audit.check import (
    WITHOUT_IMAGE,
    Check,
    Finding,
    Predicted,
    Row,
    Scored,
    Subject,
    with_interval,
)
from recap_lib.steps.training.experiment import Experiment

MODEL = "logistic"
SHORTCUTS = {  # each in words, and as a finding
    "age_sex": ("age and sex", "Age and sex alone predict"),
    "age": ("age", "Age alone predicts"),
    "sex": ("sex", "Sex alone predicts"),
    "hospital": ("hospital", "The hospital alone predicts"),
    "specimen": ("specimen site", "The specimen site, which is in the prompt, predicts"),
    "has_report": (
        "having a report or a description",
        "Merely having a report or a description predicts",
    ),
}


def predict(subject: Subject) -> Predicted:
    """The majority guess, and a linear model of each kind of metadata that the cohort has."""
    experiment, people = subject.by_patient, subject.experiment.patients.table
    tested = subject.models[REFERENCE].out_of_fold[0].index
    target = experiment.task.targets(people.loc[tested.get_level_values("case_id")])
    guess = pd.DataFrame(experiment.task.majority_guess(target), tested)
    age = (people["age"] - people["age"].median()).fillna(0) / 10
    described = experiment.bags.prompts.table["description"] != ""
    varying = [
        name for name, cells in {"age": age, "sex": people["sex"]}.items() if cells.nunique() > 1
    ]
    designs = {
        "_".join(varying): pd.get_dummies(people["sex"]).assign(_age=age),
        "specimen": pd.get_dummies(people["specimen"].str.lower()),
        "has_report": pd.DataFrame({"report": people["report"], "described": described}),
    }
    with suppress(RecapError):  # the check by hospital says why there are none
        designs["hospital"] = pd.get_dummies(experiment.patients.hospitals())
    return {(MAJORITY, MAJORITY): [guess]} | {
        (name, MODEL): [_cross_validate(experiment, design.astype(float))]
        for name, design in designs.items()
        if len(design.drop_duplicates()) > 1
    }


def _cross_validate(experiment: Experiment, design: pd.DataFrame) -> pd.DataFrame:
    task, parts = experiment.task, []
    for split in experiment.folds.trained:
        train, test = [*split.train, *split.validation], list(split.test)
        target = task.targets(experiment.patients.table.loc[train])
        weights, biases = task.fit_linear(design.loc[train].to_numpy(), target)
        predicted = task.predict(design.loc[test].to_numpy() @ weights.T + biases)
        index = pd.MultiIndex.from_product([test, [split.fold]], names=["case_id", "fold"])
        parts.append(pd.DataFrame(predicted, index))
    return pd.concat(parts).sort_index()


def findings(scored: Scored) -> Iterator[Finding]:
    for row, (_, opening) in SHORTCUTS.items():
        if scored.clearly_predicts(row, MODEL):
            sentence = f"{opening} the label (AUC {with_interval(scored.scores[row, MODEL])})."
            yield Finding("hospital" if row == "hospital" else "metadata", True, sentence)


ROWS = [
    Row(MAJORITY, WITHOUT_IMAGE, "majority guess"),
    *(Row(name, WITHOUT_IMAGE, what, "patient") for name, (what, _) in SHORTCUTS.items()),
]
CHECK = Check(10, ROWS, predict, findings)
