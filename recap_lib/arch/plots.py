"""The figures of the ARCH track."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from recap_lib.arch.data.review import CutFigure
from recap_lib.plots.fonts import AnyScriptFigure, font_file
from recap_lib.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    RED,
    legend,
    line_legend,
    panels,
    shorten,
)

MARKERS = "osD^v<>"


def _colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def _picture(axes: Axes, rgb: np.ndarray) -> None:
    axes.imshow(rgb)
    axes.set_axis_off()


def _plain_numbers(axis: Axis) -> None:
    axis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())


def _wrapped(text: str, width: int, lines: int = 3) -> str:
    """An undertrained captioner writes control characters, which no font can draw."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return "\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder=" …"))


def bags(rows: Sequence[tuple[str, Sequence[np.ndarray]]]) -> Figure:
    """A row per bag: its text above its images. Figures carry no scale, so there is no bar."""
    columns = max(4, *(len(images) for _, images in rows))
    figure = AnyScriptFigure((1.5 * columns, 1.85 * len(rows)))
    parts = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for part, (text, images) in zip(parts, rows, strict=True):
        part.suptitle(_wrapped(text, 24 * columns, 2), x=0.01, ha="left", fontsize=8)
        for place, rgb in enumerate(images, 1):
            _picture(part.add_subplot(1, columns, place), rgb)
    return figure


def caption_statistics(table: pd.DataFrame) -> Figure:
    """Fig. 4, from a row per bag. The word cloud is of the first dataset."""
    from wordcloud import WordCloud

    figure, (lengths, cloud, sizes) = panels(3, 3.7, 2.9)
    datasets = dict(list(table.groupby("dataset", sort=False)))
    longest = int(table["words"].quantile(0.99)) + 2
    edges = np.arange(0, longest + longest // 40 + 1, longest // 40 + 1) + 0.5
    for number, (name, rows) in enumerate(datasets.items()):
        label = f"{shorten(name)} ({len(rows):,} bags)"
        shares = np.histogram(rows["words"], edges)[0] / len(rows)
        lengths.stairs(shares, edges, color=_colour(number), linewidth=1.4, label=label)
        counts, width = rows["images"].value_counts().sort_index(), 0.85 / len(datasets)
        offset = (number - (len(datasets) - 1) / 2) * width
        bars = sizes.bar(counts.index + offset, counts, width, color=_colour(number))
        sizes.bar_label(bars, fontsize=6, rotation=90 * (len(datasets) > 1), padding=2)
    lengths.set(title="(a) Caption length", xlabel="words", ylabel="share of bags")
    line_legend(lengths, lengths.patches, fontsize=7)
    sizes.set(title="(c) Bag size", xlabel="images", ylabel="bags", yscale="log")
    _plain_numbers(sizes.yaxis)
    sizes.set_ylim(0.7, 4 * len(table))
    sizes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    first, first_rows = next(iter(datasets.items()))
    word_cloud = WordCloud(
        width=900, height=680, max_words=1000, background_color="white", collocations=False,
        min_word_length=2, colormap=ListedColormap([BLUE, RED, GREEN, ORANGE]), random_state=0,
    )  # fmt: skip
    if counts := word_cloud.process_text(" ".join(first_rows["caption"]).lower()):
        word_cloud.font_path = font_file("".join(counts)) or word_cloud.font_path
        cloud.imshow(word_cloud.generate_from_frequencies(counts).to_array())
    cloud.set_axis_off()
    cloud.set_title(f"(b) Commonest words of {shorten(first)}")
    return figure


def cut_figures(cuts: Sequence[CutFigure]) -> Figure:
    """Each figure with its panels: solid green if suggested as histology, else dashed blue."""
    figure, all_axes = panels(len(cuts), 2.6, 1.9)
    for axes, cut in zip(all_axes, cuts, strict=True):
        _picture(axes, cut.rgb)
        axes.set_title(shorten(cut.name), fontsize=7)
        for (left, top, right, bottom), kept in zip(cut.boxes, cut.suggested, strict=True):
            box = Rectangle((left, top), right - left, bottom - top, fill=False, linewidth=2)
            box.set(edgecolor=GREEN if kept else BLUE, linestyle="-" if kept else "--")
            axes.add_patch(box)
    return figure


def learning_curves(table: pd.DataFrame) -> Figure:
    methods, tasks = dict(list(table.groupby("method", sort=False))), [*table["task"].unique()]
    figure, all_axes = panels(len(methods), 2.8, 2.6)
    for axes, (method, rows) in zip(all_axes, methods.items(), strict=True):
        for task, curve in rows.groupby("task", sort=False):
            colour = _colour(tasks.index(task))
            axes.plot(curve["step"], curve["validation"], ".-", color=colour)
            axes.plot(curve["step"], curve["train"], ":", color=colour)
        axes.axvline(rows["step"][rows["chosen"]].iloc[0], color=GREY, linewidth=0.8)
        axes.set(title=method, xlabel="step", ylabel="loss", ylim=(0, None))
    legend(figure, {task: _colour(number) for number, task in enumerate(tasks)})
    return figure


def probe_grid(table: pd.DataFrame) -> Figure:
    """Fig. 7: a panel per dataset, a row per kind of features, and a column per decoder."""
    datasets = dict(list(table.groupby("dataset", sort=False)))
    figure, all_axes = panels(len(datasets), 3.3, 3.6)
    for axes, (name, probes) in zip(all_axes, datasets.items(), strict=True):
        depths = ", depth " + probes["depth"].astype(str)
        labels = probes["features"] + depths.where(probes["features"] == "ImageNet", "")
        cells = 100 * probes.assign(row=labels).pivot_table("accuracy", "row", "hidden", sort=False)
        axes.imshow(cells, cmap="viridis", aspect="auto")
        middle = (cells.max(axis=None) + cells.min(axis=None)) / 2
        for (row, column), value in np.ndenumerate(cells.to_numpy()):
            ink = "black" if value > middle else "white"
            axes.text(column, row, f"{value:.1f}", ha="center", va="center", color=ink, fontsize=8)
        axes.set_xticks(range(cells.shape[1]), cells.columns)
        axes.set_yticks(range(len(cells)), cells.index)
        axes.set(title=shorten(name), xlabel="hidden layers of the decoder")
    return figure


def word_attention(
    images: Sequence[np.ndarray],
    words: Sequence[tuple[str, np.ndarray]],
    caption: str,
    generated: str,
) -> Figure:
    """Fig. 3: a row per image and a column per word. One scale serves a word's whole column."""
    rows, columns = len(images), 1 + len(words)
    figure = AnyScriptFigure((1.75 * max(columns, 3) + 0.6, 1.7 * rows + 0.9))
    grid = figure.subplots(rows, columns, squeeze=False)
    for row, rgb in enumerate(images):
        _picture(grid[row, 0], rgb)
        for axes, (word, attention) in zip(grid[row, 1:], words, strict=True):
            _picture(axes, rgb.mean(2, keepdims=True).repeat(3, 2).astype(np.uint8))
            extent = (-0.5, rgb.shape[1] - 0.5, rgb.shape[0] - 0.5, -0.5)
            overlay = axes.imshow(attention[row] / attention.max(), "viridis", extent=extent)
            overlay.set(clim=(0, 1), alpha=0.55, interpolation="bilinear")
            share = f": {attention[row].sum():.0%}" if rows > 1 else ""
            axes.set_title(shorten(word, 16) + share, fontsize=9)
    if words:
        label = "attention / word's peak"
        figure.colorbar(overlay, ax=grid, label=label, shrink=0.9, aspect=14 * rows)
    lines = _wrapped(f"True: {caption}", 105, 2), _wrapped(f"Generated: {generated}", 105, 2)
    figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=8)
    return figure


def dimension(curves: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """Fig. 6: a row per task, with its curves and their inverse areas."""
    tasks = dict(list(curves.groupby("task", sort=False)))
    figure, all_axes = panels(2 * len(tasks), 3.9, 2.7, per_row=2)
    for lines, bars, (task, rows) in zip(all_axes[::2], all_axes[1::2], tasks.items(), strict=True):
        for number, (name, runs) in enumerate(rows.groupby("dataset", sort=False)):
            curve, colour = runs.dropna(subset="size"), _colour(number)
            marker = MARKERS[number // len(PALETTE) % len(MARKERS)]
            (line,) = lines.plot(curve["size"].astype(float), curve["score"], color=colour)
            line.set(marker=marker, markersize=4, label=shorten(name))
            all_free = runs["score"][runs["size"].isna()].item()
            lines.axhline(all_free, color=colour, linestyle=":", linewidth=1)
            area = summary.set_index("dataset").at[name, "inverse area"]
            drawn = bars.barh(number, area if np.isfinite(area) else 0, 0.6, color=colour)
            bars.bar_label(drawn, [f"{area:.2f}"], padding=2)
        lines.set(title=task.capitalize(), xscale="log")
        lines.set(xlabel="size of the subspace", ylabel=rows["metric"].iloc[0])
        _plain_numbers(lines.xaxis)
        line_legend(lines, lines.lines[::2], fontsize=7)  # the others are dotted
        bars.set_yticks(range(number + 1), [shorten(name) for name in rows["dataset"].unique()])
        bars.set(xlabel="inverse area under the curve", ylim=(max(number, 2) + 0.6, -0.6))
        bars.margins(x=0.15)
    return figure
