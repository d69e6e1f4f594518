"""The table of names: each built-in task and model, and where its class is.

It imports none of them, so params files are checked and figures drawn without torch.
"""

from typing import NamedTuple

TASKS = {
    "subtype": "recap_lib.tasks.subtype:Subtype",
    "survival": "recap_lib.tasks.survival:Survival",
    "ordinal": "recap_lib.tasks.ordinal:Ordinal",
    "regression": "recap_lib.tasks.regression:Regression",
}


class BuiltIn(NamedTuple):
    where: str
    title: str  # in figures and tables; the paper's star those that may read the label in the text
    summary: str  # on the report's first screen
    method: str  # in a methods paragraph, where the title takes the place of {}
    line: str = "grey"  # in figures: a colour of plots.style, then perhaps a dash


RAHMAN = "Rahman, Chellappa and Baras"
STACKED = "a stack of ridge regressions on the covariates and"
# fmt: off
MODELS = {
    "linear": BuiltIn("recap_lib.mil.linear:MeanLinear", "Linear on mean features",
        "a linear model of the average patch",
        "ridge regression on the mean feature vector ({}; Hoerl and Kennard, 1970)", "black"),
    "archive": BuiltIn("recap_lib.mil.taught:ArchiveLinear", "Linear in the archive's space",
        "a linear model in a space that other patients' reports taught",
        "ridge regression on the canonical variates of training slides and their reports "
        "({}; Hotelling, 1936)", "green :"),
    "mean": BuiltIn("recap_lib.mil.baselines:MeanPool", "Mean-pooling",
        "a small network in which all patches count alike",
        "a neural network that averages its patches ({})", "sky"),
    "abmil": BuiltIn("recap_lib.mil.baselines:Abmil", "ABMIL",
        "learns which patches to attend to",
        "attention-based multiple instance learning ({}; Ilse et al., 2018)", "blue"),
    "mi_zero": BuiltIn("recap_lib.mil.zero_shot:MiZero", "MI-Zero",
        "matches patches to the classes' names, untrained",
        "zero-shot classification by class prompts ({}; Lu et al., 2023)"),
    "clam_sb": BuiltIn("recap_lib.mil.baselines:ClamSb", "CLAM-SB",
        "attention, with the top and bottom patches taught apart",
        "clustering-constrained attention ({}; Lu et al., 2021)", "blue --"),
    "dsmil": BuiltIn("recap_lib.mil.baselines:Dsmil", "DS-MIL",
        "attends to what resembles the most telling patch",
        "dual-stream multiple instance learning ({}; Li et al., 2021)", "blue :"),
    "transmil": BuiltIn("recap_lib.mil.baselines:TransMil", "TransMIL",
        "a transformer in which patches see each other",
        "a transformer over the patches ({}; Shao et al., 2021)", "blue -."),
    "image_top_k": BuiltIn("recap_lib.mil.baselines:ImageTopK", "Image-only top-k",
        "drops patches by the image alone",
        f"patch selection by self-attention ({{}}; {RAHMAN})", "sky --"),
    "recap": BuiltIn("recap_lib.mil.recap_fast:FastReCAP", "ReCAP",
        "the paper's model: the report chooses the patches",
        f"report-conditioned attentive patching ({{}}; {RAHMAN})", "orange"),
    "recap_printed": BuiltIn("recap_lib.mil.recap_fast:PrintedReCAP", "ReCAP, Eq. 4 unscaled",
        "the paper's model as printed: bag and prompt sizes sway it",
        f"report-conditioned attentive patching as published ({{}}; {RAHMAN})", "orange --"),
    "recap_plus": BuiltIn("recap_lib.mil.recap_plus:RecapPlus", "ReCAP+",
        "image attention, which the report can steer",
        f"attention pooling that the report steers ({{}}; after {RAHMAN})", "red"),
    "text_only": BuiltIn("recap_lib.mil.text:TextOnly", "Text-only*",
        "reads the report's words, and sees no image",
        "ridge regression on the report's TF-IDF weights ({}; Salton and Buckley, 1988)", "pink"),
    "vision_language": BuiltIn("recap_lib.mil.baselines:VisionLanguage", "Vision-language*",
        "image attention, joined with the report's words",
        "attention pooling joined with an embedding of the report ({}; after Ilse et al., 2018)",
        "green --"),
    "recap_fused": BuiltIn("recap_lib.mil.fusion:RecapFused", "ReCAP+ with words*",
        "steered attention, joined with the report's words",
        "late fusion of report-steered attention with a regression on the report's words ({})",
        "green"),
    "clinical": BuiltIn("recap_lib.mil.clinical:Clinical", "Covariates",
        "the covariates alone, such as age and stage",
        "ridge regression on the covariates ({})", "black :"),
    "clinical_slide": BuiltIn("recap_lib.mil.clinical:WithSlide", "Covariates and slide",
        "the covariates joined with the slide",
        f"{STACKED} the mean feature vector ({{}}; Wolpert, 1992)", "sky :"),
    "clinical_report": BuiltIn("recap_lib.mil.clinical:WithReport", "Covariates and report*",
        "the covariates joined with the report's words",
        f"{STACKED} the report's topics ({{}}; Wolpert, 1992)", "pink :"),
    "combined": BuiltIn("recap_lib.mil.clinical:Combined", "Combined*",
        "the covariates, the slide and any report, joined",
        f"{STACKED} the mean feature vector{{reports}} ({{}}; Wolpert, 1992)", "red --"),
}
# fmt: on

REFERENCE = "abmil"  # what every other model is compared with
TEXT_ONLY = "text_only"  # what measures a leak in the reports
CLINICAL = "clinical"  # what a slide must add to
COMBINED, WITH_SLIDE, WITH_REPORT = "combined", "clinical_slide", "clinical_report"
MAJORITY = "majority"  # no model, but the guess that knows only the training targets
