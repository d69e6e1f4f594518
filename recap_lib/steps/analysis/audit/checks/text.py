"""How well the label can be told from the report alone, and which words tell it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from recap_lib.names import TEXT_ONLY
from recap_lib.reports.redact import paper_redaction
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
from recap_lib.steps.data.prompts import Prompts
from recap_lib.steps.training.cross_validation import CrossValidation

FEWEST_DESCRIBED = 10
FORETELLS = 0.35  # no stage, size or grade gives a prognosis this far above chance
ROWS = [
    Row("text_whole_report", WITHOUT_IMAGE, "text: the whole report", "patient"),
    Row("text_selected", WITHOUT_IMAGE, "text: the part selected", "patient"),
    Row("text_table10", WITHOUT_IMAGE, "text: without Table 10's terms", "patient"),
    Row("text_redacted", WITHOUT_IMAGE, "text: fully redacted", "patient"),
    # If few patients have a description, a leak in all of theirs barely moves the cohort's AUC.
    Row(
        "text_described",
        WITHOUT_IMAGE,
        "the same, in patients who have text",
        "patient",
        of_some=True,
    ),
]


def predict(subject: Subject) -> Predicted:
    """`text_only` on the report at each stage of its way to the prompt, without demographics."""
    from recap_lib.mil.text import LeakProbe

    experiment, patients = subject.by_patient, subject.experiment.patients
    if not (patients.reports and patients.may_read_reports):
        return {}
    built, recipe = experiment.bags.prompts.table, experiment.recipe(LeakProbe, name=TEXT_ONLY)
    stages: dict[str, Callable[[str], str]] = {
        "text_whole_report": lambda case: patients.reports.get(case, ""),
        "text_selected": lambda case: built.at[case, "selected"],
        "text_table10": lambda case: paper_redaction(built.at[case, "selected"]),
        "text_redacted": lambda case: built.at[case, "description"],
    }
    if experiment.bags.prompts.keeps_diagnosis:  # no diagnosis is cut, so these two are no stages
        del stages["text_selected"], stages["text_table10"]
    people, results = experiment.bags.examples(recipe.model), {}
    for name, text in stages.items():
        jobs = experiment.plan(recipe, {c: replace(p, prompt=text(c)) for c, p in people.items()})
        results[name, TEXT_ONLY] = CrossValidation(
            experiment, recipe, {experiment.settings.seed: jobs}
        )
    described = [case for case in people if built.at[case, "description"]]
    labels = {*patients.table["label"][described]}
    if len(described) < FEWEST_DESCRIBED or patients.task.lacks(labels):
        return results
    experiment.fit(job for result in results.values() for job in result.all_jobs)
    (redacted,) = results["text_redacted", TEXT_ONLY].out_of_fold
    return {**results, ("text_described", TEXT_ONLY): [redacted[redacted.index.isin(described, 0)]]}


def findings(scored: Scored) -> Iterator[Finding]:
    if ("text_redacted", TEXT_ONLY) in scored.scores:
        yield _leak(scored) if scored.task.report_holds_answer else _prognosis(scored)


def _leak(scored: Scored) -> Finding:
    whose = {"text_redacted": "", "text_described": "in the patients who have a description, "}
    for row, whom in whose.items():
        if scored.clearly_predicts(row, TEXT_ONLY):
            sentence = (
                f"The reports leak the label: {whom}the redacted text alone predicts it "
                f"(AUC {with_interval(scored.scores[row, TEXT_ONLY])}). "
                "Read the n-grams, and add any that name a diagnosis to cohort.redact. Real "
                "morphology will remain, so a gain from the text is not a gain from the image."
            )
            return Finding("leak", True, sentence)
    figure = with_interval(scored.scores["text_redacted", TEXT_ONLY])
    sentence = f"The redacted text alone does not clearly predict the label (AUC {figure})."
    return Finding("leak", False, sentence)


def _prognosis(scored: Scored) -> Finding:
    """A report that was written before the outcome may fairly predict it."""
    text, chance = scored.scores["text_redacted", TEXT_ONLY], scored.task.chance
    figure = f"AUC {with_interval(text)}"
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
    return Finding("leak", text.low > chance + FORETELLS, sentence)


def telling_ngrams(prompts: Prompts, per_class: int = 10) -> pd.DataFrame:
    """Words and word pairs of the redacted text that are commoner in one class than by chance.

    Fisher's exact test among the patients with a description, at 0.05 over all that are tested.
    """
    from scipy.stats import hypergeom
    from sklearn.feature_extraction.text import CountVectorizer

    from recap_lib.mil.text import COMMON

    columns = ["class", "n-gram", "% of its patients", "% of the others"]
    texts, labels = prompts.table["description"], prompts.patients.table["label"]
    known = (texts != "") & (labels != "")
    known &= known.groupby(prompts.patients.people).cumsum() == 1  # a patient counts once
    counter = CountVectorizer(ngram_range=(1, 2), binary=True, min_df=COMMON, token_pattern=r"\w+")
    try:
        present = counter.fit_transform(texts[known])
    except ValueError:  # no n-gram is common enough
        return pd.DataFrame(columns=columns)
    names, total, rows = counter.get_feature_names_out(), np.ravel(present.sum(0)), []
    for label in prompts.patients.task.classes:
        members = (labels[known] == label).to_numpy()
        inside = np.ravel(present[members].sum(0))
        p = hypergeom.sf(inside - 1, len(members), total, members.sum())
        rows += [
            (
                label,
                names[i],
                round(100 * inside[i] / members.sum()),
                round(100 * (total[i] - inside[i]) / (~members).sum()),
            )
            for i in np.argsort(p, kind="stable")[:per_class]
            if p[i] * len(names) * len(prompts.patients.task.classes) < 0.05
        ]
    return pd.DataFrame(rows, columns=columns)


CHECK = Check(20, ROWS, predict, findings)
