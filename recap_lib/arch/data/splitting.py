"""Splitting into train, validation and test, with no caption, image or group in two of them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from recap_lib.arch.data.dataset import Dataset, Sample
from recap_lib.arch.data.pictures import Picture
from recap_lib.params.captioning import SplitShares


def split(
    datasets: Sequence[Dataset], shares: SplitShares, seed: int, content: Mapping[Picture, str]
) -> list[Dataset]:
    """Give each example a role. Those that share a caption, pixels or a group share it.

    Roles that the data gives are kept, and a missing role is drawn from its training examples.
    Captions get no test role, since their score only chooses the checkpoint.
    """
    examples = [example for dataset in datasets for example in dataset.examples]
    roles = [example.role or "train" for example in examples]
    wanted = {"test": shares.test, "validation": shares.validation}
    if any(dataset.kind == "captions" for dataset in datasets):
        del wanted["test"]
    random, groups = np.random.default_rng(seed), _groups(examples, content)
    stratified = not any(dataset.multi_label for dataset in datasets)
    for role in [role for role in wanted if role not in roles]:
        strata: dict[Hashable, list[list[int]]] = defaultdict(list)
        for group in groups:
            if all(roles[i] == "train" for i in group):
                strata[examples[group[0]].labels if stratified else ()].append(group)
        for members in strata.values():
            for group in _draw(members, wanted[role], random):
                for i in group:
                    roles[i] = role
    assigned = iter(roles)
    return [
        dataset.holding(replace(example, role=next(assigned)) for example in dataset.examples)
        for dataset in datasets
    ]


def _draw(
    groups: list[list[int]], share: float, random: np.random.Generator
) -> Iterator[list[int]]:
    """Random groups that hold about `share` of the examples. At least one group is never drawn.

    A group of more than twice the wanted size is skipped, unless no group is smaller.
    """
    remaining = wanted = max(1, round(share * sum(map(len, groups))))
    shuffled = [groups[i] for i in random.permutation(len(groups))]
    small = [group for group in shuffled if len(group) <= max(2 * wanted, min(map(len, shuffled)))]
    candidates = small[1:] if len(small) == len(shuffled) else small
    for group in candidates:
        if remaining > 0:
            remaining -= len(group)
            yield group


def straddling(dataset: Dataset, content: Mapping[Picture, str]) -> list[str]:
    """Examples that the data's own split separates from their group, or from their copy."""
    examples = dataset.examples
    groups = _groups(examples, content)
    mixed = (group for group in groups if len({examples[i].role for i in group}) > 1)
    return [examples[group[0]].group or examples[group[0]].name for group in mixed]


def _groups(examples: Sequence[Sample], content: Mapping[Picture, str]) -> list[list[int]]:
    joined, first = DisjointSet(range(len(examples))), dict[Hashable, int]()
    for number, example in enumerate(examples):
        ties: list[Hashable] = [content[picture] for picture in example.pictures]
        if example.captions and not example.slide:  # many slides share a diagnosis
            ties.append(("caption", re.sub(r"\W+", "", example.captions[0].casefold())))
        if example.group:
            ties.append(("group", example.group))
        for tie in ties:
            joined.merge(number, first.setdefault(tie, number))
    return sorted(sorted(group) for group in joined.subsets())
