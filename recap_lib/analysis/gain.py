"""What the slide and the report add to the covariates."""

import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.names import CLINICAL
from recap_lib.stats.intervals import Bootstrap
from recap_lib.stats.metrics import Estimate
from recap_lib.study import prediction, training
from recap_lib.study.examples import models_may_read_reports
from recap_lib.study.labels import marked
from recap_lib.study.result import planned
from recap_lib.study.scoring import score_models
from recap_lib.study.workspace import Study, once

COMBINED, WITH_SLIDE, WITH_REPORT = "combined", "clinical_slide", "clinical_report"
COLUMNS = ["model", "other", "metric", "value", "low", "high"]


@once
def _scored(study: Study) -> dict[str, Bootstrap]:
    """The models that read the covariates. A cross-validation fits the built-in ones if need be."""
    if not study.cohort.covariates:
        return {}
    if study.trained:
        models, rows = prediction.run_models(study), prediction.scored_rows(study)
        rows = rows[rows["model"].isin([n for n in models if models[n].reads_any("covariates")])]
        scored = score_models(study.task, rows, study.settings.seed) if len(rows) else {}
        return {name: scores for name, scores in scored.items() if name in models}
    names = [CLINICAL, *[WITH_SLIDE, WITH_REPORT] * models_may_read_reports(study), COMBINED]
    results = {name: planned(study, name) for name in names} | training.results(study)
    return {n: r.resampled for n, r in results.items() if r.recipe.model.reads_any("covariates")}


@once
def gain(study: Study) -> pd.DataFrame:
    """gain.csv: each such model minus `clinical`, on the same resamples. `combined` minus
    `clinical_report` is what the slide adds once the report is known too."""
    scored, task = _scored(study), study.task
    pairs = [(name, CLINICAL) for name in scored if name != CLINICAL] + [(COMBINED, WITH_REPORT)]
    rows = [
        (model, other, metric, *estimate)
        for model, other in pairs
        if model in scored and other in scored
        for metric, estimate in (scored[model] - scored[other]).estimates.items()
        if metric in (task.metric, "auc", "brier", "mae")
    ]
    table = marked(study, pd.DataFrame(rows, columns=COLUMNS))
    if study.cohort.covariates:
        study.write_table("gain.csv", table)
    return table


def describe_gain(study: Study) -> str:
    if not study.cohort.covariates:
        return "To learn what the slide adds to age or stage, name them in cohort.covariates."
    task, known = study.task, format_list(study.cohort.covariates, 12)
    rows = gain(study).query("metric == @task.metric").itertuples()
    gains = {(row.model, row.other): Estimate(row.value, row.low, row.high) for row in rows}
    if (COMBINED, CLINICAL) not in gains:
        return (
            f"The gain over {known} needs the models clinical and combined in the run, and enough "
            "patients to score them."
        )

    def change(difference: Estimate) -> str:
        reading = "a gain" if difference.low > 0 else "no clear gain"
        return f"{difference}: {'a loss' if difference.high < 0 else reading}"

    alone, joined = (_scored(study)[name].scores[task.metric][0] for name in (CLINICAL, COMBINED))
    sentence = (
        f"The covariates ({known}) alone give a {task.metric_name} of {alone:.3f}, and combined "
        f"{joined:.3f}. The difference is {change(gains[COMBINED, CLINICAL])}."
    )
    if beyond := gains.get((COMBINED, WITH_REPORT)):
        sentence += f" To covariates and report together, the slide adds {change(beyond)}."
    return sentence.replace(" a AUC", " an AUC")
