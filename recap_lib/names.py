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
    title: str  # in the paper's tables; starred if it may read the label in the text
    summary: str  # on the report's first screen
    line: str = "grey"  # in figures: a colour of plots.style, then perhaps a dash


# fmt: off
MODELS = {
    "linear": BuiltIn("recap_lib.mil.linear:MeanLinear", "Linear on mean features",
        "a linear model of the average patch", "black"),
    "archive": BuiltIn("recap_lib.mil.taught:ArchiveLinear", "Linear in the archive's space",
        "a linear model in a space that other patients' reports taught", "green :"),
    "mean": BuiltIn("recap_lib.mil.baselines:MeanPool", "Mean-pooling",
        "a small network in which all patches count alike", "sky"),
    "abmil": BuiltIn("recap_lib.mil.baselines:Abmil", "ABMIL",
        "learns which patches to attend to", "blue"),
    "mi_zero": BuiltIn("recap_lib.mil.zero_shot:MiZero", "MI-Zero",
        "matches patches to the classes' names, untrained"),
    "clam_sb": BuiltIn("recap_lib.mil.baselines:ClamSb", "CLAM-SB",
        "attention, with the top and bottom patches taught apart", "blue --"),
    "dsmil": BuiltIn("recap_lib.mil.baselines:Dsmil", "DS-MIL",
        "attends to what resembles the most telling patch", "blue :"),
    "transmil": BuiltIn("recap_lib.mil.baselines:TransMil", "TransMIL",
        "a transformer in which patches see each other", "blue -."),
    "image_top_k": BuiltIn("recap_lib.mil.baselines:ImageTopK", "Image-only top-k",
        "drops patches by the image alone", "sky --"),
    "recap": BuiltIn("recap_lib.mil.recap_fast:FastReCAP", "ReCAP",
        "the paper's model: the report chooses the patches", "orange"),
    "recap_printed": BuiltIn("recap_lib.mil.recap_fast:PrintedReCAP", "ReCAP, Eq. 4 unscaled",
        "recap as printed: bag and prompt sizes sway it", "orange --"),
    "recap_plus": BuiltIn("recap_lib.mil.recap_plus:RecapPlus", "recap_plus",
        "image attention, which the report can steer", "red"),
    "text_only": BuiltIn("recap_lib.mil.text:TextOnly", "Text-only*",
        "reads the report's words, and sees no image", "pink"),
    "vision_language": BuiltIn("recap_lib.mil.baselines:VisionLanguage", "Vision-language*",
        "abmil joined with the report's words", "green --"),
    "recap_fused": BuiltIn("recap_lib.mil.fusion:RecapFused", "recap_fused*",
        "recap_plus joined with the report's words", "green"),
    "clinical": BuiltIn("recap_lib.mil.clinical:Clinical", "Covariates",
        "the covariates alone, such as age and stage", "black :"),
    "clinical_slide": BuiltIn("recap_lib.mil.clinical:WithSlide", "Covariates and slide",
        "the covariates joined with the slide", "sky :"),
    "clinical_report": BuiltIn("recap_lib.mil.clinical:WithReport", "Covariates and report*",
        "the covariates joined with the report's words", "pink :"),
    "combined": BuiltIn("recap_lib.mil.clinical:Combined", "Combined*",
        "the covariates, the slide and any report, joined", "red --"),
}
# fmt: on

REFERENCE = "abmil"  # what every other model is compared with
TEXT_ONLY = "text_only"  # what measures a leak in the reports
CLINICAL = "clinical"  # what a slide must add to
MAJORITY = "majority"  # no model, but the guess that knows only the training targets
