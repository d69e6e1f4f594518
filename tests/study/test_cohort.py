"""The rows of the table that a study selects."""

import pytest
from making import stored, write_feature_cohort

from recap_lib import steps
from recap_lib.errors import RecapError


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
