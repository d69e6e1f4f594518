"""A call for each step of a whole cohort. It first computes whatever it needs and finds missing,
and writes its files into the run folder. All of them live in the layers below."""

# ruff: noqa: F401
from recap_lib import arch
from recap_lib.analysis.ablations import ablation_tables, list_ablations, run_ablations
from recap_lib.analysis.audit.checks import run_audit
from recap_lib.analysis.audit.shortcuts import telling_ngrams
from recap_lib.analysis.audit.steering import steering_example, weight_on_lesions
from recap_lib.analysis.audit.verdict import readable, verdict
from recap_lib.analysis.classes import class_scores
from recap_lib.analysis.efficiency import efficiency_table, measure_efficiency
from recap_lib.analysis.flow import patient_flow
from recap_lib.analysis.gain import describe_gain, gain
from recap_lib.analysis.hazards import adjusted_hazards, slide_result
from recap_lib.analysis.heatmaps import (
    NO_COORDS,
    ensemble_heatmaps,
    export_heatmap,
    heatmap,
    heatmap_cases,
    heatmap_model,
)
from recap_lib.analysis.interactive import tune_tissue, view_heatmap
from recap_lib.analysis.labels import (
    class_mentions,
    commonest_diagnoses,
    describe_labels,
    disagreements,
    label_accuracy,
    label_coverage,
    third_opinion,
)
from recap_lib.analysis.localisation import annotation_warnings, heatmap_scores
from recap_lib.analysis.manuscript import methods_paragraph
from recap_lib.analysis.projection import project, separation_table, views
from recap_lib.analysis.validation import (
    subgroup_scores,
    subgroup_table,
    subgroups,
    threshold_scores,
    threshold_table,
)
from recap_lib.publishing.opening import open_caption_study, open_prediction, open_study
from recap_lib.publishing.paper.collection import collections
from recap_lib.publishing.section import Section, show, show_figure
from recap_lib.stats.metrics import with_intervals
from recap_lib.stats.survival import risk_curves
from recap_lib.study.cohort import (
    all_reports,
    class_names,
    column_readings,
    is_synthetic,
    patients,
    report_warnings,
    reports,
    slide_table,
    whats_missing,
)
from recap_lib.study.covariates import covariate_readings, covariate_warnings, covariates
from recap_lib.study.embed import embed_slides, read_slide_features, slide_means
from recap_lib.study.examples import uses_tokens
from recap_lib.study.folds import example_patient, fold_warnings, folds, held_out_groups
from recap_lib.study.labels import label_table, label_warnings, labels_are_read, write_labels
from recap_lib.study.masks import mask_warnings
from recap_lib.study.newcomers import newcomers
from recap_lib.study.pale import pale_warnings
from recap_lib.study.per_slide import example_slide, problems
from recap_lib.study.precision import check_precision
from recap_lib.study.prediction import (
    NOT_FOR_DIAGNOSIS,
    ensemble,
    ensemble_scores,
    fold_models,
    prediction_warnings,
    run_models,
    scored_rows,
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
from recap_lib.study.thresholds import locked_thresholds, study_cut
from recap_lib.study.tissue import (
    first_slide_with_tissue,
    mask_pictures,
    open_slide,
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
    results,
    scores,
    training_warnings,
    who_was_scored,
)
from recap_lib.study.workspace import CaptionStudy, Study
from recap_lib.tasks.survival import horizons
