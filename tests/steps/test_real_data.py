"""Real slides, reports and patients. Skipped where the data is absent."""

import re

import pandas as pd
import pipeline
import pytest
from conftest import ROOT
from rapidfuzz import fuzz, process

import recap_lib as rl
from recap_lib.params import load_params


def tcga(name, real_data, output, **settings):
    """A third of the cohort."""
    params = load_params(ROOT / f"params/tcga_{name}_hipt.yaml", settings).model_dump()
    for key in ("table", "features", "reports"):
        params["cohort"][key] = str(real_data / params["cohort"][key].removeprefix("data/"))
    table = pd.read_csv(params["cohort"]["table"], dtype=str)
    table[table["case_id"].isin(table["case_id"].unique()[::3])].to_csv(
        output / "t.csv", index=False
    )
    params["cohort"]["table"] = str(output / "t.csv")
    return rl.open_study(
        params["cohort"], params["settings"] | {"output": str(output), "compute": {}}
    )


@pytest.mark.slow
def test_real_slides_give_patches_or_a_reason(real_data, here):
    expected = {
        "CMU-1-Small-Region": (25, 65),
        "dicom_cmu1_small_region": "All of it was taken for tissue",
        "CMU-0-small": (20, 150),
        "tcga-cr-7395-01a-01-ts1": "does not state its resolution",
        "dicom_camelyon_jpeg": "mpp of 28.97",
        "test3-DAPI": "fluorescence",
        "small": "too small",
        "small_dicom": "cannot read",
        "smalltif": "1 colour plane",
    }
    (here / "t.csv").write_text("slide_id,case_id\n" + "".join(f"{name},1\n" for name in expected))
    study = rl.open_study({"name": "real", "table": "t.csv", "slides": str(real_data / "slides")})
    for row in pipeline.grids(study).table.itertuples():
        if isinstance(outcome := expected[row.slide_id], str):
            assert outcome in row.reason + row.note
        else:
            assert outcome[0] <= row.patches <= outcome[1], row.slide_id


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rcc", "nsclc", "brca"])
def test_no_real_prompt_holds_a_code_or_a_class_name(real_data, tmp_path, name):
    names = ["adenocarcinoma", "squamous", "ductal", "lobular", "papillary", "chromophobe"]
    banned = r"tcga|uuid|\b[89]\d{3} ?/ ?\d\b|\bc\d\d\.\d|\bpt[1-4]"
    banned += r"|(?<!nu)clear.?cell|\b(?:[dl]cis|i[dl]c|\w*rcc|luad|lusc)\b"
    for source, least in (("microscopic", 0.05), ("morphology", 0.75)):
        prompts = pipeline.prompts(tcga(name, real_data, tmp_path, prompt={"source": source})).table
        assert (prompts["description"] != "").mean() > least
        text = " ".join(prompts["prompt"]).lower()
        assert re.findall(banned, text) == []
        words = {*re.findall(r"[a-z]+", text)} - {"capillary", "papilla"}
        assert [
            w for w in words if process.extractOne(w, names, scorer=fuzz.ratio, score_cutoff=85)
        ] == []


@pytest.mark.slow
def test_abmil_reaches_its_auc_on_real_kidneys(real_data, tmp_path):
    train = {"models": ["abmil"], "steps": 60, "seeds": 1}
    scores = pipeline.training(tcga("rcc", real_data, tmp_path, train=train)).scores
    assert scores.set_index(["model", "metric"]).at[("abmil", "auc"), "value"] > 0.95
