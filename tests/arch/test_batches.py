"""Packing bags into batches, and mixing the tasks."""

from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.models.batches import epochs, mix
from recap_lib.core.errors import RecapError


@given(st.lists(st.integers(1, 9), min_size=1, max_size=60), st.integers(0, 9))
def test_no_pass_holds_more_than_32_images_or_part_of_a_bag(sizes, seed):
    bags = [Sample(str(i), (None,) * size) for i, size in enumerate(sizes)]
    patches = [Sample(f"p{i}", (None,)) for i in range(32)]
    for batch in islice(epochs(bags, 32, seed), 6):
        parts = mix([batch, patches, patches])
        for part in parts:
            assert sum(len(example.pictures) for examples in part for example in examples) <= 32
        dealt = [bag.name for part in parts for bag in part[0]]
        assert sorted(dealt) == sorted(bag.name for bag in batch)


def test_a_bag_larger_than_a_batch_is_refused():
    with pytest.raises(RecapError, match="'big' has 9 images"):
        next(epochs([Sample("big", (None,) * 9)], 8, 0))
