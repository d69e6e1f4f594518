"""A trained model, asked again with its test patients' reports or slides exchanged."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recap_lib.study.examples import Example
from recap_lib.study.fits import predict_changed
from recap_lib.study.prompts import prompts
from recap_lib.study.result import Result, by_fold
from recap_lib.study.tokens import embed_texts
from recap_lib.study.workspace import Study
from recap_lib.tasks import Task

DRAWS, DONORS = 5, 8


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


def _without_reports(study: Study, people: Sequence[Example]) -> list[Example]:
    """Each with a prompt of demographics alone, in the forms that their model reads."""
    bare = prompts(study)["demographics"][[person.case_id for person in people]]
    keys = embed_texts(study, bare) if people[0].tokens else {}
    return [
        replace(person, prompt=text, tokens=keys.get(text), has_report=False)
        for person, text in zip(people, bare, strict=True)
    ]


def perturbed(study: Study, results: Sequence[Result]) -> dict[tuple[str, str], list[pd.DataFrame]]:
    """Out-of-fold predictions for each draw, by (check, model)."""
    requests = []
    for result in results:
        for jobs in result.repeats.values():
            for number, job in enumerate(jobs):
                changed = exchanges(study.task, job.test, (study.settings.seed, number))
                changed["reports_removed"] = [_without_reports(study, job.test)]
                requests.append((job, changed))
    answers = zip(requests, predict_changed(study, requests), strict=True)
    draws: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for result in results:
        for jobs in result.repeats.values():
            folds: dict[str, list[list[pd.DataFrame]]] = {}
            for _ in jobs:
                (job, changed), predicted = next(answers)
                for check in changed:
                    folds.setdefault(check, []).append([by_fold(job, p) for p in predicted[check]])
            for check, tables in folds.items():
                draws.setdefault((check, result.name), []).extend(join_folds(check, tables))
    return draws


def join_folds(check: str, folds: list[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """From each fold's draws to the cohort's. Those of `reports_swapped` are ranked as one."""
    if check == "reports_swapped":
        return [pd.concat([draw for draws in folds for draw in draws]).sort_index()]
    return [pd.concat(draw).sort_index() for draw in zip(*folds, strict=True)]
