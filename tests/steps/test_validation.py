"""A run on another hospital's patients: its threshold, subgroups, and unfamiliar slides."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pipeline
import pytest
import yaml
from making import write_bags
from scipy.stats import binomtest

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.params import Threshold
from recap_lib.stats.cuts import Call
from recap_lib.stats.familiarity import Familiarity, Sketch
from recap_lib.stats.resampling import wilson

SETTINGS = {"train": {"models": ["linear"]}, "threshold": {"positive": "ill", "sensitivity": 0.9}}
RUN = {"predict": {"run": "runs/study"}}


def write_cohort(here):
    """Of 300 patients, A trains. C's features are shifted where the label is not."""
    random, number = np.random.default_rng(0), np.arange(300)
    hospital, ill = np.repeat([*"AAABBC"], 50), number % 3 == 0
    bags = random.normal(size=(300, 4, 6))
    bags[:, :, 0] += ill[:, None]
    bags[hospital == "C", :, 3:] += 3
    table = {"label": np.where(ill, "ill", "well"), "hospital": hospital, "age": 40 + number % 37}
    table["sex"] = np.where(number % 2, "F", "M")
    written = write_bags(Path(), pd.DataFrame(table), bags)
    training = {"cohort": written | {"select": {"hospital": "A"}}, "settings": SETTINGS}
    (here / "train.yaml").write_text(yaml.safe_dump(training))
    return written | {"name": "new", "select": {"hospital": {"not": ["a"]}}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("trained"))
        new = write_cohort(folder)
        pipeline.training(rl.open_study("train.yaml"))
        pipeline.features(rl.open_study(new))
        yield folder, new


@pytest.fixture
def here(trained, monkeypatch):
    """The tests share the run and its store, and each gets the run as it was trained."""
    monkeypatch.chdir(trained[0])
    files = {
        file: file.read_bytes() for file in map(Path, ("train.yaml", "runs/study/trained.json"))
    }
    yield trained[0]
    for file, content in files.items():
        file.write_bytes(content)
    pipeline.training(rl.open_study("train.yaml"))


@pytest.fixture
def cohort(trained, here):
    return trained[1]


def test_a_run_is_validated_at_the_threshold_that_it_stored(cohort, here):
    study = rl.open_prediction(cohort, RUN | {"threshold": {"sensitivity": 0.5}})
    rows = pipeline.ensemble(study).predictions
    threshold = json.loads((here / "runs/study/trained.json").read_text())["threshold"]["models"]
    assert len(rows) == 150
    assert ((rows["call"] == "ill") == (rows["p_ill"] >= threshold["linear"])).all()
    found = (rows["call"][rows["label"] == "ill"] == "ill").mean()
    assert (
        pipeline.review(study)
        .evaluation.at_thresholds.set_index("metric")
        .at["sensitivity", "value"]
        == found
    )
    assert found > 0.75

    flagged = rows.groupby(rows["case_id"] >= "p250")["unfamiliar"].mean()
    assert flagged[False] < 0.15 and flagged[True] > 0.9
    groups = pipeline.review(study).subgroups.set_index(["by", "group"])
    assert groups.loc["hospital"]["patients"].to_dict() == {"B": 100, "C": 50}
    assert groups.loc["age"]["patients"].sum() == groups.loc["sex"]["patients"].sum() == 150

    rl.publish(study, "11_predict")
    made = {file.stem.removeprefix("11_predict_") for file in study.folder.glob("figures/*.png")}
    assert made >= {"roc", "confusion", "precision_recall", "calibration", "by_subgroup", "flow"}
    assert "trained on 150 other patients" in (study.folder / "methods.txt").read_text()


def test_patients_of_the_training_are_named_and_not_scored(cohort):
    study = rl.open_prediction(cohort | {"select": {}}, RUN)
    assert pipeline.ensemble(study).predictions["in_training"].sum() == 150
    assert pipeline.ensemble(study).evaluation.rows["case_id"].min() == "p150"
    assert (
        pipeline.ensemble(study).warnings()[0].startswith("150 patients have a slide that the run")
    )
    assert pipeline.review(study).flow["left_out"].tolist() == [0, 150]


def test_a_run_without_statistics_says_that_it_cannot_tell(cohort, here):
    record = json.loads((file := here / "runs/study/trained.json").read_text())
    file.write_text(
        json.dumps({k: v for k, v in record.items() if k not in ("familiarity", "threshold")})
    )
    study = rl.open_prediction(cohort, {"predict": {"run": "runs/study"}})
    assert (
        pipeline.ensemble(study).predictions["unfamiliar"].isna().all()
        and "call" not in pipeline.ensemble(study).predictions
    )
    assert any("cannot tell" in sentence for sentence in pipeline.ensemble(study).warnings())


def test_a_params_file_is_trained_once_and_again_when_it_changes(cohort, here, capsys):
    file, run = here / "train.yaml", {"predict": {"run": "train.yaml"}}
    (here / "runs/study/trained.json").unlink()
    rl.open_prediction(cohort, run)
    assert "has not been trained" in capsys.readouterr().out
    rl.open_prediction(cohort, run)
    assert capsys.readouterr().out == ""
    file.write_text(file.read_text().replace("0.9", "0.8"))
    rl.open_prediction(cohort, run)
    assert "threshold.sensitivity was 0.9" in capsys.readouterr().out


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
def test_a_threshold_keeps_its_aim_on_new_patients(aim):
    random, cut = np.random.default_rng(0), Call(Threshold(**{aim: 0.9}), "ill", "well")

    def draw(count):
        ill = np.arange(count) % 2
        p = 1 / (1 + np.exp(-random.normal(2 * ill - 1)))
        return pd.DataFrame(
            {"case_id": range(count), "label": np.take(["well", "ill"], ill), "p_ill": p}
        )

    new = draw(4000)
    reached = [
        cut.scores(new, cut.choose(draw(80))).set_index("metric").at[aim, "value"]
        for _ in range(60)
    ]
    assert 0.89 < np.mean(reached) < 0.94


@pytest.mark.parametrize(("part", "whole"), [(0, 7), (3, 10), (19, 19)])
def test_wilsons_interval_is_scipys(part, whole):
    expected = binomtest(part, whole).proportion_ci(method="wilson")
    assert wilson(part, whole)[1:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": {"positive": "il"}}, "Did you mean 'ill'"),
        ({"threshold": {"sensitivity": 95}}, "threshold.sensitivity"),
        ({"threshold": {"specificity": 0.9}}, "either one decides the other"),
    ],
)
def test_a_wrong_threshold_fails_before_training(cohort, here, change, message):
    with pytest.raises(RecapError, match=message):
        pipeline.training(rl.open_study("train.yaml", change | {"output": "other"}))
    assert not (here / "other/_store/fits").exists()


def test_few_patients_with_wide_features_are_seldom_unfamiliar():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(20, 400))

    def bags(count, shift=0):
        drawn = (random.normal(size=20) + random.normal(size=(8, 20)) for _ in range(count))
        return [Sketch.of(x @ mixing + random.normal(shift, 1, (8, 400))) for x in drawn]

    known = Familiarity.from_arrays(Familiarity.fit(bags(60)).arrays())
    assert (known.distances(bags(200)) > 1).mean() <= 0.1
    assert (known.distances(bags(50, shift=2)) > 1).mean() >= 0.8


def test_the_training_cohort_itself_gets_no_score(cohort):
    study = rl.open_prediction(cohort | {"select": {"hospital": "A"}}, RUN)
    rl.publish(study, "11_predict")
    assert (
        len(pipeline.ensemble(study).predictions) == 150 and pipeline.ensemble(study).scores.empty
    )


def test_a_new_slide_under_a_training_patients_id_is_not_scored(cohort, here):
    table = pd.read_csv(cohort["table"])
    table.loc[150:159, "case_id"] = table["case_id"][:10].str.upper().to_numpy()
    table[150:].to_csv("new.csv", index=False)
    study = rl.open_prediction(cohort | {"table": "new.csv", "select": {}}, RUN)
    assert pipeline.ensemble(study).evaluation.rows["case_id"].min() == "p160"
    paragraph = pipeline.review(study).methods
    assert "10 shared a slide or an id" in paragraph and "140 patients" in paragraph


def test_a_row_has_one_decision_and_the_scores_count_it(cohort):
    rows = pipeline.ensemble(study := rl.open_prediction(cohort, RUN)).predictions
    assert (rows["predicted"] == rows["call"]).all()
    assert ((rows["p_ill"] < 0.5) & (rows["call"] == "ill")).any()
    scores = pipeline.ensemble(study).scores.set_index(["model", "metric"])["value"]
    assert scores["linear", "accuracy"] == pytest.approx((rows["call"] == rows["label"]).mean())


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_the_figures_follow_the_threshold(cohort, positive):
    study = rl.open_study("train.yaml", {"threshold": {"positive": positive}})
    figures = rl.plots.of_task(study.task, pipeline.training(study).predictions)
    for name in ("roc", "precision_recall"):
        assert figures[name].axes[0].get_title().startswith(positive)
    cells = np.array([float(text.get_text()) for text in figures["confusion"].axes[0].texts])
    recalls = dict(zip(("ill", "well"), cells[[0, 3]] / [50, 100], strict=True))
    at_threshold = pipeline.review(study).evaluation.at_thresholds.set_index("metric")["value"]
    assert recalls[positive] == pytest.approx(at_threshold["sensitivity"])


def test_one_hard_patient_does_not_set_the_threshold_and_a_dear_aim_is_explained():
    cut = Call(Threshold(sensitivity=0.95), "ill", "well")

    def scores(hard):
        p = np.r_[[0.001] * hard, np.linspace(0.6, 0.9, 36 - hard), np.linspace(0.01, 0.3, 100)]
        rows = pd.DataFrame({"case_id": range(136), "label": ["ill"] * 36 + ["well"] * 100})
        rows["p_ill"] = p
        return cut.scores(rows, cut.choose(rows)).assign(model="m")

    assert scores(1)["value"][:2].tolist() == [35 / 36, 1] and not cut.shortfalls(scores(1))
    assert "specificity of 0%. It gets 36 of 36 right" in cut.shortfalls(scores(2))[0]
