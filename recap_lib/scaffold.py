"""`recap init`: a study folder of one's own, outside the checkout."""

import shutil
from pathlib import Path

from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic, read_text, write_text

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
    _keep_out_of_git(folder / ".gitignore")
    return copied, differing


def _keep_out_of_git(file: Path) -> None:
    """Adds the rules that the file lacks. One that was commented out is not added again."""
    text = read_text(file) if file.exists() else ""
    present = {line.strip("#! ") for line in text.splitlines()}
    if missing := [f"# {why}\n{rule}\n" for rule, why in IGNORED.items() if rule not in present]:
        write_text(file, "\n".join(filter(None, [text, "".join(missing)])))
