"""What a notebook shows, kept as files and as its section of report.html."""

import html
import io
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib.analysis.audit.verdict import Finding
from recap_lib.core.errors import format_list, without_names
from recap_lib.core.files import atomic, write_text
from recap_lib.core.spreadsheet import to_csv
from recap_lib.publishing import tables
from recap_lib.publishing.page import SYNTHETIC, write_page
from recap_lib.publishing.provenance import record_step
from recap_lib.publishing.staleness import look_again
from recap_lib.publishing.summary import write_summary
from recap_lib.study.cohort import is_synthetic
from recap_lib.study.labels import AGAINST_READ, labels_are_read
from recap_lib.study.workspace import Study, Workspace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROWS_SHOWN, HEATMAPS_SHOWN = 100, 6


class Section:
    """Each method shows something in the notebook and adds it to the page.

    `step` is the notebook's name. Running a cell again replaces what it added. Unless it is
    `shown`, only its sentences are printed.
    """

    def __init__(self, study: Workspace, step: str, title: str, *, shown: bool = True) -> None:
        self._study, self._step, self._title = study, step, title
        self._items: dict[str, dict[str, Any]] = {}
        self._files: set[str] = set()
        self._shown = shown
        if shown and is_synthetic(study):
            _show_html(f"<p><b>{SYNTHETIC}</b></p>")

    def figure(self, figure: "Figure", name: str, caption: str) -> None:
        """Also saved as figures/<step>_<name>.png and .pdf."""
        stem, width = f"figures/{self._step}_{name}", round(figure.get_figwidth() * 100)
        if isinstance(self._study, Study) and labels_are_read(self._study):
            figure.text(0, 0, AGAINST_READ, va="top", color="0.45", fontsize=7)
        save_figure(figure, self._study.folder, stem, synthetic=is_synthetic(self._study))
        self._saved(f"{stem}.png", f"{stem}.pdf")
        if self._shown:
            show_image(self._study.folder / f"{stem}.png", width, caption)
        self._items[stem] = {"image": f"{stem}.png", "caption": caption, "width": str(width)}

    def heatmap(self, figure: "Figure", slide_id: str, caption: str) -> None:
        """Saved as heatmaps/<slide_id>.png. The first few are also shown."""
        from recap_lib.plots.style import add_caption

        add_caption(figure, caption)
        with atomic(self._study.folder / "heatmaps" / f"{slide_id}.png") as temporary:
            figure.savefig(temporary, format="png")
        name, width = f"heatmaps/{slide_id}.png", round(figure.get_figwidth() * 100)
        self._saved(name)
        if (
            name in self._items
            or sum(key.startswith("heatmaps/") for key in self._items) < HEATMAPS_SHOWN
        ):
            if self._shown:
                show_image(self._study.folder / name, width, "")
            self._items[name] = {"image": name, "caption": "", "width": str(width)}

    def report_figure(self, figure: "Figure", name: str, caption: str) -> None:
        """For one that holds report text: it stays in the notebook, unless that is synthetic."""
        if is_synthetic(self._study):
            self.figure(figure, name, caption)
        elif self._shown:
            show_figure(figure)
            _show_caption(caption)

    def table(self, table: pd.DataFrame, name: str, caption: str) -> None:
        """Also saved whole as figures/<step>_<name>.csv, .md and .tex."""
        stem = f"figures/{self._step}_{name}"
        writers = {"csv": to_csv, "md": tables.to_markdown, "tex": tables.to_latex}
        for suffix, write in writers.items():
            write_text(self._study.folder / f"{stem}.{suffix}", write(table))
        self._saved(*(f"{stem}.{suffix}" for suffix in writers))
        if len(table) > ROWS_SHOWN:
            caption += f" The first {ROWS_SHOWN} of {len(table)} rows; {stem}.csv has all."
        body = tables.to_html(table.head(ROWS_SHOWN)) if len(table) else "<p>None.</p>"
        self._add(f"{stem}.csv", f'<p class="caption">{html.escape(caption)}</p>\n{body}')
        floats = [str(name) for name in table.select_dtypes("floating")]
        self._items[f"{stem}.csv"] |= {"table": stem, "caption": caption, "floats": floats}

    def problems(self, slides: pd.DataFrame) -> None:
        """A batch log shows no tables, so the failed slides are also named there."""
        slides = slides.assign(reason=slides["reason"].map(without_names))
        self.table(slides, "problems", "Slides that failed, or that carry a note.")
        if len(failed := slides["slide_id"][slides["status"] != "ok"]):
            print(f"Warning: These slides failed, and report.html says why: {format_list(failed)}.")

    def say(self, sentence: str) -> None:
        """Printed, so that a batch log has it too."""
        self._sentence(sentence, "")

    def paragraph(self, text: str, caption: str) -> None:
        """Too long for a batch log."""
        parts = html.escape(caption), html.escape(text)
        self._add(caption, '<p class="caption">{}</p>\n<p>{}</p>'.format(*parts))

    def warn(self, sentences: Iterable[str]) -> None:
        for sentence in sentences:
            self._sentence(f"Warning: {sentence}", "warning")

    def verdict(self, findings: Iterable[Finding]) -> None:
        """The audit's findings, warnings first. Also saved as verdict.txt."""
        ordered = sorted(findings, key=lambda finding: not finding.warning)
        lines = [str(finding) for finding in ordered]
        write_text(self._study.folder / "verdict.txt", "".join(f"{line}\n" for line in lines))
        self._saved("verdict.txt")
        earlier, self._items = self._items, {"verdict": {"html": "<h3>Verdict</h3>"}}
        for finding, line in zip(ordered, lines, strict=True):
            self._sentence(line, "warning" if finding.warning else "")
            if finding.warning and finding.topic == "caveat":
                self._items[line]["caveat"] = finding.sentence
            elif finding.warning:  # its first sentence goes on the page's first screen
                self._items[line]["warns"] = finding.sentence.partition(". ")[0].rstrip(".") + "."
        self._items |= {"evidence": {"html": "<h3>Evidence</h3>"}, **earlier}

    def finish(self) -> None:
        """Record this step, delete what it made before and no longer does, and rewrite the page."""
        items, seconds = list(self._items.values()), time.monotonic() - self._study.opened
        write_summary(self._study)
        record_step(self._study, self._step, self._title, items, seconds)
        self._study.record(self._step, self._files)
        look_again(self._study)
        write_page(self._study)

    def _saved(self, *files: str) -> None:
        self._files.update(files)
        self._study.record(self._step, self._files, add=True)

    def _sentence(self, sentence: str, style: str) -> None:
        print(sentence)
        self._items[sentence] = {
            "html": f'<p class="{style}">{html.escape(without_names(sentence))}</p>'
        }

    def _add(self, name: str, markup: str) -> None:
        if self._shown:
            _show_html(markup)
        self._items[name] = {"html": markup}


def save_figure(figure: "Figure", folder: Path, stem: str, *, synthetic: bool) -> None:
    if synthetic:
        figure.text(1, 0, "synthetic data", ha="right", va="top", color="0.45", fontsize=7)
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        with atomic(folder / f"{stem}.{suffix}") as temporary:
            figure.savefig(temporary, format=suffix, metadata=metadata)


def show_image(file: Path, width: int, caption: str) -> None:
    from IPython.display import Image, display

    display(Image(filename=file, width=width, alt=caption))
    _show_caption(caption)


def show(table: pd.DataFrame | str, caption: str = "") -> None:
    """A table or a text, in full and in the notebook alone. Unlike `print`, it puts nothing in a
    batch run's log, so report text is shown this way."""
    _show_caption(caption)
    if isinstance(table, str):
        _show_html(f'<pre style="white-space:pre-wrap">{html.escape(table)}</pre>')
    else:
        _show_html(tables.to_html(table) if len(table) else "<p>None.</p>")


def show_figure(figure: "Figure") -> None:
    """A figure in the notebook alone, for one that holds report text."""
    from IPython.display import Image, display

    figure.savefig(picture := io.BytesIO(), format="png")
    display(Image(picture.getvalue(), width=round(figure.get_figwidth() * 100)))


def _show_caption(caption: str) -> None:
    if caption:
        _show_html(f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(caption)}</p>')


def _show_html(markup: str) -> None:
    from IPython.display import HTML, display

    display(HTML(markup))
