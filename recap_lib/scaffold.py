"""A study folder of one's own, outside the checkout: `recap init`, and its copies of notebooks."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic, home, read_bytes, read_text, write_text

PARTS = {"notebooks": "*.ipynb", "params": "*.yaml", "docs": "*.md"}
IGNORED = {  # by git, each with its reason
    "/data": "Slides, tables and reports",
    "runs/": "Prompts, labels and predictions",
    "*.ipynb": "A notebook that was run shows reports. To keep one in git, use nbstripout",
}


def shipped() -> Path:
    """The folder that holds `PARTS`: inside an installed package, or else the checkout."""
    package = Path(__file__).parent
    return package / "_study" if (package / "_study").is_dir() else package.parent


def init_study(folder: Path) -> tuple[int, list[Path]]:
    """Returns how many files were copied, and those that were edited there and left alone."""
    files = [
        file
        for part, pattern in PARTS.items()
        for file in sorted(shipped().glob(f"{part}/{pattern}"))
    ]
    if not files:
        raise RecapError("This installation has no notebooks. Install ReCAP again.")
    copied, differing = 0, []
    for source in files:
        target = folder / source.relative_to(shipped())
        if target.is_file() and digest(target) == digest(source):
            continue
        if not target.exists() or (target.is_file() and digest(target) in _released()):
            with atomic(target) as temporary:
                shutil.copyfile(source, temporary)
            copied += 1
        else:
            differing.append(target)
    _keep_out_of_git(folder / ".gitignore")
    return copied, differing


def digest(file: Path) -> str:
    """Of a notebook, only the cells' text counts: running it is no edit."""
    content = read_bytes(file)
    with suppress(ValueError, KeyError, TypeError):
        content = json.dumps(_cells(file)).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def is_unedited(notebook: Path) -> bool:
    return digest(notebook) == digest(shipped() / "notebooks" / notebook.name)


def _cells(notebook: Path) -> list[str]:
    return ["".join(cell["source"]) for cell in json.loads(read_bytes(notebook))["cells"]]


@cache
def _released() -> set[str]:
    """The digest of each file that a release has shipped."""
    return {*Path(__file__).with_name("released.txt").read_text().split()}


def find_notebook(name: str, *, quiet: bool = False) -> Path:
    """A study's own copy comes before the library's, unless it is an earlier release's."""
    own, ours = home() / "notebooks" / name, shipped() / "notebooks" / name
    if not ours.exists():
        raise RecapError(f"Cannot find notebooks/{name}. Install ReCAP again.")
    if not own.exists() or digest(own) in _released():
        return ours
    with suppress(ValueError, KeyError, TypeError):  # papermill says what is wrong with it
        calls = re.findall(r"(?<![\w.])(steps|arch)\.(\w+)\(", "\n".join(_cells(own)))
        gone = [f"{a}.{b}" for a, b in calls if not hasattr(import_module(f"recap_lib.{a}"), b)]
        if gone and not quiet:
            print(
                f"Warning: {own} calls {gone[0]}, which this version lacks, so its own notebook "
                "runs instead, without your edits. To keep them, rename your copy, run `recap "
                "init .`, and make them again."
            )
        return ours if gone else own
    return own


def _keep_out_of_git(file: Path) -> None:
    """Adds the rules that the file lacks. One that was commented out is not added again."""
    text = read_text(file) if file.exists() else ""
    present = {line.strip("#! ") for line in text.splitlines()}
    if missing := [f"# {why}\n{rule}\n" for rule, why in IGNORED.items() if rule not in present]:
        write_text(file, "\n".join(filter(None, [text, "".join(missing)])))
