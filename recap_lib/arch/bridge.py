"""Step 23: the pre-trained encoder on whole slides, the experiment that the paper leaves open."""

from typing import Any

import pandas as pd

from recap_lib import metrics
from recap_lib.arch.pretraining import NAMES, finished, why_not
from recap_lib.arch.transfer import IMAGENET
from recap_lib.errors import RecapError
from recap_lib.params import load_params
from recap_lib.study.cohort import is_synthetic
from recap_lib.study.scoring import held_out_groups, resampled_scores
from recap_lib.study.training import predictions
from recap_lib.study.workspace import CaptionStudy, Study, once


def _slide_study(study: CaptionStudy, encoder: str) -> Study:
    own = study.settings
    settings: dict[str, Any] = {"output": own.output, "compute": own.compute.model_dump()}
    settings |= {
        "encoder": {"image": encoder, "precision": "fp32"},
        "train": {"models": own.bridge.models},
    }
    params = load_params(own.bridge.params or "", settings)
    if not params.cohort.embeds:
        raise RecapError(
            f"bridge.params: {own.bridge.params} gives features, and an encoder needs slides. "
            "Name a params file with cohort.slides."
        )
    return Study(params, publishes=False)


@once
def bridge_scores(study: CaptionStudy) -> pd.DataFrame:
    """bridge.csv: the cohort of `bridge.params`, cross-validated on each encoder's features.

    `<metric>_difference` is the row less ImageNet's, in pairs. Empty if no cohort is named.
    """
    own, rows = study.settings, []
    studies = {IMAGENET: _slide_study(study, own.transfer.imagenet)} if own.bridge.params else {}
    wanted = own.bridge.methods or own.pretrain.methods
    methods = [method for method in ("random", *wanted) if studies and not why_not(study, method)]
    for method, job in finished(study, methods).items():
        studies[NAMES[method]] = _slide_study(study, str(job.folder))
    base = {}
    for encoder, slides in studies.items():
        for model, predicted in predictions(slides).groupby("model", sort=False):
            found = resampled_scores(predicted, own.seed, groups=held_out_groups(slides))
            cases = list(predicted["case_id"])
            metric = metrics.headline_among(found)
            values = {name: found[name] for name in ("accuracy", metric) if name in found}
            if encoder == IMAGENET and metric in found:
                base[model] = cases, found[metric]
            elif metric in found and model in base and base[model][0] == cases:
                values[f"{metric}_difference"] = found[metric] - base[model][1]
            rows += [(encoder, model, name, *metrics.estimate(v)) for name, v in values.items()]
    table = pd.DataFrame(rows, columns=["encoder", "model", "metric", "value", "low", "high"])
    study.write_table("bridge.csv", table)
    return table


def bridge_note(study: CaptionStudy) -> str:
    slides = _slide_study(study, study.settings.transfer.imagenet)
    said = f"Out-of-fold scores on the cohort '{slides.cohort.name}', with 95% intervals."
    if is_synthetic(slides):
        said += " Its slides are synthetic"
        said += (
            ", and drawn from the same textures as the captioned images" * is_synthetic(study) + "."
        )
    return said
