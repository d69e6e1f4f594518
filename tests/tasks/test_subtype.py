import pandas as pd
import pytest

from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.tasks.subtype import Subtype


@pytest.mark.parametrize("name", ["type {}", "{}"])
def test_more_classes_than_the_limit_are_refused(name):
    labels = pd.Series([name.format(i) for i in range(limits.CLASSES + 1)]).repeat(5)
    Subtype().check(labels[:-5])
    with pytest.raises(RecapError, match=f"{limits.CLASSES + 1}.*{limits.CLASSES}.*cohort.select"):
        Subtype().check(labels)
