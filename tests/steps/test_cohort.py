"""The rows of the table that a study selects."""

import pipeline
import pytest
from making import read_csv, stored, write_feature_cohort

import recap_lib as rl
from recap_lib.core.errors import RecapError


def test_selections_share_features_and_redact_each_others_classes(here):
    cohort = write_feature_cohort(here, classes=("alphoma", "betoma", "7"))
    whole = pipeline.features(rl.open_study(cohort)).table
    before = stored(here, "features")
    study = rl.open_study(cohort | {"select": {"Label": ["ALPHOMA", 7], "age": [40, "41"]}})
    assert list(pipeline.patients(study).table.index) == ["000", "008", "014", "015", "021", "029"]
    assert len(pipeline.features(study).table) < len(whole) and stored(here, "features") == before
    assert "betoma" not in pipeline.prompts(study).redact("Sections show a betoma with necrosis.")
    for select, message in (
        ({"lable": "7"}, "Did you mean 'label'"),
        ({"label": "x"}, "7, alphoma"),
    ):
        with pytest.raises(RecapError, match=message):
            pipeline.patients(rl.open_study(cohort | {"select": select}))


def with_table(here, **columns):
    cohort = write_feature_cohort(here)
    table = read_csv(here / cohort["table"])[["slide_id", "case_id"]].drop_duplicates("case_id")
    table.assign(**columns).to_csv(here / cohort["table"], index=False)
    return rl.open_study(cohort)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": [i / 7 for i in range(30)]}, "30 different values.*task: regression.*survival"),
        ({"label": [40 + i // 2 for i in range(30)]}, "15 different values.*regression"),
        ({"label": [f"case {i}" for i in range(30)]}, "ids or free text"),
        ({"Subtype": "x"}, r"No column is named label.*\{label: subtype\}"),
        ({"os_days": 5, "event": 1}, "set cohort.task to survival"),
        ({}, "add one, or give a table of patients"),
        ({"label": "x"}, "only 'x'. Fill that in"),
    ],
)
def test_a_label_that_is_absent_or_no_class_gets_the_remedy_that_fits(here, columns, message):
    with pytest.raises(RecapError, match=message):
        pipeline.drawn_folds(with_table(here, **columns))


def test_numbered_classes_are_classes(here):
    study = with_table(here, label=[i // 2 for i in range(30)])
    assert pipeline.drawn_folds(study).table["label"].nunique() == 15
