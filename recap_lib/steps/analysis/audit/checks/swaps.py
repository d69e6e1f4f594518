"""A trained model, asked again with its test patients' reports or slides exchanged."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib.core.store import Store, load_tensors, make_key, save_tensors
from recap_lib.steps.analysis.audit.check import (
    DIFFERENCES,
    TRAINED,
    Check,
    Finding,
    Predicted,
    Row,
    Scored,
    Subject,
    is_gain,
    verbatim,
    with_interval,
)
from recap_lib.steps.data.bag_reader import Example, bag_reader
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.training.cross_validation import by_fold
from recap_lib.steps.training.fits import Job, load_fitted
from recap_lib.tasks import Task

DRAWS, DONORS = 5, 8
IN_CLASS, SWAPPED = "reports_swapped_in_class", "reports_swapped"
ROWS = [
    Row(IN_CLASS, TRAINED, "reports swapped within a class"),
    Row(SWAPPED, TRAINED, "reports swapped"),
    Row("reports_removed", TRAINED, "reports removed"),
    Row("images_swapped", TRAINED, "images swapped"),
    # The three `from_` parts add up to the score minus chance.
    Row("from_image", DIFFERENCES, "from the image", difference=(SWAPPED, None)),
    Row(
        "from_steering", DIFFERENCES, "from the report's steering", difference=("intact", IN_CLASS)
    ),
    Row("from_content", DIFFERENCES, "from what the prompt says", difference=(IN_CLASS, SWAPPED)),
    Row(
        "own_vs_swapped",
        DIFFERENCES,
        "own report minus a swapped one",
        difference=("intact", SWAPPED),
    ),
]
PROMPT_PARTS = {
    "text_redacted": "the report's text",
    "age_sex": "age, sex",
    "age": "age",
    "sex": "sex",
    "specimen": "site",
    "has_report": "merely having a report",
}
IN_THE_PROMPT = (*PROMPT_PARTS, "text_described")

Changed = Mapping[str, Sequence[Sequence[Example]]]  # by row: for each draw, altered patients


def partners(groups: Sequence[Hashable | None], random: np.random.Generator) -> list[int]:
    """Whom each patient takes from: another of their group. A patient in no group keeps theirs."""
    chosen = list(range(len(groups)))
    for group in dict.fromkeys(group for group in groups if group is not None):
        ring = random.permutation([i for i, other in enumerate(groups) if other == group])
        for taker, giver in zip(ring, np.roll(ring, 1), strict=True):
            chosen[taker] = int(giver)
    return chosen


def exchanges(
    task: Task, people: Sequence[Example], seed: Sequence[int]
) -> dict[str, list[list[Example]]]:
    """By check, for each draw, one test fold's patients: the model has seen none of them.

    In `reports_swapped` every patient is given each of the same few prompts. Nothing in a prompt
    can then tell two patients apart: not its text, not age and sex, and not its being there.
    """
    random = np.random.default_rng(seed)

    def outcome(person: Example) -> tuple[Hashable, ...]:
        return task.outcome_group(task.classes[person.label], person.target)

    def draws(
        groups: Sequence[Hashable | None], take: Callable[[Example, Example], Example]
    ) -> list[list[Example]]:
        return [
            [take(p, people[i]) for p, i in zip(people, partners(groups, random), strict=True)]
            for _ in range(DRAWS)
        ]

    reported = [person for person in people if person.has_report]
    labels, targets = [task.classes[p.label] for p in reported], [p.target for p in reported]
    groups = iter(task.swap_groups(labels, targets))
    alike = [next(groups) if person.has_report else None for person in people]
    in_class = draws(alike, Example.with_report_of)
    # A random few, among whom each class has about its share.
    shuffled = [people[i] for i in random.permutation(len(people))]
    ordered = sorted(shuffled, key=lambda person: (outcome(person), person.has_report))
    count = min(DONORS, len(people))
    donors = [ordered[int((i + 0.5) * len(people) / count)] for i in range(count)]
    return {
        "reports_swapped_in_class": in_class,
        "reports_swapped": [
            [person.with_report_of(donor) for person in people] for donor in donors
        ],
        "images_swapped": draws([True] * len(people), Example.with_slides_of),
    }


def _without_reports(bags: Bags, people: Collection[Example]) -> dict[str, Example]:
    """Each with a prompt of demographics alone, in the forms that their model reads."""
    bare = bags.prompts.table["demographics"][[person.case_id for person in people]]
    keys = bags.tokens.keys(bare) if any(person.tokens for person in people) else {}
    return {
        person.case_id: replace(person, prompt=text, tokens=keys.get(text), has_report=False)
        for person, text in zip(people, bare, strict=True)
    }


def predict(subject: Subject) -> Predicted:
    """Of the models that read the report, the image and nothing else. Or what is left after a swap
    would not be the image's."""
    experiment, store = subject.experiment, subject.experiment.store
    repeats, tasks = list[tuple[str, list[tuple[Job, Path]]]](), {}
    for name, result in subject.models.items():
        model = result.recipe.model
        if not (model.reads_report() and model.reads_any("patches")) or model.reads_any(
            "covariates"
        ):
            continue
        experiment.fit(result.all_jobs)
        bare = _without_reports(experiment.bags, experiment.bags.examples(model).values())
        for jobs in result.repeats.values():
            repeats.append((name, stored := []))
            for number, job in enumerate(jobs):
                changed = exchanges(experiment.task, job.test, (experiment.settings.seed, number))
                changed["reports_removed"] = [[bare[person.case_id] for person in job.test]]
                people = {row: [[*map(vars, d)] for d in draws] for row, draws in changed.items()}
                key = make_key("swaps", job.recipe.as_of_now().code, job.key, people)
                stored.append((job, path := store.path("swaps", key, ".safetensors")))
                tasks[path] = partial(_predict_and_store, store, job, changed, path)
    store.fill(tasks, "Swapping reports and slides", on_gpu=True)
    draws: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for name, stored in repeats:
        folds = [(job, load_tensors(path)[0]) for job, path in stored]
        for row in (IN_CLASS, SWAPPED, "images_swapped", "reports_removed"):
            tables = [[by_fold(job, draw) for draw in predicted[row]] for job, predicted in folds]
            draws.setdefault((row, name), []).extend(join_folds(row, tables))
    return draws


def _predict_and_store(store: Store, job: Job, changed: Changed, path: Path) -> None:
    """By row, [draws, patients, outputs]."""
    fitted, read = load_fitted(store, job), bag_reader(store)
    tensors = {
        row: np.stack([fitted.predict(read(draw)) for draw in draws])
        for row, draws in changed.items()
    }
    save_tensors(path, tensors, {})


def join_folds(check: str, folds: list[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """From each fold's draws to the cohort's. Those of `reports_swapped` are ranked as one."""
    if check == "reports_swapped":
        return [pd.concat([draw for draws in folds for draw in draws]).sort_index()]
    return [pd.concat(draw).sort_index() for draw in zip(*folds, strict=True)]


def findings(scored: Scored) -> Iterator[Finding]:
    for model in scored.models:
        yield from _sources(scored, model)


def _sources(scored: Scored, model: str) -> Iterator[Finding]:
    aucs, chance = scored.scores, scored.task.chance
    if any(
        (check, model) not in aucs for check in ("from_content", "from_steering", "images_swapped")
    ):
        return
    content, steering = aucs["from_content", model], aucs["from_steering", model]
    blind = aucs["images_swapped", model]
    # A report can give only what it holds. In a small fold, a class's reports can suit its
    # slides by chance, which the interval does not cover.
    holds_label = any(
        auc.low > chance for (check, _), auc in aucs.items() if check in IN_THE_PROMPT
    )
    if (is_gain(content) and holds_label) or scored.clearly_predicts("images_swapped", model):
        checks = {check for check, _ in aucs}
        parts = ", ".join(words for check, words in PROMPT_PARTS.items() if check in checks)
        counted = f" That counts {' and '.join(parts.rsplit(', ', 1))}." if parts else ""
        yield Finding(
            "reads_report",
            scored.task.report_holds_answer,
            f"{verbatim(model)} takes the label partly from what the prompt says. Any prompt of "
            f"the right class is worth {content.value:+.3f} AUC to it ({content.low:+.3f} to "
            f"{content.high:+.3f}), and with another patient's slides it scores "
            f"{blind.value:.3f}.{counted}",
        )
    if is_gain(steering):
        opening = (
            f"The report steers {verbatim(model)}: "
            "a patient's own report beats another of the same class"
        )
    else:
        opening = (
            f"There is no evidence that the report's steering helps {verbatim(model)}: "
            "a patient's own report does not beat another of the same class"
        )
    yield Finding("steering", False, f"{opening} (AUC {with_interval(steering, '+')}).")


CHECK = Check(40, ROWS, predict, findings)
