"""What counts as an edit of a model or a loss."""

import pytest

from recap_lib.core.fingerprint import fingerprint
from recap_lib.mil import network
from recap_lib.steps.data.models import model_named

SOURCE = """
import collections, functools, re, types, typing
import numpy as np
import torch
from torch.nn.functional import relu as activate

HIDDEN, OPTIONS, TABLE = 8, {"kinds": {"a", "b"}}, np.arange(3)
UNUSED = 1
config = types.ModuleType("config")
config.depth = 11
WORDS, COUNTS = re.compile("ab+"), collections.defaultdict(lambda: 12)
pool = torch.nn.functional.max_pool1d

class Point(typing.NamedTuple):
    x: int

    def norm(self):
        return self.x + 13

ORIGIN = Point(0)

@torch.no_grad()
def helper(x, power=2):
    return activate(x) ** power + [TABLE[i] for i in x]

def scaled(by):
    return lambda x: by * x

class Base:
    rate = 0.5

    @property
    def size(self):
        return HIDDEN

class Mine(Base):
    '''Words.'''
    layer = torch.nn.Dropout(0.1)
    scale = staticmethod(scaled(3))
    shift = functools.partial(max, 4)
    others = config, WORDS, COUNTS, pool, ORIGIN

    def forward(self, x):
        return helper(x) + len(OPTIONS["kinds"]) + torch.tanh(x)
"""


def of(source):
    exec(source, namespace := {"__name__": "__main__"})
    return fingerprint(namespace["Mine"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("helper(x) +", "helper(x) -"),
        ("torch.tanh", "torch.sigmoid"),
        ("= 8,", "= 9,"),
        ('"b"', '"c"'),
        ("arange(3)", "arange(4)"),
        ("power=2", "power=3"),
        ("** power", "* power"),
        ("relu as", "gelu as"),
        ("rate = 0.5", "rate = 0.6"),
        ("Dropout(0.1)", "Dropout(0.2)"),
        ("scaled(3)", "scaled(4)"),
        ("max, 4", "max, 5"),
        ("= 11", "= 11.0"),
        ("ab+", "ab*"),
        (": 12", ": 21"),
        (".max_pool1d", ".adaptive_max_pool1d"),
        ("+ 13", "+ 31"),
    ],
)
def test_whatever_the_code_reaches_counts(old, new):
    assert old in SOURCE and of(SOURCE.replace(old, new)) != of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("Words.", "Others."), ("UNUSED = 1", "UNUSED = 2"), ("class Base", "# why\n\n\nclass Base")],
)
def test_words_and_unrelated_code_do_not(old, new):
    assert of(SOURCE.replace(old, new)) == of(SOURCE)


def test_an_edit_to_a_built_in_layer_reaches_the_models_that_use_it(monkeypatch):
    models = [model_named(name) for name in ("abmil", "mean")]
    before = [fingerprint(model) for model in models]
    monkeypatch.setattr(network.GatedAttention, "forward", lambda self, hidden: hidden[:, 0])
    assert [fingerprint(m) == old for m, old in zip(models, before, strict=True)] == [False, True]
