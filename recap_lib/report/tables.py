"""A table as Markdown, LaTeX and HTML. In each, users' text stays text."""

import re

import pandas as pd

from recap_lib.core.titles import capitalised, class_title, column_title, model_title
from recap_lib.tasks import metric_label

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


_TITLES = dict.fromkeys(("model", "other", "view", "method"), model_title) | {
    "metric": metric_label
}
_TITLES |= dict.fromkeys(("class", "label", "predicted", "call"), class_title)
_TITLES |= dict.fromkeys(("covariate", "by"), column_title)
_HEADERS = {"case_id": "Patient", "slide_id": "Slide", "other": "Minus", "p": "P value"}


def titled(table: pd.DataFrame) -> pd.DataFrame:
    """For a reader: with titles in place of the names of models, classes, metrics and columns."""
    table = table.copy()
    for column in _TITLES.keys() & {*table.select_dtypes(exclude="number")}:
        names = (name for name in table[column].unique() if isinstance(name, str))
        table[column] = table[column].replace({name: _TITLES[column](name) for name in names})
    return table.rename(columns=lambda name: _header(name) if isinstance(name, str) else name)


def _header(name: str) -> str:
    if name.startswith("p_"):
        return f"P({class_title(name[2:])})"
    if (title := model_title(name)) != name or not name.islower():
        return capitalised(title)
    return _HEADERS.get(name) or metric_label(name)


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
        return "<p>There is nothing to list.</p>"
    head, *body = _cells(table)
    markup = pd.DataFrame(body, columns=head).to_html(
        index=False, border=0, classes="tex2jax_ignore mathjax_ignore"
    )
    return re.sub(
        "<(t[hd])>", r'<\1 style="text-align:left;word-break:normal">', markup
    )  # Jupyter aligns right
