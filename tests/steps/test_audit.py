"""Steering and the audit, on planted cohorts with real sentences through a real text encoder."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import write_bags
from planted import MINILM, write_cohort
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib.steps.analysis.audit.checks.swaps import partners
from recap_lib.steps.analysis.audit.checks.text import telling_ngrams
from recap_lib.steps.analysis.audit.scoring import readable
from recap_lib.steps.data.bag_reader import bag_reader
from recap_lib.steps.data.models import model_named


def planted_study(folder, patients, train, **options):
    settings = {
        "output": str(folder.parent / "runs"),
        "encoder": {"text": MINILM},
        "folds": {"k": 3},
    }
    return rl.open_study(write_cohort(folder, patients, **options), settings | {"train": train})


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    # Default settings but for the cost of a step; benchmarks/planted_task.py runs the defaults.
    train = {"models": ["text_only", "recap_plus"], "steps": 300, "batch_size": 32, "width": 32}
    study = planted_study(tmp_path_factory.mktemp("audit") / "clean", 900, train)
    table = pd.read_csv(study.cohort.table)  # without hospitals, nothing is trained twice
    table.drop(columns="hospital").to_csv(study.cohort.table, index=False)
    return study


def aucs(study):
    table = pipeline.audit_table(study)
    assert not table.isna().any(axis=None)
    return table[table["metric"].str.startswith("auc")].set_index(["check", "model"])["value"]


def warnings(study):
    return {finding.topic for finding in rl.verdict(pipeline.audit_table(study)) if finding.warning}


@pytest.mark.slow
def test_only_the_steered_model_solves_the_planted_task(clean):
    auc = aucs(clean)
    assert auc["intact", "recap_plus"] > 0.95
    assert max(auc["intact", "abmil"], auc["intact", "text_only"]) < 0.65
    for check in ("reports_swapped", "reports_removed", "images_swapped"):
        assert auc[check, "recap_plus"] == pytest.approx(0.5, abs=0.07)
    parts = [auc[f"from_{part}", "recap_plus"] for part in ("image", "content", "steering")]
    assert parts[2] > 0.4
    assert sum(parts) == pytest.approx(auc["intact", "recap_plus"] - 0.5)


@pytest.mark.slow
def test_steering_holds_on_bags_ten_times_larger(clean):
    larger = planted_study(clean.folder.parent.parent / "larger", 100, {}, scale=10, seed=1)
    people = list(larger[pipeline.bags].examples(model_named("recap_plus")).values())
    result = pipeline.training(clean).results["recap_plus"]
    for job in result.jobs:
        p = result.fitted(job).predict(bag_reader(larger.store)(people))
        assert roc_auc_score([patient.label for patient in people], p[:, 1]) > 0.95


@pytest.mark.slow
def test_the_verdict_is_quiet_on_a_clean_cohort(clean):
    assert aucs(clean)["text_whole_report", "text_only"] == 1  # the diagnosis line, which is cut
    assert warnings(clean) == {"caveat"}  # that there are no hospitals
    assert telling_ngrams(pipeline.prompts(clean)).empty
    sentences = " ".join(finding.sentence for finding in rl.verdict(pipeline.audit_table(clean)))
    assert (
        "The report steers recap_plus" in sentences
        and "recap_plus is better than abmil" in sentences
    )


@pytest.mark.slow
def test_the_verdict_fires_on_a_planted_leak_until_it_is_redacted(tmp_path):
    train = {"models": ["recap_fused"], "steps": 20, "batch_size": 16, "width": 8}
    study = planted_study(tmp_path / "leaky", 150, train, leak=True)
    assert warnings(study) == {"leak", "reads_report"}
    assert aucs(study)["from_content", "recap_fused"] > 0.3
    assert {"foamy", "granular"} <= {*telling_ngrams(pipeline.prompts(study))["n-gram"]}
    cohort = study.cohort.model_dump() | {"redact": ["pale", "foamy", "dense", "granular"]}
    assert warnings(rl.open_study(cohort, study.settings.model_dump())) == set()


@pytest.mark.slow
def test_hospitals_that_give_the_label_away_are_reported(tmp_path):
    study = planted_study(tmp_path / "sites", 60, {"models": ["abmil"], "steps": 5, "width": 4})
    table = pd.read_csv(study.cohort.table)
    table["hospital"] = table["hospital"].where(table["label"] == "alpha", "the only beta site")
    table.to_csv(study.cohort.table, index=False)
    assert aucs(study)["hospital", "logistic"] > 0.95
    assert "hospital" in warnings(study)
    written = pd.read_csv(study.folder / "folds.csv")  # the run's own, and not those by hospital
    pd.testing.assert_frame_equal(written, study.folds, check_dtype=False)
    assert any(
        "no beta patient to train on" in caveat
        for caveat in pipeline.audit_table(study).attrs["caveats"]
    )

    table.drop(columns="hospital").to_csv(study.cohort.table, index=False)
    without = pipeline.audit_table(study.variant({}))
    assert without.attrs["caveats"] == [
        "Folds by hospital were not run. The table has no `hospital` column."
    ]


@pytest.mark.slow
def test_shortcuts_are_found_in_few_reports_in_the_specimen_and_under_folds_by_hospital(tmp_path):
    study = planted_study(
        tmp_path / "few", 200, {"models": ["abmil"], "steps": 5, "width": 4}, leak=True
    )
    pd.read_csv(study.cohort.reports).head(16).to_csv(study.cohort.reports, index=False)
    table = pd.read_csv(study.cohort.table)
    table["specimen"] = table["label"].map({"alpha": "lung", "beta": "pleura"})
    table["hospital"] = [f"site {i % 4}" for i in range(len(table))]
    table.to_csv(study.cohort.table, index=False)
    study = study.variant({"folds": {"group_by": "hospital"}})
    auc = aucs(study)
    assert auc["text_redacted", "text_only"] < 0.62 < 0.9 < auc["text_described", "text_only"]
    assert auc["specimen", "logistic"] == auc["hospital", "logistic"] == 1
    assert {"leak", "metadata", "hospital"} <= warnings(study)
    more_folds_than_sites = study.variant({"folds": {"group_by": "case_id", "k": 5}})
    audit = pipeline.audit_table(
        more_folds_than_sites
    )  # no site has both classes, so there are no pairs
    assert [*audit.query("check == 'folds_by_hospital'")["metric"]] == ["accuracy"]
    assert sum("and no pairs with one" in sentence for sentence in audit.attrs["caveats"]) == 4


@given(st.lists(st.sampled_from([None, 0, 1, 2]), max_size=12), st.integers(0, 99))
def test_a_swap_stays_in_its_group_and_moves_everyone_who_can_move(groups, seed):
    chosen = partners(groups, np.random.default_rng(seed))
    assert sorted(chosen) == list(range(len(groups)))
    for taker, giver in enumerate(chosen):
        assert groups[taker] == groups[giver]
        assert (taker == giver) == (groups[taker] is None or groups.count(groups[taker]) == 1)


@pytest.mark.parametrize(
    ("columns", "what", "sentence"),
    [
        (["age", "sex"], "age and sex", "Age and sex alone predict the label"),
        (["age"], "age", "Age alone predicts the label"),
        (["sex"], "sex", "Sex alone predicts the label"),
        ([], None, None),
    ],
)
def test_the_audit_names_only_the_demographics_that_a_cohort_has(here, columns, what, sentence):
    table = pd.DataFrame({"label": ["a", "b"] * 15, "age": [40, 70] * 15, "sex": ["f", "m"] * 15})
    cohort = write_bags(here, table[["label", *columns]], np.ones((30, 2, 4)))
    train = {"models": ["abmil"], "steps": 2, "width": 4}
    audit = pipeline.audit_table(rl.open_study(cohort, {"train": train, "folds": {"k": 3}}))
    rows = readable(audit)
    assert rows["what"][rows["model"] == "logistic"].tolist() == ([what] if what else [])
    warned = [f.sentence.split(" (")[0] for f in rl.verdict(audit) if f.topic == "metadata"]
    assert warned == ([sentence] if sentence else [])


@pytest.mark.parametrize("name", ["my_classifier", "label", "AUC net"])
def test_the_verdict_rewords_no_models_name(name):
    checks = "intact", "from_content", "from_steering", "images_swapped", "vs_abmil"
    rows = [(check, name, "c_index", 0.7, 0.6, 0.8) for check in checks]
    audit = pd.DataFrame(rows, columns=["check", "model", "metric", "value", "low", "high"])
    sentences = [finding.sentence for finding in rl.verdict(audit)]
    assert len(sentences) == 4 and all(name in sentence for sentence in sentences)
    assert sentences[0].startswith(f"{name} takes the outcome partly")
