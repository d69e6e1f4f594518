"""Selected rows, published splits, the grid, ablations and projections, through the steps."""

import h5py
import numpy as np
import pandas as pd
import pytest
from making import read_csv, stored, write_feature_cohort
from sklearn.metrics import roc_auc_score

from recap_lib import plots, steps
from recap_lib.analysis import projection
from recap_lib.errors import RecapError
from recap_lib.publishing.paper.runs import finished_runs
from recap_lib.study.fits import load_fit
from recap_lib.study.folds import splits
from recap_lib.study.planning import plan
from recap_lib.study.scoring import resampled_scores
from recap_lib.study.tokens import embed_texts, read_tokens
from recap_lib.tasks.subtype import Subtype

QUICK = {"steps": 20, "batch_size": 8, "width": 8, "learning_rate": 0.02}
IDS = [f"{i:03d}" for i in range(30)]


def test_selections_share_features_and_redact_each_others_classes(here):
    cohort = write_feature_cohort(here, classes=("alphoma", "betoma", "7"))
    whole = steps.embed_slides(steps.open_study(cohort))
    before = stored(here, "features")
    study = steps.open_study(cohort | {"select": {"Label": ["ALPHOMA", 7], "age": [40, "41"]}})
    assert list(steps.patients(study).index) == ["000", "008", "014", "015", "021", "029"]
    assert len(steps.embed_slides(study)) < len(whole) and stored(here, "features") == before
    assert "betoma" not in steps.redactor(study)("Sections show a betoma with necrosis.")
    for select, message in (
        ({"lable": "7"}, "Did you mean 'label'"),
        ({"label": "x"}, "7, alphoma"),
    ):
        with pytest.raises(RecapError, match=message):
            steps.slide_table(steps.open_study(cohort | {"select": select}))


def test_repeated_draws_are_kept_apart_and_averaged(here):
    cohort = write_feature_cohort(here)
    for name in IDS[:12]:  # so that the scores are not all 1
        with h5py.File(here / f"features/{name}.1.h5", "w") as file:
            file["features"] = np.random.default_rng(int(name)).normal(size=(3, 8))
    with (here / "slides.csv").open("a") as file:
        file.write("000.2,000,a1,40\n")
    first = ["test"] * 8 + ["val"] * 4 + ["train"] * 18
    second = ["train"] * 4 + ["Test"] * 12 + [""] * 2 + ["train"] * 12
    rows = [*zip([f"{name}.1" for name in IDS], first, second, strict=True), ("000.2", "train", "")]
    pd.DataFrame(rows, columns=["slide_id", "fold0", "fold1"]).to_csv("s.csv", index=False)
    study = steps.open_study(
        cohort, {"folds": {"file": "s.csv"}, "train": QUICK | {"models": "mean"}}
    )

    one, two = splits(study)
    assert (one.test, one.validation, one.train) == (*map(tuple, (IDS[:8], IDS[8:12], IDS[12:])),)
    assert two.validation and sorted(two.train + two.validation) == IDS[:4] + IDS[18:]
    by_fold = steps.predictions(study).groupby("fold")
    aucs = [roc_auc_score(fold_rows["label"], fold_rows["p_b2"]) for _, fold_rows in by_fold]
    mean_auc = steps.scores(study).set_index(["model", "metric"]).at[("mean", "auc"), "value"]
    assert aucs[0] != aucs[1] and mean_auc == pytest.approx(np.mean(aucs))
    assert "mean over its splits" in " ".join(steps.training_warnings(study))
    assert steps.who_was_scored(study).startswith(
        "16 of 30 patients were scored; 14 left out: 14 in"
    )
    audit = steps.run_audit(study).table.set_index(["check", "model", "metric"])["value"]
    assert audit["intact", "mean", "auc"] == pytest.approx(mean_auc)


def test_a_runs_own_folds_and_a_fold_column_read_back(here):
    cohort = write_feature_cohort(here)
    table = steps.folds(study := steps.open_study(cohort))
    table.query("role == 'test'")[["case_id", "fold"]].to_csv("tested.csv", index=False)
    for file in ("runs/study/folds.csv", "tested.csv"):
        assert splits(steps.open_study(cohort, {"folds": {"file": file}})) == splits(study)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,a\n1,train\n", "ids such as 1"),
        ("case_id,a\n000,train\n001,tset\n", "line 3: 'tset' is not a role"),
        ("case_id,a\n000,train\n", "no labelled patient of the table to test on"),
        ("case_id,a\n000,x\n", "holds no splits"),
        ("case_id,fold\n000,0\n001,1\n002,test\n", "line 2: '0' is not a role"),
    ],
)
def test_a_bad_file_of_splits_is_explained(here, text, message):
    (here / "s.csv").write_text(text)
    with pytest.raises(RecapError, match=message):
        splits(steps.open_study(write_feature_cohort(here), {"folds": {"file": "s.csv"}}))


def test_a_grid_is_searched_on_validation_alike_for_every_network(here):
    train = QUICK | {
        "models": ["mean", "abmil"],
        "grid": {"learning_rate": ["1e-7", 0.02], "width": 6},
    }
    study = steps.open_study(write_feature_cohort(here), {"train": train, "folds": {"k": 2}})
    steps.predictions(study)
    assert len(stored(here, "fits")) == 2 * 2 * 2
    for model in train["models"]:
        slow = study.variant({"train": {"grid": {"learning_rate": 1e-7}}})
        for job, other in zip(plan(study, model), plan(slow, model), strict=True):
            best, worse = (load_fit(study.store, j.key)[1]["history"][0] for j in (job, other))
            assert (job.fit.learning_rate, job.fit.width) == (0.02, 6)
            assert best["validation_loss"] < worse["validation_loss"]


def test_mi_zero_follows_its_prompts_or_says_what_it_needs(here, tiny_clip):
    cohort, names = write_feature_cohort(here), {"a1": "pale cells", "b2": "dark nuclei"}
    settings = {"train": QUICK | {"models": ["mi_zero", "mean"]}, "mi_zero": {"names": names}}
    settings["encoder"] = {"image": str(tiny_clip), "text": str(tiny_clip)}
    study = steps.open_study(cohort, settings)
    assert {*steps.predictions(study)["model"]} == {"mean"}  # 8 wide, so not this encoder's
    assert "joint image-text encoder" in read_csv(here / "runs/study/not_run.csv")["reason"][0]

    keys = embed_texts(study, [f"an H&E image of {name}." for name in names.values()])
    a, b = (read_tokens(study.store, key, pooled=True) for key in keys.values())
    for i, name in enumerate(IDS):
        with h5py.File(here / f"features/{name}.1.h5", "w") as file:
            file["features"] = (b - a) * (1 if i % 2 else -1)
    scores = steps.scores(steps.open_study(cohort, settings)).set_index(["model", "metric"])
    assert scores.at[("mi_zero", "auc"), "value"] == 1
    with pytest.raises(RecapError, match="called 'A2'"):
        steps.scores(steps.open_study(cohort, settings | {"mi_zero": {"names": {"A2": "x"}}}))


@pytest.mark.parametrize("model", ["recap", "recap_plus"])
def test_ablations_share_their_fits_and_pair_their_differences(here, tiny_clip, model):
    extra = {"narrow": {"train": {"width": 4}}, "reseeded": {"seed": 1}}
    settings = {
        "encoder": {"text": str(tiny_clip)},
        "folds": {"k": 2},
        "train": QUICK | {"steps": 2, "models": model},
        "ablations": {"model": model, "encoders": "other/encoder", "extra": extra},
    }
    study = steps.open_study(write_feature_cohort(here), settings)
    ablations = steps.run_ablations(study)
    # Table 7's 16 hold Table 2's but for all tiles; then 2 + 6 + 4 for Tables 3 to 5, and 2 extra.
    assert len(stored(here, "fits")) == 2 * (16 + 1 + 2 + 6 + 4 + 2)
    values = ablations.pivot_table("value", ["table", "row"], "metric")
    full_auc = steps.scores(study).set_index(["model", "metric"]).at[(model, "auc"), "value"]
    for same in (("2", "Top-k"), ("3", "ReCAP"), ("5", "lambda = 0.4"), ("7", "Top-k, k = 0.7")):
        assert values.at[same, "auc"] == full_auc
    np.testing.assert_allclose(values["auc_difference"], values["auc"] - full_auc, atol=1e-12)
    assert values["auc"].nunique() > 8
    assert "no slides to encode" in steps.ablation_tables(ablations)["3"]["accuracy"].iloc[-1]


def test_separation_is_high_for_parted_groups_and_nil_for_mixed_ones():
    random = np.random.default_rng(0)
    groups, noise = np.array(["a", "b", projection.UNKNOWN] * 50), random.normal(size=(150, 5))
    assert abs(projection.separation(noise, groups)) < 0.03
    assert projection.separation(noise + 40 * (groups == "a")[:, None], groups) > 0.9
    assert np.isnan(projection.separation(noise[:2], groups[:2]))


@pytest.mark.parametrize(
    "vectors", [np.ones((1, 4)), np.ones((30, 4)), np.eye(3), np.empty((5, 0))]
)
def test_tiny_or_repeated_cohorts_still_get_a_layout(vectors):
    points, method = projection.lay_out(vectors, 0)
    assert (points.shape, method) == ((len(vectors), 2), "PCA") and np.isfinite(points).all()


def test_a_projection_holds_one_folds_test_patients(here):
    study = steps.open_study(write_feature_cohort(here), {"train": QUICK})
    points = steps.project(study)
    assert tuple(points["case_id"]) == splits(study)[0].test
    assert points["separation_all"][0] > 0.5
    assert plots.projection({"x": points}).axes[0].get_xlabel() == "PCA 1"


def test_a_fold_column_of_roles_is_one_split(here):
    roles = ["train"] * 20 + ["val"] * 4 + ["test"] * 6
    pd.DataFrame({"case_id": IDS, "fold": roles}).to_csv("s.csv", index=False)
    (split,) = splits(steps.open_study(write_feature_cohort(here), {"folds": {"file": "s.csv"}}))
    assert (split.train, split.test) == (tuple(IDS[:20]), tuple(IDS[24:]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_split_of_one_class_costs_only_its_own_auc():
    rows = {"model": "m", "fold": [0, 0, 1], "case_id": [*"aba"], "label": [*"xyx"]}
    table = pd.DataFrame(rows | {"p_x": [0.9, 0.2, 0.1], "p_y": [0.1, 0.8, 0.9]})
    scores = resampled_scores(Subtype("xy"), table, seed=0)
    assert [values[0] for values in scores.values()] == [0.5, 0.5, 1]


def test_an_ablation_that_cannot_run_or_changes_nothing_says_so(here, tiny_clip):
    extra = {"same": {"encoder": {"image": "unused"}}, "absent": {"encoder": {"text": "./absent"}}}
    settings = {"encoder": {"text": str(tiny_clip)}, "folds": {"k": 2}, "train": {"steps": 1}}
    settings["ablations"] = {"tables": [], "extra": extra}
    same, absent = steps.run_ablations(steps.open_study(write_feature_cohort(here), settings))[
        "reason"
    ]
    assert "change nothing" in same and "does not exist" in absent


def test_a_caption_follows_the_table_when_a_later_step_rewrites_it(here):
    cohort = write_feature_cohort(here)
    first = steps.open_study(cohort, {"train": QUICK | {"models": "mean"}})
    steps.predictions(first)
    for step in ("05_train", "07_ablations"):
        steps.Section(first, step, "").finish()
    assert not finished_runs(first)["study"][0].is_stale("07_ablations")
    steps.predictions(
        steps.open_study(cohort, {"train": QUICK | {"models": "mean", "grid": {"width": 4}}})
    )
    (run,) = finished_runs(first)["study"]
    assert run.params["settings"]["train"]["grid"] == {"width": [4]} and run.is_stale(
        "07_ablations"
    )
