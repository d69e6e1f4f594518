"""What a step is given, and what its key is made of."""

import pytest
from making import write_feature_cohort

import recap_lib as rl
from recap_lib.core.step import source, step
from recap_lib.steps.data.patients import patients
from recap_lib.steps.data.tissue import grids


@pytest.fixture
def study(here):
    return rl.open_study(write_feature_cohort(here, 6))


@pytest.mark.parametrize(
    "read",
    [lambda p: p.settings.train.width, lambda p: p.settings.seed, lambda p: p.cohort.title],
)
def test_a_setting_that_was_not_declared_is_an_error(study, read):
    assert study[step(settings=["train.steps"])(lambda params: params.settings.train.steps)] == 1500
    with pytest.raises(AttributeError):
        study[step(settings=["train.steps", "cohort.name"])(lambda params: read(params))]


def test_a_variant_of_a_step_that_was_not_declared_is_an_error(study):
    with pytest.raises(AttributeError, match="grids"):
        study[step(needs=[patients])(lambda _, variant: variant(grids, {}))]


def test_a_step_runs_again_only_if_its_settings_or_its_sources_contents_change(study, here):
    (file := here / "n.txt").write_text("1")
    number = source()(lambda: (n := int(file.read_text()), {"the number": n}))
    runs = []

    @step(needs=[number], settings=["seed"])
    def total(number, params):
        runs.append(number + params.settings.seed)

    for text, settings in [("1", {}), ("01", {}), ("1", {"text": {"max_tokens": 9}}), ("2", {})]:
        file.write_text(text)
        study.refresh()
        study.variant(settings)[total]
    study.variant({"seed": 5})[total]
    assert runs == [1, 2, 7]
    assert {*study.key_parts(total)} == {"data: the number", "seed", "code"}


def test_a_variant_with_other_files_of_the_same_names_reads_those(study, here):
    other = write_feature_cohort(here / "other", 6)
    assert study[grids].slides.files["000.1"].path.parent == here / "features"
    moved = study.variant({"cohort": {"features": other["features"]}})
    assert moved[patients].source.paths["000.1"].parent == here / "other/features"
