"""What the slide and the report add to the covariates."""

from collections.abc import Mapping

import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.names import CLINICAL
from recap_lib.stats.intervals import Bootstrap
from recap_lib.stats.metrics import Estimate
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.steps.training.training import Training

COMBINED, WITH_SLIDE, WITH_REPORT = "combined", "clinical_slide", "clinical_report"
COLUMNS = ["model", "other", "metric", "value", "low", "high"]


def with_covariates(training: Training) -> dict[str, Bootstrap]:
    """The scores of the models that read covariates. The built-in ones are fitted if need be."""
    if not training.bags.covariates.columns:
        return {}
    experiment, reads_reports = training.lineup.experiment, training.bags.patients.may_read_reports
    names = [CLINICAL, *[WITH_SLIDE, WITH_REPORT] * reads_reports, COMBINED]
    results = {name: training.results.get(name) or planned(experiment, name) for name in names}
    results |= training.results
    experiment.fit(job for result in results.values() for job in result.all_jobs)
    return {n: r.resampled for n, r in results.items() if r.recipe.model.reads_any("covariates")}


def gain(evaluation: Evaluation, scored: Mapping[str, Bootstrap]) -> pd.DataFrame:
    """gain.csv: each such model minus `clinical`, on the same resamples. `combined` minus
    `clinical_report` is what the slide adds once the report is known too."""
    task = evaluation.task
    pairs = [(name, CLINICAL) for name in scored if name != CLINICAL] + [(COMBINED, WITH_REPORT)]
    rows = [
        (model, other, metric, *estimate)
        for model, other in pairs
        if model in scored and other in scored
        for metric, estimate in (scored[model] - scored[other]).estimates.items()
        if metric in (task.metric, "auc", "brier", "mae")
    ]
    return evaluation.marked(pd.DataFrame(rows, columns=COLUMNS))


def describe_gain(evaluation: Evaluation, scored: Mapping[str, Bootstrap]) -> str:
    if not evaluation.bags.covariates.names:
        return "To learn what the slide adds to age or stage, name them in cohort.covariates."
    task, known = evaluation.task, format_list(evaluation.bags.covariates.names, 12)
    rows = gain(evaluation, scored).query("metric == @task.metric").itertuples()
    gains = {(row.model, row.other): Estimate(row.value, row.low, row.high) for row in rows}
    if (COMBINED, CLINICAL) not in gains:
        return (
            f"The gain over {known} needs the models clinical and combined in the run, and enough "
            "patients to score them."
        )

    def change(difference: Estimate) -> str:
        reading = "a gain" if difference.low > 0 else "no clear gain"
        return f"{difference}: {'a loss' if difference.high < 0 else reading}"

    alone, joined = (scored[name].scores[task.metric][0] for name in (CLINICAL, COMBINED))
    sentence = (
        f"The covariates ({known}) alone give a {task.metric_name} of {alone:.3f}, and combined "
        f"{joined:.3f}. The difference is {change(gains[COMBINED, CLINICAL])}."
    )
    if beyond := gains.get((COMBINED, WITH_REPORT)):
        sentence += f" To covariates and report together, the slide adds {change(beyond)}."
    return sentence.replace(" a AUC", " an AUC")
