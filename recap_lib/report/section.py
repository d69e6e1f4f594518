"""A notebook's step: its sentences, tables and figures, drawn once for it and for report.html."""

import html
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib.core.errors import without_names
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.step import Step
from recap_lib.report import tables
from recap_lib.report.display import show_html, show_image
from recap_lib.report.writer import Writer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROWS_SHOWN, HEATMAPS_SHOWN = 100, 6
COLUMNS_MM, MIN_SCALE = (89, 136, 183), 0.8  # a figure that would shrink more takes the next width
Item = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class SectionStep(Step["Shown"]):
    notebook: str = ""
    title: str = ""
    applies: Callable[[Any], object] = bool  # to a study, in a run that names no steps


def section(
    notebook: str,
    title: str,
    needs: Sequence[Step[Any]],
    settings: Sequence[str] = (),
    applies: Callable[[Any], object] = bool,
    display: bool = True,
) -> Callable[[Callable[..., None]], SectionStep]:
    """Declare a notebook's step. It asks for `page`, and its result is that of its first need.
    With `display`, it names things as that setting does."""
    settings = [*settings, "display"] if display else settings
    return lambda fill: SectionStep(fill, needs, settings, None, False, notebook, title, applies)


class Page:
    """What such a step fills. Its `items` may hold names and report text, and `public` do not.

    `notes` are written under each figure. All that it says goes through `worded`.
    """

    def __init__(
        self,
        writer: Writer,
        private: Path,
        *,
        synthetic: bool,
        notes: Sequence[str] = (),
        worded: Callable[[str], str] = str,
    ) -> None:
        self._writer = writer
        self._private = private
        self._synthetic = synthetic
        self._notes = notes
        self._worded = worded
        self.items: list[Item] = []

    @property
    def public(self) -> list[Item]:
        items = (item for item in self.items if not item.get("private"))
        return [{key: value for key, value in item.items() if key != "said"} for item in items]

    def say(self, *sentences: str) -> None:
        for sentence in sentences:
            self._sentence(sentence, "")

    def warn(self, sentences: Iterable[str], **flags: str) -> None:
        for sentence in sentences:
            self._sentence(f"Warning: {sentence}", "warning", **flags)

    def _sentence(self, sentence: str, style: str, **flags: str) -> None:
        """Printed too, so that a batch log has it."""
        sentence, flags = self._worded(sentence), {k: self._worded(v) for k, v in flags.items()}
        print(sentence, flush=True)
        markup = f'<p class="{style}">{html.escape(without_names(sentence))}</p>'
        self.items.append({"html": markup, "said": sentence, **flags})

    def heading(self, text: str) -> None:
        self.items.append({"html": f"<h3>{html.escape(text)}</h3>"})

    def paragraph(self, text: str, name: str, caption: str) -> None:
        """Too long for a batch log."""
        self._captioned(f"<p>{html.escape(text)}</p>", name, caption)

    def table(self, table: pd.DataFrame, name: str, caption: str) -> None:
        """Also saved whole as figures/<notebook>_<name>.csv, .md and .tex."""
        stem, caption = self._stem(name), self._worded(caption)
        table = tables.titled(self._worded_table(table))
        for suffix, text in {
            "csv": to_csv,
            "md": tables.to_markdown,
            "tex": tables.to_latex,
        }.items():
            self.file(f"{stem}.{suffix}", text(table))
        if len(table) > ROWS_SHOWN:
            caption += f" The first {ROWS_SHOWN} of {len(table)} rows; {stem}.csv has all."
        self._captioned(tables.to_html(table.head(ROWS_SHOWN)), name, caption)
        floats = [str(name) for name in table.select_dtypes("floating")]
        self.items[-1] |= {"table": stem, "caption": caption, "floats": floats}

    def figure(self, figure: "Figure", name: str, caption: str, *, private: bool = False) -> None:
        """Also saved as figures/<notebook>_<name>.png and .pdf. One that holds report text is
        `private`: it stays in the notebook and the store, unless the cohort is synthetic."""
        from matplotlib.text import Text

        stem, private = self._stem(name), private and not self._synthetic
        caption = self._worded(caption)
        for text in figure.findobj(Text):
            text.set_text(self._worded(text.get_text()))
        for suffix, picture in pictures(figure, self._synthetic, self._notes):
            if private:
                self._private.mkdir(parents=True, exist_ok=True)
                (self._private / f"{name}.{suffix}").write_bytes(picture)
            else:
                self.file(f"{stem}.{suffix}", picture)
        image = str(self._private / f"{name}.png") if private else f"{stem}.png"
        self.items.append(_picture(figure, name, image, caption) | {"private": private})

    def heatmap(self, figure: "Figure", slide_id: str, caption: str) -> None:
        """Saved as heatmaps/<slide_id>.png. The first few are also shown."""
        from recap_lib.plots.style import add_caption

        add_caption(figure, caption)
        figure.savefig(picture := io.BytesIO(), format="png")
        self.file(image := f"heatmaps/{slide_id}.png", picture.getvalue())
        if sum(item.get("name") == "heatmap" for item in self.items) < HEATMAPS_SHOWN:
            self.items.append(_picture(figure, "heatmap", image, ""))

    def provisional(self) -> None:
        """Its next run may give more with the same key, so it never counts as up to date."""
        self._writer.record.library = ""

    def file(self, name: str, content: Any) -> None:
        """A file of the run folder that nothing shows."""
        self._writer.write(name, content)

    def _worded_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """In the header and in phrases. A single word is the user's own."""
        cells = {cell for cell in table.to_numpy().flat if isinstance(cell, str) and " " in cell}
        changed = {cell: self._worded(cell) for cell in cells if self._worded(cell) != cell}
        table = table.replace(changed) if changed else table
        return table.rename(
            columns=lambda name: self._worded(name) if isinstance(name, str) else name
        )

    def _stem(self, name: str) -> str:
        return f"figures/{self._writer.record.name}_{name}"

    def _captioned(self, markup: str, name: str, caption: str) -> None:
        opening = f'<p class="caption">{html.escape(caption)}</p>'
        self.items.append({"name": name, "html": f"{opening}\n{markup}"})


def _picture(figure: "Figure", name: str, image: str, caption: str) -> Item:
    width = str(round(figure.get_figwidth() * 100))
    return {"name": name, "image": image, "caption": caption, "width": width}


def pictures(
    figure: "Figure", synthetic: bool, notes: Sequence[str] = ()
) -> Iterator[tuple[str, bytes]]:
    """As PNG and as PDF."""
    small: dict[str, Any] = {"va": "top", "color": "0.45", "fontsize": 7}
    figure.text(0, 0, "; ".join(notes), **small)
    figure.text(1, 0, "synthetic data" * synthetic, ha="right", **small)
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        figure.savefig(picture := io.BytesIO(), format=suffix, metadata=metadata)
        figure.set_layout_engine("none")  # once is enough, and it takes half of the time
        yield suffix, _to_column(picture.getvalue()) if suffix == "pdf" else picture.getvalue()


def _to_column(pdf: bytes) -> bytes:
    """Scaled to one of a journal's widths. Its text stays text."""
    import pypdfium2

    with pypdfium2.PdfDocument(pdf) as document:
        width, height = (page := document[0]).get_size()
        columns = [millimetres * 72 / 25.4 for millimetres in COLUMNS_MM]
        scale = next((c for c in columns if c >= MIN_SCALE * width), columns[-1]) / width
        matrix = pypdfium2.PdfMatrix().scale(scale, scale).to_raw()
        pypdfium2.raw.FPDFPage_TransFormWithClip(page, matrix, None)
        page.set_mediabox(0, 0, width * scale, height * scale)
        document.save(scaled := io.BytesIO())
    return re.sub(rb"/ID\[<\w+><\w+>\]", b"", scaled.getvalue())  # which is random


class Shown:
    """What a notebook's step returns. As a cell's value it shows all its tables and figures.

    Its other attributes are those of its `result`, which is computed only if one is asked for.
    """

    def __init__(self, study: Any, step: Step[Any], items: list[Item]) -> None:
        self._study, self._step, self._items = study, step, items

    @property
    def result(self) -> Any:
        return self._study.handed_out(self._study[self._step])

    @property
    def names(self) -> list[str]:
        """Of its tables and figures."""
        return list(dict.fromkeys(item["name"] for item in self._items if "name" in item))

    def show(self, *names: str) -> None:
        """The tables and figures of these names, if this cohort has them; by default all.

        A name also stands for its numbered ones, as `heatmap` does for `heatmap_1`.
        """
        for item in self._items:
            name = item.get("name", "")
            if not name or (names and not {name, re.sub(r"_\d+$", "", name)} & {*names}):
                continue
            if "image" in item:
                show_image(self._study.folder / item["image"], int(item["width"]), item["caption"])
            else:
                show_html(item["html"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._study.handed_out(getattr(self.result, name))

    def _ipython_display_(self) -> None:
        self.show()

    def __repr__(self) -> str:
        return f"<Shown: {', '.join(self.names)}>"
