"""Execute every notebook, and write it with its pictures beside this file: ./run tour [NUMBER ...]

A notebook that shows report text runs on the demo. The others need the real data.
"""

import base64
import html
import io
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import nbformat
from PIL import Image

from recap_lib.batch import make_figures, run_steps
from recap_lib.params.load import load_either
from recap_lib.scaffold import digest, shipped

HERE = Path(__file__).parent
REAL = {
    "01": "tcga_rcc_hipt",
    "02": "atlas_cohort",
    "07": "tcga_rcc_hipt",
    "08": "tcga_rcc_hipt",
    "09": "tcga_rcc_hipt",
    "12": "brca_regions",
    "14": "tcga_ccrcc_hospitals",
    "17": "tcga_crc_braf",
}
TCGA = "Patients of TCGA, with HIPT's features (Chen et al., 2022)."
PROGRESS = r".*(\d+/\d+.* in \d+ s|s so far|on the CPU .*|expect about .*|Replacing results .*)$"
MOST_ROWS, MOST_PIXELS = 16, 1400


def executed(notebook: Path) -> tuple[Path, str]:
    """Its executed copy, and a sentence on the data."""
    number, _, step = notebook.stem.partition("_")
    if number == "30":
        make_figures({})
        return Path("runs/_figures", notebook.name), "Run on the finished runs behind `figures/`."
    default = re.findall(r'cohort = \\"params/(\w+)', notebook.read_text())[0]
    params = load_either(file := f"params/{REAL.get(number, default)}.yaml")
    origin = "The data is synthetic." if params.cohort.synthetic else params.cohort.credit or TCGA
    folder = run_steps(params, [step], file)
    return folder / "notebooks" / notebook.name, f"Run on `{file}`. {origin}"


def picture(data: str, stem: Path) -> str:
    """A plot needs few colours, and tissue is smaller as JPEG."""
    image = Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")
    image.thumbnail((MOST_PIXELS, 2 * MOST_PIXELS), Image.Resampling.LANCZOS)
    if image.getcolors(30_000):
        image.quantize(128, Image.Quantize.FASTOCTREE).save(file := stem.with_suffix(".png"))
    else:
        image.save(file := stem.with_suffix(".jpg"), quality=82)
    return f"{file.parent.name}/{file.name}"


def block(text: str) -> str:
    lines = (textwrap.fill(line, 110) for line in text.strip("\n").splitlines())
    return "```text\n{}\n```".format("\n".join(lines)) if text.strip() else ""


def markup(text: str) -> str:
    """Without styles, which a repository's page drops, and without most rows of a long table."""
    if text.startswith("<pre"):
        return block(html.unescape(re.sub("<.*?>", "", text)))
    text = re.sub(r'(?s)<style.*?</style>|</?div>| (style|class|border)="[^"]*"', "", text)
    rows = re.findall(r"(?s)<tr>.*?</tr>", text)
    if len(rows) > MOST_ROWS + 3:
        more = f"</tbody></table><p>And {len(rows) - MOST_ROWS} more rows.</p>"
        text = text[: text.index(rows[MOST_ROWS])] + more
    return re.sub(r"\s*\n\s*", "", text)


def parts(cells: list, folder: Path) -> Iterator[str]:
    count = 0
    for cell in cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            continue
        yield cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```"
        outputs = cell.get("outputs", [])
        printed = "".join(output.get("text", "") for output in outputs).splitlines()
        yield block("\n".join(line for line in printed if not re.match(PROGRESS, line)))
        for output in outputs:
            if "image/png" in (data := output.get("data", {})):
                file = picture(data["image/png"], folder / str(count := count + 1))
                width = output.metadata.get("image/png", {}).get("width")
                yield f'<img src="{file}" alt="Figure {count}"{f" width={width}" * bool(width)}>'
            elif "text/html" in data:
                yield markup(data["text/html"])
            elif "text/plain" in data:
                yield block(data["text/plain"])


def write(notebook: Path) -> None:
    ran, data = executed(notebook)
    (folder := HERE / notebook.stem).mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    title, *rest = filter(None, parts(nbformat.read(ran, 4).cells, folder))
    heading, _, introduction = title.partition("\n\n")
    source = f"*[The notebook](../../notebooks/{notebook.name}). {data}*"
    page = [heading, f"<!-- cells: {digest(notebook)} -->", source, introduction, *rest]
    text = "\n\n".join(page).replace(f"{Path.cwd()}/", "")
    (HERE / f"{notebook.stem}.md").write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    for notebook in sorted(shipped().glob("notebooks/*.ipynb")):
        if notebook.name.startswith(tuple(sys.argv[1:]) or ""):
            write(notebook)
