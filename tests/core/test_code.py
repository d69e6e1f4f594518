"""Which edits of the library change which keys. Each is made in a copy of it."""

import json
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

KEYS = """
import json, sys
from recap_lib.core.code import code_key
from recap_lib.core.fingerprint import fingerprint
from recap_lib.reports.prompt import build_prompt
from recap_lib.reports.redact import Redactor
from recap_lib.steps.data.tissue import grids
from recap_lib.tasks.subtype import Subtype
keys = {"prompts": code_key(build_prompt, Redactor), "task": fingerprint(Subtype)}
print(json.dumps(keys | {"tissue": code_key(grids.function, sentences=False)}))
"""


def keys(folder):
    done = subprocess.run(
        [sys.executable, "-Bc", KEYS], cwd=folder, capture_output=True, check=True
    )
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def before():
    return keys(ROOT)


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        (
            [("reports/redact.py", "\nclass Redactor", "\nRedactor = 1\nclass Redactor")],
            {"prompts"},
        ),
        ([("reports/terms.yaml", "carcinoma", "carcinomas")], {"prompts"}),
        ([("steps/data/segmenting.py", "> 0.98", "> 0.97")], {"tissue"}),
        (
            [
                ("reports/redact.py", '"""', '"""Other words. '),
                ("steps/data/segmenting.py", "The slide is dark", "It is dark"),
                ("steps/data/tissue.py", "nothing to segment", "no slide"),
                ("tasks/subtype.py", "ROC", "Receiver operating characteristic"),
            ],
            set(),
        ),
    ],
)
def test_code_counts_and_captions_and_messages_do_not(here, before, edits, changed):
    shutil.copytree(ROOT / "recap_lib", "recap_lib")
    for name, old, new in edits:
        text = (file := here / "recap_lib" / name).read_text()
        assert old in text
        file.write_text(text.replace(old, new, 1))
    assert {name for name, key in keys(here).items() if key != before[name]} == changed
