"""`recap init`: a study folder of one's own, outside the checkout."""

import shutil
from pathlib import Path

from recap_lib.errors import RecapError
from recap_lib.files import atomic

PARTS = {"notebooks": "*.ipynb", "params": "*.yaml", "docs": "*.md"}


def shipped() -> Path:
    """The folder that holds `PARTS`: inside an installed package, or else the checkout."""
    package = Path(__file__).parent
    return package / "_study" if (package / "_study").is_dir() else package.parent


def init_study(folder: Path) -> tuple[int, list[Path]]:
    """Returns how many files were copied, and those that differ there and were left alone."""
    files = [
        file
        for part, pattern in PARTS.items()
        for file in sorted(shipped().glob(f"{part}/{pattern}"))
    ]
    if not files:
        raise RecapError("This installation has no notebooks. Install ReCAP again.")
    copied, differing = 0, []
    for source in files:
        if not (target := folder / source.relative_to(shipped())).exists():
            with atomic(target) as temporary:
                shutil.copyfile(source, temporary)
            copied += 1
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            differing.append(target)
    return copied, differing
