"""A table as Markdown, LaTeX and HTML. In each, users' text stays text."""

import re

import pandas as pd

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def _cells(table: pd.DataFrame) -> list[list[str]]:
    def text(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:.{4 if abs(value) < 1000 else 12}g}"
        return "" if value is pd.NA else " ".join(str(value).split())

    return [[text(value) for value in row] for row in (table.columns, *table.itertuples(False))]


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def to_markdown(table: pd.DataFrame) -> str:
    head, *body = ([escape_markdown(cell) for cell in row] for row in _cells(table))
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def to_latex(table: pd.DataFrame, caption: str = "") -> str:
    """A tabular; with a caption, as a float that is scaled to the page (it needs graphicx)."""
    escape = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(cell.translate(escape) for cell in row) + r" \\" for row in _cells(table)
    )
    begin = rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}"
    lines = [begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    if caption:
        opening = [r"\begin{table}", rf"\caption{{{caption.translate(escape)}}}", r"\smallskip"]
        lines = [*opening, r"\resizebox{\textwidth}{!}{%", *lines, "}", r"\end{table}"]
    return "\n".join([*lines, ""])


def to_html(table: pd.DataFrame) -> str:
    if not len(table):
        return "<p>None.</p>"
    head, *body = _cells(table)
    markup = pd.DataFrame(body, columns=head).to_html(
        index=False, border=0, classes="tex2jax_ignore mathjax_ignore"
    )
    return re.sub("<(t[hd])>", r'<\1 style="text-align:left">', markup)  # Jupyter aligns right
