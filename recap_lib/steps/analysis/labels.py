"""Step 13: how far the read labels can be trusted, and what the unread reports say instead."""

from collections import Counter

import pandas as pd

from recap_lib.core.errors import no_such
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.names import REFERENCE
from recap_lib.report.section import Page, section
from recap_lib.reports.diagnoses import diagnoses
from recap_lib.reports.labels import LabelReader
from recap_lib.reports.language import NOT_ENGLISH
from recap_lib.reports.mentions import parts
from recap_lib.reports.phrases import Speller
from recap_lib.steps.data.labels import FILE, Labels, label_sheet
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.experiment import Experiment, experiment


def class_mentions(labels: Labels, case_id: str) -> pd.DataFrame:
    """Each place where one patient's report names a class, and what the reader makes of it."""
    if case_id not in (cases := labels.table.index):
        raise no_such("patient", case_id, cases)
    mentions = LabelReader(labels.classes).mentions(labels.source.reports.get(case_id, ""))
    rows = [(m.name, m.part, m.status, m.sentence) for m in mentions]
    return pd.DataFrame(rows, columns=["class", "part", "status", "sentence"])


def label_coverage(labels: Labels) -> pd.DataFrame:
    """How many patients were read as each class, and how many were not, for each reason."""
    table = labels.table
    outcomes = ("read as " + table["read"]).where(table["read"] != "", table["status"])
    counts = outcomes.value_counts().rename_axis("outcome").reset_index(name="patients")
    counts["read"] = counts["outcome"].isin(outcomes[table["read"] != ""])
    return counts.sort_values("read", ascending=False, kind="stable", ignore_index=True)


def commonest_diagnoses(labels: Labels, count: int = 20) -> pd.DataFrame:
    """Of the reports that gave no label; so of all of them, if there are no classes yet."""
    table, texts, spell = labels.table, labels.source.reports, Speller(())
    unread = [texts[case] for case in table.index[table["read"] == ""] if case in texts]
    reports = track(unread, "Listing diagnoses", len(unread))
    counts = Counter(name for text in reports for name in sorted(diagnoses(parts(text), spell)))
    return pd.DataFrame(counts.most_common(count), columns=["diagnosis", "reports"])


def describe_labels(labels: Labels) -> list[str]:
    """Sentences that hold no report text."""
    table = labels.table
    read, reported = table[table["read"] != ""], int((table["status"] != "no report").sum())
    sentences = [
        f"{len(read):,} of {reported:,} reports gave a label.",
        *_language_warnings(labels),
    ]
    if len(both := read[read["given"] != ""]):
        sentences.append(
            f"The table's labels are used. The reports disagree with "
            f"{(both['read'] != both['given']).sum():,} of the {len(both):,} that they can check."
        )
    if checked := (table["checked"] != "").sum():
        sentences.append(f"{checked:,} labels were checked in {FILE}, and are used as checked.")
    size, accuracy = labels.accuracy()
    if accuracy:
        sentences.append(f"In a random sample of {size}, the reader's accuracy is {accuracy}.")
    elif labels.are_read:
        sentences.append(
            f"Their accuracy is not known yet. To estimate it, fill in `checked` in {FILE} for "
            "the rows with `sample` 1 to 50."
        )
    return sentences


def _language_warnings(labels: Labels) -> list[str]:
    foreign = (labels.table["status"] == NOT_ENGLISH).sum()
    warning = (
        f"The reports of {foreign:,} patients are not in English, so they gave no label. "
        f"Translate them, or fill in `checked` in {FILE}."
    )
    return [warning] if foreign else []


def disagreements(labels: Labels) -> pd.DataFrame:
    """The patients whose report gives another class than the table."""
    table = labels.table
    differ = (table["read"] != table["given"]) & (table["read"] != "") & (table["given"] != "")
    return table.loc[differ, ["given", "read", "checked", "evidence"]].reset_index()


@step(
    needs=[label_sheet, experiment],
    writes=lambda table: {"disagreements.csv": table} if len(table) else {},
)
def third_opinion(labels: Labels, experiment: Experiment) -> pd.DataFrame:
    """The disagreements, with ABMIL's out-of-fold prediction."""
    table = disagreements(labels).assign(image="", probability=float("nan"))
    if len(table) and experiment.task.outputs_are_classes:
        predicted = pd.concat(planned(experiment, REFERENCE).out_of_fold).groupby("case_id").mean()
        predicted.columns = pd.Index(experiment.task.classes)
        table["image"] = table["case_id"].map(predicted.idxmax(axis=1)).fillna("")
        table["probability"] = table["case_id"].map(predicted.max(axis=1).astype(float).round(2))
    return table[[*table.columns.drop("evidence"), "evidence"]]


@section(
    "13_labels_from_reports",
    "Labels from reports",
    needs=[label_sheet],
    applies=lambda study: study.cohort.classes,
)
def labels_from_reports(labels: Labels, page: Page) -> None:
    """Labels read from the reports. Counts alone: evidence and diagnoses are report text."""
    from recap_lib import plots

    if not labels.classes:
        page.say("No labels are read until cohort.classes names the classes and their phrases.")
        return
    foreign = _language_warnings(labels)
    page.say(*(sentence for sentence in describe_labels(labels) if sentence not in foreign))
    page.warn(foreign + labels.warnings())
    coverage = label_coverage(labels)
    page.figure(plots.label_coverage(coverage), "coverage", "What the reports gave, and why not.")
    page.table(coverage.drop(columns="read"), "counts", "The same, in numbers.")
