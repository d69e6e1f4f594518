"""Record a release's params keys and what it writes, for `test_released.py` to hold later code to.

    PYTHONPATH=<a checkout of the release> python tests/released/record.py <its commit>

A record is never made again: a new release gets a folder of its own. All its data is generated.
"""

import json
import os
import shutil
import string
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import yaml

HERE = Path(__file__).resolve().parent
MODELS = ["mean", "abmil", "clam_sb", "dsmil", "transmil", "image_top_k", "mi_zero", "text_only"]
MODELS += ["vision_language", "recap", "recap_plus", "recap_fused"]


def params_keys():
    from recap_lib.params import CaptionParams, Params
    from recap_lib.params.load import _keys

    return {"Params": [*_keys(Params)], "CaptionParams": [*_keys(CaptionParams)]}


def save_encoder():
    import torch
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPTokenizer

    letters = list(string.ascii_lowercase + string.digits + string.punctuation)
    pieces = [*letters, *(f"{a}</w>" for a in letters), "<|startoftext|>", "<|endoftext|>"]
    CLIPTokenizer(vocab={p: i for i, p in enumerate(pieces)}, merges=[]).save_pretrained("clip")
    CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16).save_pretrained("clip")
    tower = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    text = {"hidden_size": 12, "vocab_size": len(pieces), "bos_token_id": 0, "eos_token_id": 2}
    vision = {"hidden_size": 16, "image_size": 16, "patch_size": 8}
    torch.manual_seed(0)
    config = CLIPConfig(text_config=tower | text, vision_config=tower | vision, projection_dim=8)
    CLIPModel(config).save_pretrained("clip")


def write_cohort(name, numbers):
    from making import tissue_image, write_slide

    slides, reports = ["slide_id,case_id,label,age,sex,hospital,time_days,event"], ["case_id,text"]
    for i in numbers:
        image = tissue_image(384, 256, (0, 0, 192 + 64 * (i % 4), 256))
        image[..., 1] -= np.uint8(40 * (i % 2) + i) * (image[..., 1] < 200)
        write_slide(Path(f"{name}/s{i}.svs"), image, levels=(1,))
        label, sex, cells = (("pale", "F", "Sheets"), ("dark", "M", "Nests"))[i % 2]
        outcome = f"{2500 - 2000 * (i % 2) + 10 * i},{int(i % 4 > 0)}"
        slides.append(f"s{i},p{i},{label},{50 + i},{sex},site {i % 3},{outcome}")
        if i % 5:
            reports.append(f"p{i},MICROSCOPIC DESCRIPTION: {cells} of cells with fine chromatin.")
    Path(f"{name}.csv").write_text("\n".join(slides))
    Path(f"{name}_reports.csv").write_text("\n".join(reports))
    return {"name": name, "table": f"{name}.csv", "slides": name, "reports": f"{name}_reports.csv"}


def write_params():
    old, new = write_cohort("old", range(16)), write_cohort("new", range(16, 19))
    train = {"models": MODELS, "steps": 10, "batch_size": 4, "width": 4, "learning_rate": 0.02}
    settings = {
        "patches": {"size": 64},
        "encoder": {"image": "clip", "text": "clip"},
        "text": {"max_tokens": 64},
        "folds": {"k": 2},
        "train": train,
        "ablations": {"tables": [2]},
        "efficiency": {"patches": 64, "width": 8},
    }
    survival = train | {"models": ["abmil", "recap", "recap_fused"]}
    imported = {"name": "imported", "table": "old.csv", "features": "exported"}
    network = {"image_px": 32, "channels": 4}
    arch = {
        "network": network,
        "captioner": {"width": 8},
        "pretrain": {"methods": ["mic"], "steps": 2, "batch_images": 4},
        "probe": {"steps": 2, "width": 4, "dropouts": 0},
        "transfer": {"imagenet": "mic"},
        "dimension": {"sizes": [2, 8], "datasets": ["stroma"], "network": network, "steps": 2},
    }
    bags = {"name": "bags", "task": "captioning", "synthetic": {"bags": 20, "patches": 40}}
    files = {
        "subtype": (old, settings),
        "survival": (
            old | {"name": "survival", "task": "survival"},
            settings | {"train": survival},
        ),
        "imported": (imported, settings | {"train": train | {"models": ["abmil"]}}),
        "new": (new, {"predict": {"run": "runs/old"}}),
        "arch": (bags, arch),
    }
    for name, (cohort, chosen) in files.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": chosen}))


def write_study(checkout):
    """In the working directory: inputs, finished runs with their store, and what they predict."""
    from recap_lib import steps
    from recap_lib.cli import main

    save_encoder()
    write_params()
    for part in ("notebooks", "params"):
        shutil.copytree(checkout / part, f"shipped/{part}")
    assert main(["run", "subtype.yaml", "tissue", "train", "heatmaps"]) == 0
    shutil.copytree("runs/old/features", "exported")
    for name in ("survival", "imported"):
        steps.predictions(steps.open_study(f"{name}.yaml"))
    steps.arch.encoders(steps.open_caption_study("arch.yaml", {"output": "scratch"}))
    shutil.copytree("scratch/bags/encoders/mic", "mic")

    Path("expected").mkdir()
    for run in ("old", "survival"):
        new = {"predict": {"run": f"runs/{run}"}, "output": "scratch"}
        steps.ensemble(steps.open_prediction("new.yaml", new)).to_csv(f"expected/{run}.csv")
    study = steps.open_study("subtype.yaml", {"encoder": {"image": "mic"}, "output": "scratch"})
    np.save("expected/mic.npy", steps.read_slide_features(study, "s1")[0])
    # These hold this machine's paths, or are large and made again when they are needed.
    for folder in ("scratch", "runs/_store/digests", "runs/_store/exports", "runs/old/notebooks"):
        shutil.rmtree(folder)
    for file in (*Path("runs/old/figures").glob("*.pdf"), Path("runs/old/report.html")):
        file.unlink()
    for file in Path("runs/old/figures").glob("0*.png"):
        file.unlink()
    for file in Path("runs").glob("*/trained.json"):
        file.write_text(file.read_text().replace(str(Path.cwd()), "/elsewhere"))


def write_clinical_study(checkout):
    """A run with covariates and reports, on features, and what it predicts."""
    import pandas as pd
    from making import write_bags

    from recap_lib import steps

    random = np.random.default_rng(0)
    ill = random.integers(2, size=70)
    table = pd.DataFrame(
        {"label": np.take(["well", "ill"], ill), "age": 50 + random.integers(20, size=70)}
    )
    table["invasion"] = np.take(["N", "Suspected", "Y"], ill + random.integers(2, size=70))
    table["size"] = (2 + ill + random.uniform(0, 3, 70)).round(1)
    words = np.take(["Nests", "Sheets", "Cords"], ill + random.integers(2, size=70))
    table["text"] = [f"Microscopic description: {word} of cells." for word in words]
    table.loc[:5, "text"] += " Zanzibar cells are seen."
    write_bags(Path(), table, random.normal(size=(70, 2, 4)) + ill[:, None, None])
    table = pd.read_csv("slides.csv")
    cohort = {"features": "features", "reports": "slides.csv", "covariates": ["invasion", "size"]}
    settings = {"folds": {"k": 2}, "train": {"models": ["clinical", "combined", "text_only"]}}
    for name, rows in (("clinical", table[:60]), ("new", table[60:])):
        rows.to_csv(f"{name}.csv", index=False)
        params = {"cohort": cohort | {"name": name, "table": f"{name}.csv"}, "settings": settings}
        Path(f"{name}.yaml").write_text(yaml.safe_dump(params))
    steps.predictions(steps.open_study("clinical.yaml"))
    new = {"predict": {"run": "runs/clinical"}, "output": "scratch"}
    steps.ensemble(steps.open_prediction("new.yaml", new)).to_csv("expected.csv", index=False)
    for folder in ("scratch", "runs/_store/digests", "runs/_store/features"):
        shutil.rmtree(folder)
    shutil.rmtree("runs/clinical/features")


STUDIES = {"c5b4854": write_study, "6da83b8": write_clinical_study}


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    import recap_lib

    sys.path.append(str(HERE.parent))
    (target := HERE / sys.argv[1]).mkdir()
    (target / "params_keys.json").write_text(json.dumps(params_keys(), indent=0) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        STUDIES[target.name](Path(recap_lib.__file__).parent.parent)
        with tarfile.open(target / "study.tar.xz", "w:xz") as archive:
            archive.add(".", filter=anonymous)
