"""summary.json: what won and whether to trust it, for the first screen of report.html."""

from collections.abc import Sequence

import pandas as pd

from recap_lib.errors import some
from recap_lib.metrics import Estimate
from recap_lib.store import save_json
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import READS_TOKENS, READS_WORDS
from recap_lib.study.workspace import Study

FILE = "summary.json"
CHANCE = 0.5
IN_PLAIN_WORDS = {
    "linear": "a linear model of the average patch",
    "mean": "a small network in which all patches count alike",
    "abmil": "learns which patches to attend to",
    "clam_sb": "attention, with the top and bottom patches taught apart",
    "dsmil": "attends to what resembles the most telling patch",
    "transmil": "a transformer in which patches see each other",
    "image_top_k": "drops patches by the image alone",
    "mi_zero": "matches patches to the classes' names, untrained",
    "recap": "the paper's model: the report chooses the patches",
    "recap_printed": "the paper's model, swayed by bag size and prompt length",
    "recap_plus": "image attention, which the report can steer",
    "text_only": "reads the report's words, and sees no image",
    "vision_language": "abmil joined with the report's words",
    "recap_fused": "recap_plus joined with the report's words",
    "majority": "always guesses the commonest outcome",
}


def describe_cohort(study: Study) -> str:
    people, slides = patients(study), embed_slides(study)
    counts = people["label"].replace("", "unlabelled").value_counts()
    failed = slides["slide_id"][slides["status"] != "ok"]
    return (
        f"{len(people):,} patients ({some((f'{n} {name}' for name, n in counts.items()), 8)}), "
        f"{len(slide_table(study)):,} slides, {people['report'].sum():,} with a report."
        + f" Slides that failed: {some(failed, 3)}."
        * bool(len(failed))
    )


def write_summary(
    study: Study,
    scores: pd.DataFrame,
    differences: pd.DataFrame,
    cohort: Sequence[str],
    warnings: Sequence[str] = (),
    devices: Sequence[str] = (),
) -> None:
    """From metrics.csv, comparisons.csv, and sentences on the cohort."""
    metric, name = ("c_index", "c-index") if study.survival else ("auc", "AUC")
    estimates = {
        (row.model, row.metric): Estimate(row.value, row.low, row.high)
        for row in scores.itertuples()
    }
    models = [model for model in scores["model"].unique() if model != "majority"]
    ranking = {model: estimates[model, metric] for model in models if (model, metric) in estimates}
    ranking = dict(sorted(ranking.items(), key=lambda item: -item[1].value))
    best = next(iter(ranking), "")
    behind = differences["other"][(differences["model"] == best) & (differences["low"] > 0)]

    def standing(model: str) -> str:
        if model not in ranking:
            return ""
        if not ranking[model].low > CHANCE:
            return "not clearly better than chance"
        if model == best:
            return "highest"
        return f"behind {best}" if model in {*behind} else f"cannot be told from {best}"

    rows = [
        {
            "model": model,
            "is": IN_PLAIN_WORDS.get(model, ""),
            "score": str(estimates.get((model, metric), "")),
            "accuracy": str(estimates.get((model, "accuracy"), "")),
            "standing": standing(model),
        }
        for model in [*(ranking or models), *["majority"] * bool(models)]
    ]
    summary = {
        "answer": _answer(ranking, {*behind}, name) if models else [],
        "learned": any(score.low > CHANCE for score in ranking.values()),
        "cohort": list(cohort),
        "metric": name,
        "models": rows,
        "warnings": list(warnings),
        "devices": list(devices),
    }
    save_json(study.folder / FILE, summary)
    study.record(FILE, [FILE])


def _answer(ranking: dict[str, Estimate], behind: set[str], metric: str) -> list[str]:
    """`ranking` has the highest score first. `behind` are the models that it clearly beats."""
    if not ranking:
        return [f"No model can be ranked: too few patients can be compared for the {metric}."]
    best, *others = ranking
    at_chance = [model for model, score in ranking.items() if not score.low > CHANCE]
    if len(at_chance) == len(ranking):
        return [
            "No model is clearly better than chance.",
            f"The highest {metric} is {best}'s, {ranking[best]}, and chance is {CHANCE}.",
        ]
    sentences = [f"{best} scores highest, with {metric} {ranking[best]}."]
    if tied := [model for model in others if model not in behind]:
        sentences.append(f"It cannot be told apart from {some(tied, 20)}.")
    elif others:
        sentences.append("It is clearly ahead of every other model.")
    if at_chance:
        sentences.append(f"Not clearly better than chance: {some(at_chance, 20)}.")
    readers = READS_TOKENS + READS_WORDS
    if best in readers and (blind := [model for model in others if model not in readers]):
        sentences.append(f"It reads the report; of those that do not, {blind[0]} scores highest.")
    return sentences
