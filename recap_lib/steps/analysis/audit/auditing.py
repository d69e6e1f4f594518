"""Step 06: every check, on every model of `train.models`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from recap_lib.core.step import step
from recap_lib.core.titles import model_title
from recap_lib.names import REFERENCE
from recap_lib.report.section import Page, section
from recap_lib.stats.resampling import with_intervals
from recap_lib.steps.analysis.audit.check import Subject
from recap_lib.steps.analysis.audit.checks.text import telling_ngrams
from recap_lib.steps.analysis.audit.scoring import (
    CHECKS,
    ROWS,
    Draws,
    readable,
    score_checks,
    verdict,
)
from recap_lib.steps.analysis.audit.steering import (
    steered_model,
    steering_example,
    weight_on_lesions,
)
from recap_lib.steps.analysis.summary import training_summary
from recap_lib.steps.data.labels import SCORED_ON_READ
from recap_lib.steps.data.table import Inputs, inputs
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.experiment import Experiment, experiment
from recap_lib.steps.training.training import Training, training


def run_checks(
    given: Sequence[CrossValidation], refolded: Callable[[Mapping[str, Any]], Experiment]
) -> pd.DataFrame:
    """Laid out as audit.csv. Its `attrs["caveats"]` names what could not be checked."""
    shared = given[0].experiment
    repeated = next((result.by_seed for result in given if len(result.by_seed) > 1), ())
    models = {result.name: result for result in (planned(shared, REFERENCE, repeated), *given)}
    subject = Subject(shared, models, refolded)
    predicted = {key: value for check in CHECKS for key, value in check.predict(subject).items()}
    trained = [value for value in predicted.values() if isinstance(value, CrossValidation)]
    shared.fit(job for result in trained for job in result.all_jobs)
    draws: Draws = {
        key: value if isinstance(value, list) else value.out_of_fold[: len(value.repeats)]
        for key, value in predicted.items()
    }
    of_some = {key: draws.pop(key) for key in [*draws] if ROWS[key[0]].of_some}
    seeds = {name: len(result.repeats) for name, result in models.items()}
    tables = [score_checks(shared, sorted(shared.bags.labelled), draws, seeds)]
    for key, some in of_some.items():
        tables.append(score_checks(shared, sorted(some[0].index.unique("case_id")), {key: some}))
    labels = shared.patients.labels
    table = labels.marked(pd.concat(tables, ignore_index=True))
    caveats = shared.bags.prompts.caveats() + [SCORED_ON_READ] * labels.are_read
    table.attrs["caveats"] = caveats + shared.folds.warnings() + subject.caveats
    return table


@step(needs=[training], writes="audit.csv")
def audit_table(training: Training, variant: Callable[..., Experiment]) -> pd.DataFrame:
    """Run every check."""
    return run_checks([*training.results.values()], lambda f: variant(experiment, {"folds": f}))


@section("06_audit", "Audit", needs=[audit_table, training, inputs, training_summary])
def audit(table: pd.DataFrame, training: Training, inputs: Inputs, _: object, page: Page) -> None:
    """Where the accuracy comes from."""
    from recap_lib import plots

    named, findings = (
        sorted(verdict(table, title=title), key=lambda finding: not finding.warning)
        for title in (str, model_title)
    )
    worded, rows = training.bags.patients.source.worded, readable(table)
    page.file("verdict.txt", worded("".join(f"{finding}\n" for finding in named)))
    page.heading("Verdict")
    for finding in findings:  # a warning also goes on the page's first screen
        if not finding.warning:
            page.say(finding.sentence)
        elif finding.topic == "caveat":
            page.warn([finding.sentence], caveat=finding.sentence)
        else:
            page.warn(
                [finding.sentence], warns=finding.sentence.partition(". ")[0].rstrip(".") + "."
            )
    page.heading("Evidence")
    if training.bags.patients.may_read_reports:
        caption = "N-grams of the redacted text that tell the class."
        page.table(telling_ngrams(training.bags.prompts), "ngrams", caption)
    page.figure(plots.audit(rows), "audit", "Scores and paired differences, with 95% intervals.")
    shown = with_intervals(rows, ["question", "what", "model"], "metric")
    page.table(shown, "table", "The audit, with 95% intervals.")
    if (result := steered_model(training.lineup)) and (example := steering_example(result)):
        patient, other = example.case_ids
        caption = (
            f"{model_title(result.name)} on {patient}, with its own report and with {other}'s."
        )
        page.figure(example.plot(), "steering", caption)
        if inputs.cohort.synthetic:
            lesions = weight_on_lesions(result, inputs.cohort.table)
            page.table(lesions, "lesions", f"Where {model_title(result.name)} puts its weight.")
