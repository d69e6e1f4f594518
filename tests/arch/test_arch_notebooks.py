"""Notebooks 21 to 25, each executed once."""

import nbformat
import pytest
import yaml
from captioned import save_resnet
from conftest import ROOT
from making import read_csv
from PIL import Image

from recap_lib.cli import main
from recap_lib.demo.textures import texture
from recap_lib.steps.data.encoder import StoredEncoder

SMALL = {"image_px": 32, "channels": 4}
SETTINGS = {
    "network": SMALL,
    "captioner": {"width": 8},
    "cpc": {"grid": 3},
    "pretrain": {"steps": 2, "batch_images": 4},
    "probe": {"steps": 2, "width": 4, "dropouts": 0},
    "transfer": {"imagenet": "resnet"},
    "bridge": {"params": "slides.yaml", "methods": "mic", "models": "linear"},
    "describe": {"words": "fat", "bags": 1},
    "dimension": {"sizes": [2, 8], "network": SMALL, "steps": 2, "datasets": "bags,stroma,glands"},
}


def execute(notebook, **parameters):
    """In this process: a kernel for each would spend most of its time importing torch."""
    names = {}
    for cell in nbformat.read(notebook, 4).cells:
        if "parameters" in cell.metadata.get("tags", ()):
            names |= parameters
        elif cell.cell_type == "code":
            exec(cell.source, names)


def write_slides(folder):
    """Twelve small pictures of tissue, in two classes."""
    (folder / "s").mkdir()
    for i in range(12):
        rgb = texture("sheets", ("clear", "oncocytic")[i % 2])[20 * i :, 20 * i :][:256, :256]
        Image.fromarray(rgb).save(folder / f"s/{i}.png")
    rows = [f"{i},p{i},{'ab'[i % 2]}" for i in range(12)]
    (folder / "t.csv").write_text("\n".join(["slide_id,case_id,label", *rows]))
    cohort = {"name": "slides", "table": "t.csv", "slides": "s", "mpp": 2}
    params = {"cohort": cohort, "settings": {"folds": {"k": 2}, "patches": {"size": 64, "mpp": 2}}}
    (folder / "slides.yaml").write_text(yaml.safe_dump(params))


@pytest.mark.slow
def test_the_arch_track_runs_from_generated_images_to_figures_and_slides(here, capsys, monkeypatch):
    monkeypatch.setattr(StoredEncoder, "prefers_export", False)  # three exports take long
    save_resnet(here / "resnet")
    write_slides(here)
    cohort = {"name": "bags", "task": "captioning", "synthetic": {"bags": 20, "patches": 40}}
    (here / "a.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": SETTINGS}))
    assert not main(["run", "a.yaml", "caption_bags"])
    assert not main(["run", "a.yaml", "caption_bags", "--set", "cohort.title=Bags"])
    assert "21_caption_bags is up to date" in capsys.readouterr().out
    for notebook in sorted(ROOT.glob("notebooks/2[2-5]_*.ipynb")):
        execute(notebook, cohort="a.yaml", settings={})
    assert not main(["figures"])
    out, ran = here / "figures/bags", here / "runs/bags"
    table = read_csv(out / "table1.csv").set_index("Dataset (classes)")
    assert list(table)[1:] == ["I-L", "I-L-O", "I-B", "Random", "SS", "MTL", "MIC", "MTL+MIC"]
    probes = read_csv(ran / "probes.csv").set_index(["dataset", "features", "depth", "hidden"])
    assert len(probes) == 3 * (5 + 5) * 3
    accuracy = probes.at[("stroma", "MIC", 5, 0), "accuracy"]
    assert table.at["stroma (3)", "MIC"].startswith(f"{100 * accuracy:.1f} (")
    assert "not expected to beat ImageNet. Synthetic data." in (out / "table1.md").read_text()
    assert {file.stem for file in out.glob("*.pdf")} >= {"fig3_1", "fig4", "fig6", "fig7"}
    summary = (ran / "figures/25_intrinsic_dimension_fig6_summary.md").read_text()
    assert (out / "fig6_summary.md").read_text().endswith(summary)  # rounded alike
    bridge = read_csv(ran / "bridge.csv").set_index(["encoder", "metric"])["value"]
    gain = bridge["MIC", "auc"] - bridge["ImageNet", "auc"]
    assert bridge["MIC", "auc_difference"] == pytest.approx(gain)
    assert {*read_csv(ran / "dimension.csv")["metric"]} == {"accuracy", "panoptic quality", "CIDEr"}
    assert (ran / "report.html").read_text().count("<h2 id") == 5
