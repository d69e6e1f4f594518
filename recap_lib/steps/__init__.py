"""A call for each step of a whole cohort. It first computes whatever it needs and finds missing,
and writes its files into the run folder. All of them live in the layers below."""

# ruff: noqa: F401
import sys

from recap_lib import arch
from recap_lib.analysis.ablations import ablation_tables, list_ablations, run_ablations
from recap_lib.analysis.audit.checks import run_audit
from recap_lib.analysis.audit.shortcuts import telling_ngrams
from recap_lib.analysis.audit.steering import steering_example, weight_on_lesions
from recap_lib.analysis.audit.verdict import readable, verdict
from recap_lib.analysis.efficiency import efficiency_table, measure_efficiency
from recap_lib.analysis.heatmaps import (
    NO_COORDS,
    ensemble_heatmaps,
    export_heatmap,
    heatmap,
    heatmap_cases,
    heatmap_model,
)
from recap_lib.analysis.interactive import tune_tissue, view_heatmap
from recap_lib.analysis.localisation import annotation_warnings, heatmap_scores
from recap_lib.analysis.projection import project, separation_table, views
from recap_lib.metrics import with_intervals
from recap_lib.publishing.opening import open_caption_study, open_prediction, open_study
from recap_lib.publishing.paper.collection import collections
from recap_lib.publishing.section import Section, show, show_figure
from recap_lib.study.cohort import (
    class_names,
    column_readings,
    is_synthetic,
    patients,
    report_warnings,
    reports,
    slide_table,
    whats_missing,
)
from recap_lib.study.embed import embed_slides, read_slide_features, slide_means
from recap_lib.study.examples import uses_tokens
from recap_lib.study.folds import example_patient, fold_warnings, folds, held_out_groups
from recap_lib.study.masks import mask_warnings
from recap_lib.study.per_slide import example_slide, problems
from recap_lib.study.precision import check_precision
from recap_lib.study.prediction import (
    NOT_FOR_DIAGNOSIS,
    ensemble,
    ensemble_scores,
    fold_models,
    prediction_warnings,
    run_models,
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
from recap_lib.survival import risk_curves
from recap_lib.tasks.survival import horizons

# The modules that released programs import from `steps`, by the package that has them now.
_MOVED = {
    "recap_lib": "arch",
    "recap_lib.analysis": "ablations audit efficiency heatmaps interactive projection",
    "recap_lib.publishing": "page paper provenance section tables",
    "recap_lib.study": "cohort embed examples image_encoder masks per_slide tissue tokens",
}
for _package, _names in _MOVED.items():
    for _home in (f"{_package}.{name}" for name in _names.split()):
        for _module in [key for key in sys.modules if f"{key}.".startswith(f"{_home}.")]:
            sys.modules[__name__ + _module.removeprefix(_package)] = sys.modules[_module]
