"""The pre-trained encoder on whole slides: the experiment that the paper leaves open."""

import pandas as pd

from recap_lib.arch.evaluated import slide_study
from recap_lib.arch.pretraining import NAMES, controls, finished, why_not
from recap_lib.arch.transfer import IMAGENET, baselines
from recap_lib.study.cohort import is_synthetic
from recap_lib.study.result import paired_differences
from recap_lib.study.training import results
from recap_lib.study.workspace import CaptionStudy, once


@once
def bridge_scores(study: CaptionStudy) -> pd.DataFrame:
    """bridge.csv: the cohort of `bridge.params`, cross-validated on each encoder's features.

    `<metric>_difference` is the row minus ImageNet's, in pairs. Empty if no cohort is named.
    """
    settings, studies, rows = study.settings, {}, []
    if settings.bridge.params:
        studies = {name: slide_study(study, encoder) for name, encoder in baselines(study).items()}
        wanted = (*controls(study), *(settings.bridge.methods or settings.pretrain.methods))
        for method, job in finished(study, [m for m in wanted if not why_not(study, m)]).items():
            studies[NAMES[method]] = slide_study(study, str(job.folder))
    for encoder, slides in studies.items():
        on_imagenet, metric = results(studies[IMAGENET]), slides.task.metric
        for model, result in results(slides).items():
            scores = {
                k: v for k, v in result.resampled.estimates.items() if k in ("accuracy", metric)
            }
            if encoder != IMAGENET and model in on_imagenet:
                differences = paired_differences(result, on_imagenet[model])
                paired = differences.estimates if differences else {}
                scores |= {f"{k}_difference": v for k, v in paired.items() if k == metric}
            rows += [(encoder, model, name, *estimate) for name, estimate in scores.items()]
    table = pd.DataFrame(rows, columns=["encoder", "model", "metric", "value", "low", "high"])
    study.write_table("bridge.csv", table)
    return table


def bridge_note(study: CaptionStudy) -> str:
    slides = slide_study(study, study.settings.transfer.imagenet)
    note = f"Out-of-fold scores on the cohort '{slides.cohort.name}', with 95% intervals."
    if not is_synthetic(slides):
        return note
    alike = ", and drawn from the same textures as the captioned images"
    return f"{note} Its slides are synthetic{alike if is_synthetic(study) else ''}."
