import subprocess
import sys

import pytest
from conftest import ROOT
from making import write_feature_cohort

import recap_lib as rl
from recap_lib.batch import choose_steps
from recap_lib.cli import main
from recap_lib.core.errors import RecapError
from recap_lib.core.store import make_key
from recap_lib.params import load_either, load_params, parse_overrides
from recap_lib.params.load import MAX_DEPTH, MAX_VALUES

COHORT = {"name": "x", "table": "t.csv", "slides": "s"}
FILE = "cohort: {name: 007, table: t.csv, slides: s, redact: [no, 1.10]}\n"


def test_defaults_are_the_papers():
    settings = load_params(COHORT).settings
    assert (settings.patches.size, settings.patches.mpp, settings.folds.k) == (256, 0.5, 5)
    assert (settings.train.steps, settings.train.batch_size, settings.train.learning_rate) == (
        1500,
        256,
        1e-3,
    )
    assert (settings.recap.top_k, settings.recap.align_weight, settings.recap.temperature) == (
        0.7,
        0.4,
        0.1,
    )
    assert settings.encoder.image == settings.encoder.text == "vinid/plip"


@pytest.mark.parametrize("file", sorted(ROOT.glob("params/*.yaml")), ids=lambda file: file.name)
def test_shipped_params_are_valid(file):
    assert load_either(file).cohort.name == file.stem


@pytest.mark.parametrize("file", sorted(ROOT.glob("params/*.yaml")), ids=lambda file: file.name)
def test_a_batch_run_and_a_stepped_one_make_the_same_keys(file):
    """A batch run spells out every default, as plain data."""
    stepped = load_either(file)
    batch = type(stepped).model_validate(stepped.model_dump(mode="json"))
    assert make_key("any", 1, stepped) == make_key("any", 1, batch)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_scalars_keep_their_meaning(here, encoding):
    text = (
        f"# café\n{FILE}settings:\n  seed:\u00a0010\n  folds:\n  train: {{learning_rate: 1e-2}}\n"
    )
    (here / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    params = load_params("p.yaml")
    assert (params.cohort.name, params.cohort.redact) == ("007", ("no", "1.10"))
    assert (params.settings.seed, params.settings.train.learning_rate) == (10, 0.01)


def test_overrides_keep_the_rest_of_a_section(here):
    (here / "p.yaml").write_text(FILE + "settings: {train: {steps: 7, width: 9}}")
    changes = parse_overrides(["train.steps=3", "train.models=abmil,mean", "output=a=b"])
    settings = load_params("p.yaml", changes).settings
    assert (settings.train.steps, settings.train.width, settings.train.models) == (
        3,
        9,
        ("abmil", "mean"),
    )
    assert settings.output == "a=b"


def test_paths_start_above_the_notebooks_folder(here, monkeypatch):
    (here / "p.yaml").write_text(FILE)
    (here / "notebooks").mkdir()
    monkeypatch.chdir(here / "notebooks")
    assert load_params("p.yaml").cohort.name == "007"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            FILE + "settings: {train: {stepz: 3}}",
            "train.stepz is not a known key. Did you mean 'steps'",
        ),
        (FILE + "settings: {steps: 3}", "Did you mean 'settings.train.steps'"),
        (FILE + "setings: {}", "Did you mean 'settings'"),
        (FILE + "settings: {train: {models: [abmill]}}", "Did you mean 'abmil'"),
        (FILE + "settings: {recap: {top_k: 70}}", "top_k cannot be '70'"),
        (FILE + "settings: {patches: {mpp: nan}}", "mpp cannot be 'nan'"),
        (FILE + "settings: {seed: 1, seed: 2}", "line 2: 'seed' is given twice"),
        (FILE + "settings:\n\tseed: 1", "line 3"),
        ("cohort: {name: x, table: t}", "either `slides` or `features`"),
        ("cohort: {name: ../x, table: t, slides: s}", "names a folder"),
        ("", "not a params file"),
    ],
)
def test_bad_files_are_refused_with_a_remedy(here, text, message):
    (here / "p.yaml").write_text(text)
    with pytest.raises(RecapError, match=message):
        load_params("p.yaml")


def doubling(first, repeat, levels):
    """A YAML list in which each item holds the one before it, as `repeat` says."""
    items = (f"&a{i + 1} " + repeat.replace("*", f"*a{i}") for i in range(levels))
    return f"[&a0 {first}, {', '.join(items)}]"


OVERSIZED = {
    "just too deep": ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "nested"),
    "deep lists": ("[" * 600 + "]" * 600, "nested"),
    "deep mappings": ("{a: " * 2000 + "1" + "}" * 2000, "nested"),
    "deep through aliases": (doubling("x", "[*]", 1100), "nested"),
    "a cycle": ("&a [*a]", "nested"),
    "a merged cycle": ("&a {<<: *a}", "nested"),
    "aliases": (doubling("x", "[*, *, *, *, *, *, *, *, *]", 12), "too many values"),
    "merge keys": (doubling("{a: 1}", "{<<: [*, *, *, *, *, *, *, *, *]}", 7), "too many values"),
    "long text": (doubling("x" * 20_000, "[*, *, *, *, *, *, *, *, *]", 3), "too many values"),
}


@pytest.mark.parametrize(("value", "cause"), OVERSIZED.values(), ids=OVERSIZED)
def test_yaml_past_the_limits_is_refused(here, value, cause):
    (here / "p.yaml").write_text(f"{FILE}settings: {{seed: {value}}}")
    with pytest.raises(RecapError, match=rf"p\.yaml.*{cause}"):
        load_params("p.yaml")
    with pytest.raises(RecapError, match=f"--set seed.*{cause}"):
        parse_overrides([f"seed={value}"])


def test_python_values_and_dotted_keys_past_the_limits_are_refused():
    cycle, deep, wide = {}, {}, ["x"]
    cycle["train"] = cycle
    for _ in range(5000):
        deep = {"train": deep}
    for _ in range(12):
        wide = [wide] * 9
    for settings, cause in ((cycle, "nested"), (deep, "nested"), ({"seed": wide}, "too many")):
        with pytest.raises(RecapError, match=cause):
            load_params(COHORT, settings)
        with pytest.raises(RecapError, match=cause):
            load_params(COHORT | settings)
    with pytest.raises(RecapError, match="nested"):
        parse_overrides(["a." * 5000 + "b=1"] * 2)


def test_aliases_and_long_lists_within_the_limits_are_read(here):
    by_slide = "{a: &pale {keep_pale: true}, b: {<<: *pale, saturation: 4}}"
    (here / "p.yaml").write_text(f"{FILE}settings: {{tissue_by_slide: {by_slide}}}")
    tissue = load_params("p.yaml").settings.tissue_by_slide["b"]
    assert tissue == {"keep_pale": "true", "saturation": "4"}
    ids = tuple(f"P{number}" for number in range(MAX_VALUES // 2))
    assert load_params(COHORT | {"select": {"case_id": ids}}).cohort.select["case_id"] == ids


def test_a_refusal_stays_short_however_much_is_wrong():
    settings = {"seed": [[0] * 100] * 100} | {f"key{number}": 1 for number in range(1000)}
    with pytest.raises(RecapError, match="981 more") as refusal:
        load_params(COHORT, settings)
    assert len(str(refusal.value)) < 10_000


def test_a_name_that_papermill_turned_into_a_number_is_refused():
    with pytest.raises(RecapError, match="Put it in quotes"):
        load_params(COHORT | {"name": 7})


@pytest.mark.slow
def test_a_misspelt_setting_is_refused_before_anything_heavy_loads(here):
    (here / "p.yaml").write_text(FILE)
    script = (
        "import sys; from recap_lib.cli import main;"
        "print(main(['run', 'p.yaml', '--set', 'train.stepz=3']),"
        "{'torch', 'papermill', 'pandas'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1 set()\n"
    assert "Did you mean 'steps'" in done.stderr
    assert not (here / "runs").exists()


def test_the_command_names_a_bad_step_and_a_missing_file(here, capsys):
    (here / "p.yaml").write_text(FILE)
    assert main(["run", "p.yaml", "--set", "seed=1", "trian"]) == 1
    assert "Did you mean 'train'" in capsys.readouterr().err
    assert main(["run", "p.yaml", "train"]) == 1
    assert "t.csv does not exist" in capsys.readouterr().err


def test_only_the_steps_that_apply_run(here):
    usual = ["embed", "train", "audit", "umap", "heatmaps", "review"]
    assert choose_steps(rl.open_study(COHORT), []) == ["cohort", "tissue", *usual]
    (here / "r.csv").write_text("case_id,text\n001,Nests of cells.\n")
    features = rl.open_study(write_feature_cohort(here, 4) | {"reports": "r.csv"})
    assert choose_steps(features, []) == ["cohort", "reports", *usual]
    assert choose_steps(features, ["efficiency"]) == ["efficiency"]
    assert choose_steps(features, ["05_train", "embed"]) == ["embed", "train"]


def test_a_dotted_key_is_a_nested_one():
    cohort, dotted = (
        {"name": "n", "table": "t", "slides": "s"},
        {"train.steps": 40, "train": {"width": 8}},
    )
    params = load_params(cohort, dotted)
    assert params == load_params(cohort, {"train": {"steps": 40, "width": 8}})
    assert rl.open_study(cohort).variant(dotted).params == params
