"""What the slide and the report add to the covariates."""

from collections.abc import Mapping

import pandas as pd

from recap_lib.core.titles import column_title, listed
from recap_lib.names import CLINICAL, COMBINED, WITH_REPORT
from recap_lib.stats.intervals import Bootstrap
from recap_lib.steps.training.scoring import Evaluation

COLUMNS = ["model", "other", "metric", "value", "low", "high"]


def gain(with_covariates: Evaluation) -> pd.DataFrame:
    """gain.csv: each model minus `clinical`, on the same resamples. `combined` minus
    `clinical_report` is what the slide adds once the report is known too."""
    task, scored = with_covariates.task, with_covariates.scored
    pairs = [(name, CLINICAL) for name in scored if name != CLINICAL] + [(COMBINED, WITH_REPORT)]
    rows = [
        (model, other, metric, *estimate)
        for model, other in pairs
        if model in scored and other in scored
        for metric, estimate in (scored[model] - scored[other]).estimates.items()
        if metric in (task.metric, "auc", "brier", "mae")
    ]
    return with_covariates.marked(pd.DataFrame(rows, columns=COLUMNS))


def gain_in_words(scored: Mapping[str, Bootstrap], over: str = CLINICAL) -> str:
    """That of `combined`; "" if it cannot be scored."""
    if not {COMBINED, over} <= scored.keys():
        return ""
    if not (difference := (scored[COMBINED] - scored[over]).estimates.get(scored[over].metric)):
        return ""
    reading = "a gain" if difference.low > 0 else "no clear gain"
    return f"{difference}: {'a loss' if difference.high < 0 else reading}"


def describe_gain(with_covariates: Evaluation) -> list[str]:
    task, scored, bags = with_covariates.task, with_covariates.scored, with_covariates.bags
    if not bags.covariates.names:
        return ["To learn what the slide adds to age or stage, name them in cohort.covariates."]
    known = listed(map(column_title, bags.covariates.names), 12)
    if not (change := gain_in_words(scored)):
        return [
            f"The gain over {known} needs the models clinical and combined in the run, and enough "
            "patients to score them."
        ]
    alone, joined = (scored[name].scores[task.metric][0] for name in (CLINICAL, COMBINED))
    added = "slide and report" if with_covariates.models[COMBINED].reads_report() else "slide"
    sentences = [
        f"Adding the {added} to {known} takes the {task.metric_name} from {alone:.3f} to "
        f"{joined:.3f}. The difference is {change}."
    ]
    if beyond := gain_in_words(scored, WITH_REPORT):
        sentences.append(f"To covariates and report together, the slide adds {beyond}.")
    return sentences
