"""What the notebooks call. A step first computes whatever it needs and finds missing."""

from recap_lib.steps import arch
from recap_lib.steps.ablations import ablation_tables, list_ablations, run_ablations
from recap_lib.steps.audit.checks import run_audit
from recap_lib.steps.audit.shortcuts import telling_ngrams
from recap_lib.steps.audit.steering import steering_example, weight_on_lesions
from recap_lib.steps.audit.verdict import readable, verdict
from recap_lib.steps.cohort import (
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
from recap_lib.steps.efficiency import efficiency_table, measure_efficiency
from recap_lib.steps.embed import embed_slides, read_slide_features, slide_means
from recap_lib.steps.examples import uses_tokens
from recap_lib.steps.heatmaps import (
    NO_COORDS,
    export_heatmap,
    heatmap,
    heatmap_cases,
    heatmap_model,
)
from recap_lib.steps.interactive import tune_tissue, view_heatmap
from recap_lib.steps.localisation import annotation_warnings, heatmap_scores
from recap_lib.steps.masks import mask_warnings
from recap_lib.steps.paper.collection import collections
from recap_lib.steps.per_slide import example_slide, problems
from recap_lib.steps.precision import check_precision
from recap_lib.steps.predict import (
    NOT_FOR_DIAGNOSIS,
    ensemble,
    ensemble_heatmaps,
    ensemble_scores,
    open_prediction,
    prediction_warnings,
    what_is_applied,
)
from recap_lib.steps.projection import project, separation_table, views
from recap_lib.steps.prompting import (
    example_patients,
    prompt_coverage,
    prompt_warnings,
    prompts,
    redactor,
    report_sections,
)
from recap_lib.steps.risk_groups import horizons, risk_curves
from recap_lib.steps.scoring import held_out_groups
from recap_lib.steps.section import Section, show, show_figure
from recap_lib.steps.study import CaptionStudy, Study, open_caption_study, open_study
from recap_lib.steps.tables import with_intervals
from recap_lib.steps.tissue import (
    first_slide_with_tissue,
    mask_pictures,
    sample_patches,
    segment_slides,
    thumbnail,
    tile_slide,
)
from recap_lib.steps.tokens import embed_prompts, read_prompt_tokens
from recap_lib.steps.train import (
    comparisons,
    learning_curves,
    pairs_counted,
    predictions,
    scores,
    training_warnings,
    who_was_scored,
)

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
