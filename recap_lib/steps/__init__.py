"""What the notebooks call. A step first computes whatever it needs and finds missing."""

from recap_lib import arch
from recap_lib.analysis.ablations import ablation_tables, list_ablations, run_ablations
from recap_lib.analysis.audit.checks import run_audit
from recap_lib.analysis.audit.shortcuts import telling_ngrams
from recap_lib.analysis.audit.steering import steering_example, weight_on_lesions
from recap_lib.analysis.audit.verdict import readable, verdict
from recap_lib.analysis.efficiency import efficiency_table, measure_efficiency
from recap_lib.analysis.heatmaps import (
    NO_COORDS,
    export_heatmap,
    heatmap,
    heatmap_cases,
    heatmap_model,
)
from recap_lib.analysis.interactive import tune_tissue, view_heatmap
from recap_lib.analysis.localisation import annotation_warnings, heatmap_scores
from recap_lib.analysis.projection import project, separation_table, views
from recap_lib.analysis.risk_groups import horizons, risk_curves
from recap_lib.metrics import with_intervals
from recap_lib.publishing.paper.collection import collections
from recap_lib.publishing.section import Section, show, show_figure
from recap_lib.study.cohort import (
    class_names,
    column_readings,
    fold_warnings,
    folds,
    is_synthetic,
    patients,
    report_warnings,
    reports,
    slide_table,
    whats_missing,
)
from recap_lib.study.embed import embed_slides, read_slide_features, slide_means
from recap_lib.study.examples import uses_tokens
from recap_lib.study.masks import mask_warnings
from recap_lib.study.per_slide import example_slide, problems
from recap_lib.study.precision import check_precision
from recap_lib.study.prediction import (
    NOT_FOR_DIAGNOSIS,
    ensemble,
    ensemble_heatmaps,
    ensemble_scores,
    open_prediction,
    prediction_warnings,
    what_is_applied,
)
from recap_lib.study.prompts import (
    example_patients,
    prompt_coverage,
    prompt_warnings,
    prompts,
    redactor,
    report_sections,
)
from recap_lib.study.scoring import held_out_groups
from recap_lib.study.tissue import (
    first_slide_with_tissue,
    mask_pictures,
    sample_patches,
    segment_slides,
    thumbnail,
    tile_slide,
)
from recap_lib.study.tokens import embed_prompts, read_prompt_tokens
from recap_lib.study.training import (
    comparisons,
    learning_curves,
    pairs_counted,
    predictions,
    scores,
    training_warnings,
    who_was_scored,
)
from recap_lib.study.workspace import CaptionStudy, Study, open_caption_study, open_study

__all__ = [
    "NOT_FOR_DIAGNOSIS",
    "NO_COORDS",
    "CaptionStudy",
    "Section",
    "Study",
    "ablation_tables",
    "annotation_warnings",
    "arch",
    "check_precision",
    "class_names",
    "collections",
    "column_readings",
    "comparisons",
    "efficiency_table",
    "embed_prompts",
    "embed_slides",
    "ensemble",
    "ensemble_heatmaps",
    "ensemble_scores",
    "example_patients",
    "example_slide",
    "export_heatmap",
    "first_slide_with_tissue",
    "fold_warnings",
    "folds",
    "heatmap",
    "heatmap_cases",
    "heatmap_model",
    "heatmap_scores",
    "held_out_groups",
    "horizons",
    "is_synthetic",
    "learning_curves",
    "list_ablations",
    "mask_pictures",
    "mask_warnings",
    "measure_efficiency",
    "open_caption_study",
    "open_prediction",
    "open_study",
    "pairs_counted",
    "patients",
    "prediction_warnings",
    "predictions",
    "problems",
    "project",
    "prompt_coverage",
    "prompt_warnings",
    "prompts",
    "read_prompt_tokens",
    "read_slide_features",
    "readable",
    "redactor",
    "report_sections",
    "report_warnings",
    "reports",
    "risk_curves",
    "run_ablations",
    "run_audit",
    "sample_patches",
    "scores",
    "segment_slides",
    "separation_table",
    "show",
    "show_figure",
    "slide_means",
    "slide_table",
    "steering_example",
    "telling_ngrams",
    "thumbnail",
    "tile_slide",
    "training_warnings",
    "tune_tissue",
    "uses_tokens",
    "verdict",
    "view_heatmap",
    "views",
    "weight_on_lesions",
    "what_is_applied",
    "whats_missing",
    "who_was_scored",
    "with_intervals",
]
