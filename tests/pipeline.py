"""The steps behind the notebooks' own. Calling one writes its files, and draws nothing."""

# ruff: noqa: F401
from recap_lib.steps.analysis.ablations import ablation_table
from recap_lib.steps.analysis.audit.auditing import audit_table
from recap_lib.steps.analysis.heatmaps.drawing import chosen_maps
from recap_lib.steps.analysis.heatmaps.slide_maps import canvas
from recap_lib.steps.analysis.labels import third_opinion
from recap_lib.steps.analysis.projection import projections
from recap_lib.steps.analysis.review.reviewing import external_review, internal_review
from recap_lib.steps.analysis.summary import prediction_summary, training_summary
from recap_lib.steps.data.bags import bags
from recap_lib.steps.data.covariates import covariates
from recap_lib.steps.data.encoder import image_encoder
from recap_lib.steps.data.features import features
from recap_lib.steps.data.folds import drawn_folds, folds
from recap_lib.steps.data.labels import labels
from recap_lib.steps.data.patients import patients
from recap_lib.steps.data.prompts import prompts
from recap_lib.steps.data.slides import pixels
from recap_lib.steps.data.table import slide_table
from recap_lib.steps.data.tissue import grids
from recap_lib.steps.data.tokens import tokens
from recap_lib.steps.prediction.ensemble import ensemble
from recap_lib.steps.training.experiment import experiment
from recap_lib.steps.training.training import lineup, training


def review(study):
    return (external_review if study.settings.predict.run else internal_review)(study)
