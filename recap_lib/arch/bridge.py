"""The pre-trained encoder on whole slides: the experiment that the paper leaves open."""

from typing import Any

import pandas as pd

from recap_lib.arch.pretraining import NAMES, finished, why_not
from recap_lib.arch.transfer import IMAGENET
from recap_lib.errors import RecapError
from recap_lib.metrics import estimate
from recap_lib.params import load_params
from recap_lib.study.cohort import is_synthetic
from recap_lib.study.result import paired_differences
from recap_lib.study.training import results
from recap_lib.study.workspace import CaptionStudy, Study, once


def _slide_study(study: CaptionStudy, encoder: str) -> Study:
    bridge = study.settings.bridge
    settings: dict[str, Any] = {
        "output": study.settings.output,
        "compute": study.settings.compute.model_dump(),
        "encoder": {"image": encoder, "precision": "fp32"},
        "train": {"models": bridge.models},
    }
    params = load_params(bridge.params or "", settings)
    if not params.cohort.embeds:
        raise RecapError(
            f"bridge.params: {bridge.params} gives features, and an encoder needs slides. "
            "Name a params file with cohort.slides."
        )
    return Study(params, publishes=False)


@once
def bridge_scores(study: CaptionStudy) -> pd.DataFrame:
    """bridge.csv: the cohort of `bridge.params`, cross-validated on each encoder's features.

    `<metric>_difference` is the row minus ImageNet's, in pairs. Empty if no cohort is named.
    """
    settings, studies, rows = study.settings, {}, []
    if settings.bridge.params:
        studies[IMAGENET] = _slide_study(study, settings.transfer.imagenet)
        wanted = ("random", *(settings.bridge.methods or settings.pretrain.methods))
        for method, job in finished(study, [m for m in wanted if not why_not(study, m)]).items():
            studies[NAMES[method]] = _slide_study(study, str(job.folder))
    for encoder, slides in studies.items():
        baselines, metric = results(studies[IMAGENET]), slides.task.metric
        for model, result in results(slides).items():
            scores = {k: result.resampled[k] for k in ("accuracy", metric) if k in result.resampled}
            if encoder != IMAGENET and model in baselines:
                differences = paired_differences(result, baselines[model])
                scores |= {f"{k}_difference": v for k, v in differences.items() if k == metric}
            rows += [(encoder, model, name, *estimate(values)) for name, values in scores.items()]
    table = pd.DataFrame(rows, columns=["encoder", "model", "metric", "value", "low", "high"])
    study.write_table("bridge.csv", table)
    return table


def bridge_note(study: CaptionStudy) -> str:
    slides = _slide_study(study, study.settings.transfer.imagenet)
    note = f"Out-of-fold scores on the cohort '{slides.cohort.name}', with 95% intervals."
    if not is_synthetic(slides):
        return note
    alike = ", and drawn from the same textures as the captioned images"
    return f"{note} Its slides are synthetic{alike if is_synthetic(study) else ''}."
