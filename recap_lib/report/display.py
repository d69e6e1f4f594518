"""Tables, text and pictures in a notebook. Unlike `print`, nothing here reaches a batch log."""

import html
from pathlib import Path

import pandas as pd

from recap_lib.report import tables


def show(table: pd.DataFrame | str, caption: str = "") -> None:
    """A table or a text, in full and in the notebook alone, so report text is shown this way."""
    _show_caption(caption)
    if isinstance(table, str):
        style = "white-space:pre-wrap;word-break:normal;max-height:40em;overflow:auto"
        show_html(f'<pre style="{style}">{html.escape(table)}</pre>')
    else:
        show_html(tables.to_html(table))


def show_image(file: Path, width: int, caption: str) -> None:
    from IPython.display import Image, display

    display(Image(filename=file, width=width, alt=caption))
    _show_caption(caption)


def show_html(markup: str) -> None:
    from IPython.display import HTML, display

    display(HTML(markup))


def _show_caption(caption: str) -> None:
    if caption:
        show_html(f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(caption)}</p>')
