"""What marks ARCH's steps as out of date, and what is never answered from the store."""

import shutil
import sys

import pytest
import yaml
from captioned import save_picture, save_resnet, study_of
from commands import run
from conftest import ROOT

from recap_lib.arch.steps import trainer as planning
from recap_lib.arch.steps.attention import generated_captions
from recap_lib.arch.steps.bridge import bridge_scores
from recap_lib.arch.steps.dimension import dimension_curves
from recap_lib.arch.steps.pretraining import encoders
from recap_lib.arch.steps.probing import probes
from recap_lib.arch.steps.trainer import PINNED_CODE, pretrain_and_store, trainer
from recap_lib.core.code import code_key

EVERY = {"caption_bags", "pretrain", "transfer", "caption_attention", "intrinsic_dimension"}
TRAINED = {"pretrain", "transfer", "caption_attention"}


def keys(study):
    return {step.name: study.key_parts(step) for step in study.sections}


def changed(before, study):
    return {name for name, parts in keys(study).items() if parts != before[name]}


@pytest.fixture
def own_study(here):
    """Studies of a few files, with encoders in the folders `imagenet` and `start`."""
    rows = [f"{save_picture(here / f'bags/{i}.png', i)},caption {i}" for i in range(8)]
    (here / "bags.csv").write_text("\n".join(["image,caption", *rows]))
    for i in range(16):
        save_picture(here / "patches" / "ab"[i % 2] / f"{i}.png", 10 + i)
    save_resnet(here / "imagenet")
    save_resnet(here / "start", 1)
    usual = {
        "network": {"image_px": 32, "channels": 4},
        "captioner": {"width": 8},
        "pretrain": {"steps": 2, "batch_images": 4, "methods": ["mic"]},
        "probe": {"steps": 1, "width": 2, "dropouts": [0]},
        "transfer": {"imagenet": "imagenet"},
    }
    patches = {"path": "patches", "pretrain": False, "evaluate": True}
    cohort = {"captions": {"bags": "bags.csv"}, "classes": {"patches": patches}}
    return lambda **settings: study_of(usual | settings, **cohort)


@pytest.mark.parametrize(
    ("settings", "marked"),
    [
        ({"cohort": {"title": "Another", "credit": "Ours."}}, set()),
        ({"compute": {"workers": 2}, "start": {"rate": 0.5}, "tiles": {"per_bag": 2}}, set()),
        ({"probe": {"steps": 3}}, {"transfer"}),
        ({"pretrain": {"seeds": 2}}, {"transfer"}),
        ({"dimension": {"steps": 3}}, {"intrinsic_dimension"}),
        ({"describe": {"beam": 2}}, {"caption_attention"}),
        ({"panels": {"min_side_px": 9}}, {"caption_bags"}),
        ({"augment": {"hue": 0}}, TRAINED),
        ({"splits": {"validation": 0.4}}, EVERY),
    ],
)
def test_a_setting_marks_the_steps_that_read_it(caption_study, settings, marked):
    assert changed(keys(caption_study()), caption_study(**settings)) == marked


def test_a_changed_image_marks_the_steps_that_read_it(own_study, here):
    before = keys(own_study())
    save_picture(here / "patches/a/0.png", 200)
    assert changed(before, own_study()) == {"caption_bags", "transfer", "intrinsic_dimension"}
    save_picture(here / "bags/0.png", 201)
    assert changed(before, own_study()) == EVERY


@pytest.mark.slow
def test_a_start_counts_by_its_content(own_study, here):
    study = own_study(start={"encoder": "start", "frozen_steps": 1})
    before, first = keys(study), encoders(study).jobs["mic"].folder
    shutil.copytree("start", "moved")
    assert not own_study(start={"encoder": "moved", "frozen_steps": 1}).stale()
    save_resnet(here / "start", 2)
    study.refresh()
    assert changed(before, study) == TRAINED
    [(record, [reason])] = study.stale()
    assert "encoders/mic" in record.files and "start.encoder" in reason
    assert encoders(study).jobs["mic"].folder != first and not study.stale()


@pytest.mark.slow
def test_a_baseline_counts_by_its_content(own_study, here):
    before, first = keys(own_study()), own_study()[probes].rows
    save_resnet(here / "imagenet", 2)
    assert changed(before, own_study()) == {"transfer"}
    same = (own_study()[probes].rows["loss"] == first["loss"]).groupby(first["features"]).all()
    assert same.to_dict() == {"ImageNet": False, "MIC": True, "Random": True}


@pytest.mark.slow
def test_the_bridges_cohort_counts_by_its_table_slides_and_settings(own_study, here):
    rows = [f"{save_picture(here / f's/{i}.png', i).stem},p{i},{'ab'[i % 2]}" for i in range(12)]
    (here / "t.csv").write_text("\n".join(["slide_id,case_id,label", *rows]))
    cohort = {"name": "c", "table": "t.csv", "slides": "s", "mpp": 0.5}

    def study(k=2, **more):
        params = {"cohort": cohort | more, "settings": {"folds": {"k": k}}}
        (here / "c.yaml").write_text(yaml.safe_dump(params))
        return own_study(bridge={"params": "c.yaml"})

    before, scored = keys(study()), [study().key_parts(bridge_scores)]
    assert not changed(before, study(title="Another"))
    assert changed(before, study(k=3)) == {"transfer"}
    save_picture(here / "s/0.png", 200)
    scored.append(study().key_parts(bridge_scores))
    (here / "t.csv").write_text((here / "t.csv").read_text().replace("p0,a", "p0,b"))
    scored.append(study().key_parts(bridge_scores))
    assert scored[0] != scored[1] != scored[2]


def test_the_pinned_code_is_todays():
    assert (today := code_key(pretrain_and_store)) == PINNED_CODE, (
        "The code of pre-training has changed, so no stored encoder is reused. In "
        f"recap_lib/arch/steps/trainer.py, set PINNED_CODE to {today!r}. If the change can alter "
        "what is trained, also raise VERSION, and the keys in test_keys_are_those_of_version_1."
    )


def test_keys_are_those_of_version_1(here):
    """BMP files, since PNG's bytes differ between versions of zlib."""
    for i in range(16):
        save_picture(here / "p" / "ab"[i % 2] / f"{i}.bmp", i)
    rows = [f"{save_picture(here / f'{i}.bmp', 20 + i).name},caption {i}" for i in range(8)]
    (here / "t.csv").write_text("\n".join(["image,caption", *rows]))
    plan = study_of(captions={"t": "t.csv"}, classes={"p": "p"})[trainer].plan
    assert [plan(method).key for method in ("ss", "mtl_mic")] == [
        "a27af4b2d02825290cb43af16f24fe65",
        "c17a156e0a615f8c88e2727afb66cb53",
    ]


def test_other_code_than_the_pinned_gets_other_encoders(caption_study, monkeypatch):
    pinned = caption_study()[trainer].plan("mic").key
    monkeypatch.setattr(planning, "code_key", lambda *_: "edited")
    assert caption_study()[trainer].plan("mic").key != pinned


@pytest.mark.parametrize(
    ("step", "kind"),
    [(probes, "probes"), (generated_captions, "captions"), (dimension_curves, "subspaces")],
)
@pytest.mark.slow
def test_other_results_are_stored_under_their_code(own_study, here, monkeypatch, step, kind):
    small = {
        "sizes": [2],
        "steps": 1,
        "datasets": ["patches"],
        "network": {"image_px": 32, "channels": 4},
    }

    def stored():
        own_study(dimension=small)[step]
        return len([*here.glob(f"runs/_store/{kind}/*/[!.]*")])

    first = stored()
    assert stored() == first > 0
    monkeypatch.setattr(f"{step.function.__module__}.code_key", lambda *_: "edited")
    assert stored() == 2 * first


KEYS = """
import sys
import recap_lib.arch.study
from recap_lib.arch.steps import attention, dimension, probing, trainer
from recap_lib.core.code import ROOT, code_key

roots = trainer.pretrain_and_store, probing.probe_and_store
roots += attention.captioner.function, dimension.train_and_store
assert ROOT.parent.samefile(".") and not {"torch", "matplotlib"} & {*sys.modules}
for name, old, new in [
    ("models/training.py", "CLIP = 10", "CLIP = 11"),
    ("models/captioner.py", "nn.GELU()", "nn.ReLU()"),
    ("models/describing.py", "topk(min(beam,", "topk(min(1,"),
    ("models/probes.py", "128, 20", "64, 20"),
    ("plots.py", "MARKERS = ", "MARKERS = 2 * "),
]:
    before, file = [*map(code_key, roots)], ROOT / "arch" / name
    assert old in file.read_text(), name
    file.write_text(file.read_text().replace(old, new))
    print("".join("x" if code_key(root) != key else "." for root, key in zip(roots, before)))
"""


@pytest.mark.slow
def test_an_edit_changes_the_keys_of_what_runs_it_and_finding_them_loads_no_torch(here):
    shutil.copytree(ROOT / "recap_lib", "recap_lib")
    assert run(here, sys.executable, "-c", KEYS).split() == ["x.xx", "x.xx", "..xx", ".x..", "...."]
