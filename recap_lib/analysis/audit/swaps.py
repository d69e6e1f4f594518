"""A trained model, asked again with its test patients' reports or slides exchanged."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pandas as pd

from recap_lib.outcomes import YEAR_DAYS, YEARS
from recap_lib.parallel import run_all
from recap_lib.store import Store, load_tensors, make_key, save_tensors
from recap_lib.study.examples import Example
from recap_lib.study.fits import Job, load_predictor
from recap_lib.study.prompts import prompts
from recap_lib.study.tokens import embed_texts
from recap_lib.study.training import by_fold
from recap_lib.study.workspace import Study

VERSION = 2
DRAWS, DONORS = 5, 8

Changed = dict[str, list[list[Example]]]  # check: for each draw, the fold's test patients


def partners(groups: Sequence[Hashable | None], random: np.random.Generator) -> list[int]:
    """Whom each patient takes from: another of their group. A patient in no group keeps theirs."""
    chosen = list(range(len(groups)))
    for group in dict.fromkeys(group for group in groups if group is not None):
        ring = random.permutation([i for i, own in enumerate(groups) if own == group])
        for taker, giver in zip(ring, np.roll(ring, 1), strict=True):
            chosen[taker] = int(giver)
    return chosen


def _class_of(person: Example) -> tuple[int, ...]:
    """For survival: the same event, after passing the same horizons."""
    if person.days is None:
        return (person.label,)
    return person.label, int(np.searchsorted(YEARS, person.days / YEAR_DAYS))


def donors(people: Sequence[Example], random: np.random.Generator) -> list[Example]:
    """A random few, among whom each class has about its share."""
    shuffled = [people[i] for i in random.permutation(len(people))]
    ordered = sorted(shuffled, key=lambda person: (_class_of(person), person.has_report))
    count = min(DONORS, len(people))
    return [ordered[int((i + 0.5) * len(people) / count)] for i in range(count)]


def exchanges(people: Sequence[Example], seed: Sequence[int]) -> Changed:
    """Exchanges stay inside one test fold, so the model has seen none of what it is given.

    In `reports_swapped` every patient is given each of the same few prompts. Nothing in a prompt
    can then tell two patients apart: not its text, not age and sex, and not its being there.
    """
    random = np.random.default_rng(seed)

    def draws(
        group: Callable[[Example], Hashable | None], take: Callable[[Example, Example], Example]
    ) -> list[list[Example]]:
        groups = [group(own) for own in people]
        return [
            [take(own, people[i]) for own, i in zip(people, partners(groups, random), strict=True)]
            for _ in range(DRAWS)
        ]

    return {
        "reports_swapped_in_class": draws(
            lambda own: _class_of(own) if own.has_report else None, Example.with_report_of
        ),
        "reports_swapped": [
            [person.with_report_of(donor) for person in people] for donor in donors(people, random)
        ],
        "images_swapped": draws(lambda own: True, Example.with_slides_of),
    }


def perturbed(
    study: Study, models: dict[str, list[Job]]
) -> dict[tuple[str, str], list[pd.DataFrame]]:
    """Out-of-fold probabilities for each draw, by (check, model)."""
    if not models:
        return {}
    bare = prompts(study)["demographics"].to_dict()
    tokens = embed_texts(study, bare.values())
    store, tasks, planned = study.store, [], []
    for model, jobs in models.items():
        for fold, job in enumerate(jobs):
            changed = exchanges(job.test, (study.settings.seed, fold))
            changed["reports_removed"] = [
                [
                    replace(
                        own,
                        prompt=bare[own.case_id],
                        tokens=tokens[bare[own.case_id]],
                        has_report=False,
                    )
                    for own in job.test
                ]
            ]
            removed = [astuple(own) for own in changed["reports_removed"][0]]
            key = make_key("swaps", VERSION, job.key, study.settings.seed, fold, removed)
            planned.append((model, fold, job, path := store.path("swaps", key, ".safetensors")))
            if not path.exists():
                tasks.append(partial(_predict_and_store, store, key, job.key, changed))
    run_all(tasks, study.settings.compute, "Swapping reports and slides", store.root, on_gpu=True)
    folds: dict[tuple[str, str], list[list[pd.DataFrame]]] = {}
    for model, fold, job, path in planned:
        tensors, about = load_tensors(path)
        cases = [person.case_id for person in job.test]
        for check in about["checks"]:
            tables = [by_fold(cases, fold, draw) for draw in tensors[check]]
            folds.setdefault((check, model), []).append(tables)
    return {name: join_folds(name[0], tables) for name, tables in folds.items()}


def join_folds(check: str, folds: list[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """From each fold's draws to the cohort's. Those of `reports_swapped` are ranked as one."""
    if check == "reports_swapped":
        return [pd.concat([draw for draws in folds for draw in draws]).sort_index()]
    return [pd.concat(draw).sort_index() for draw in zip(*folds, strict=True)]


def _predict_and_store(store: Store, key: str, fit: str, changed: Changed) -> str:
    predict = load_predictor(store, fit)
    tensors = {check: np.stack([predict(draw) for draw in own]) for check, own in changed.items()}
    save_tensors(store.path("swaps", key, ".safetensors"), tensors, {"checks": list(changed)})
    return key
