"""How far the labels that were read can be trusted, and what the unread reports say instead."""

from collections import Counter

import pandas as pd

from recap_lib.core.errors import no_such
from recap_lib.core.progress import track
from recap_lib.names import REFERENCE
from recap_lib.reports.diagnoses import diagnoses
from recap_lib.reports.labels import LabelReader
from recap_lib.reports.mentions import parts
from recap_lib.reports.phrases import Speller
from recap_lib.stats.metrics import Estimate
from recap_lib.study.cohort import all_reports
from recap_lib.study.labels import FILE, label_table, labels_are_read
from recap_lib.study.result import planned
from recap_lib.study.workspace import Study, once


def class_mentions(study: Study, case_id: str) -> pd.DataFrame:
    """Each place where one patient's report names a class, and what the reader makes of it."""
    if case_id not in (cases := label_table(study).index):
        raise no_such("patient", case_id, cases)
    mentions = LabelReader(study.cohort.classes).mentions(all_reports(study).get(case_id, ""))
    rows = [(m.name, m.part, m.status, m.sentence) for m in mentions]
    return pd.DataFrame(rows, columns=["class", "part", "status", "sentence"])


def label_coverage(study: Study) -> pd.DataFrame:
    """How many patients were read as each class, and how many were not, for each reason."""
    table = label_table(study)
    outcomes = ("read as " + table["read"]).where(table["read"] != "", table["status"])
    counts = outcomes.value_counts().rename_axis("outcome").reset_index(name="patients")
    counts["read"] = counts["outcome"].isin(outcomes[table["read"] != ""])
    return counts.sort_values("read", ascending=False, kind="stable", ignore_index=True)


def commonest_diagnoses(study: Study, count: int = 20) -> pd.DataFrame:
    """Of the reports that gave no label; so of all of them, if there are no classes yet."""
    table, texts, spell = label_table(study), all_reports(study), Speller(())
    unread = [texts[case] for case in table.index[table["read"] == ""] if case in texts]
    reports = track(unread, "Listing diagnoses", len(unread))
    counts = Counter(name for text in reports for name in sorted(diagnoses(parts(text), spell)))
    return pd.DataFrame(counts.most_common(count), columns=["diagnosis", "reports"])


def label_accuracy(study: Study) -> tuple[int, Estimate | None]:
    """The size of the checked random sample, and the share of it that was read rightly, with
    Wilson's 95% interval. The sample ends at the first row of its order that is unchecked: a
    person who picks rows picks doubtful ones."""
    from scipy.stats import binomtest

    table = label_table(study).dropna(subset="sample").sort_values("sample")
    sample = table[(table["checked"] != "").cummin()]
    if sample.empty:
        return 0, None
    test = binomtest(int((sample["checked"] == sample["read"]).sum()), len(sample))
    return len(sample), Estimate(test.statistic, *test.proportion_ci(method="wilson"))


def describe_labels(study: Study) -> list[str]:
    """Sentences that hold no report text."""
    table = label_table(study)
    read, reported = table[table["read"] != ""], int((table["status"] != "no report").sum())
    sentences = [f"{len(read):,} of {reported:,} reports gave a label."]
    if len(both := read[read["given"] != ""]):
        sentences.append(
            f"The table's labels are used. The reports disagree with "
            f"{(both['read'] != both['given']).sum():,} of the {len(both):,} that they can check."
        )
    if checked := (table["checked"] != "").sum():
        sentences.append(f"{checked:,} labels were checked in {FILE}, and are used as checked.")
    size, accuracy = label_accuracy(study)
    if accuracy:
        sentences.append(f"In a random sample of {size}, the reader's accuracy is {accuracy}.")
    elif labels_are_read(study):
        sentences.append(
            f"Their accuracy is not known yet. To estimate it, fill in `checked` in {FILE} for "
            "the rows with `sample` 1 to 50."
        )
    return sentences


def disagreements(study: Study) -> pd.DataFrame:
    """The patients whose report gives another class than the table."""
    table = label_table(study)
    differ = (table["read"] != table["given"]) & (table["read"] != "") & (table["given"] != "")
    return table.loc[differ, ["given", "read", "checked", "evidence"]].reset_index()


@once
def third_opinion(study: Study) -> pd.DataFrame:
    """The same with ABMIL's out-of-fold prediction, written to disagreements.csv."""
    table = disagreements(study).assign(image="", probability=float("nan"))
    if len(table) and study.task.outputs_are_classes:
        by_seed = planned(study.unpublished, REFERENCE).out_of_fold
        predicted = pd.concat(by_seed).groupby("case_id").mean()
        predicted.columns = pd.Index(study.task.classes)
        table["image"] = table["case_id"].map(predicted.idxmax(axis=1)).fillna("")
        table["probability"] = table["case_id"].map(predicted.max(axis=1).astype(float).round(2))
    table = table[[*table.columns.drop("evidence"), "evidence"]]
    study.write_table("disagreements.csv", table)
    return table
