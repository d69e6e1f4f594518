"""Widgets for someone who steps through a notebook. A batch run skips them."""

import html
import io
from base64 import b64encode
from contextlib import suppress
from typing import Any

import pandas as pd
import yaml

from recap_lib.core.errors import RecapError, SlideError
from recap_lib.core.kernel import is_interactive
from recap_lib.params import Tissue
from recap_lib.slides.overview import read_overview
from recap_lib.slides.tissue import segment
from recap_lib.steps.analysis.heatmaps.drawing import ChosenMaps
from recap_lib.steps.data.slides import Pixels, pixels
from recap_lib.steps.data.tissue import Grids

SLIDERS = {
    "saturation": (0, 80, 1),
    "median_px": (1, 21, 2),
    "closing_px": (1, 21, 2),
    "min_area_mm2": (0.0, 1.0, 0.01),
    "min_hole_mm2": (0.0, 1.0, 0.01),
}


def tune_tissue(grids: Grids, slide_id: str) -> Any:
    """Sliders over one slide's segmentation. They change no result: they print settings to copy."""
    if not is_interactive():
        return None
    import ipywidgets as widgets

    from recap_lib import plots

    start = grids.settings.tissue_for(slide_id)
    with grids.pixels.open(slide_id) as slide:
        overview = read_overview(slide, start.mpp)
    controls: dict[str, Any] = {
        name: widgets.Checkbox(getattr(start, name), description=name)
        for name in ("remove_pen", "keep_pale")
    }
    for name, (low, high, step) in SLIDERS.items():
        slider = widgets.FloatSlider if isinstance(step, float) else widgets.IntSlider
        value = getattr(start, name)
        options = {"continuous_update": False, "style": {"description_width": "8em"}}
        controls[name] = slider(
            value, min=low, max=max(high, value), step=step, description=name, **options
        )
    picture = widgets.Image(format="png", width=1000)
    lines = widgets.Textarea(rows=5, layout={"width": "50em"})

    def redraw(_: object = None) -> None:
        chosen = {
            name: round(control.value, 6) if name in SLIDERS else control.value
            for name, control in controls.items()
        }
        figure = plots.segmentation(
            overview, segment(overview, Tissue(**start.model_dump() | chosen))
        )
        figure.savefig(data := io.BytesIO(), format="png")
        changed = {k: v for k, v in chosen.items() if v != getattr(grids.settings.tissue, k)}
        picture.value, lines.value = data.getvalue(), _advice(slide_id, changed)

    for control in controls.values():
        control.observe(redraw, "value")
    redraw()
    return widgets.VBox(
        [widgets.HBox([*controls.values()], layout={"flex_flow": "row wrap"}), picture, lines]
    )


def _advice(slide_id: str, changed: dict[str, Any]) -> str:
    if not changed:
        return "These are the cohort's settings."
    for_slide, for_cohort = (
        yaml.safe_dump(settings, default_flow_style=True, allow_unicode=True, width=1000).strip()
        for settings in ({slide_id: changed}, changed)
    )
    return (
        f"# Under `settings`, for this slide:\ntissue_by_slide: {for_slide}\n"
        f"# or for all:\ntissue: {for_cohort}"
    )


def search_box(archive: Any, query: str) -> Any:
    """A box for words or a `slide_id`, above the nearest slides and their thumbnails."""
    if not is_interactive():
        return None
    import ipywidgets as widgets

    box = widgets.Text(
        query, description="Search", continuous_update=False, layout={"width": "50em"}
    )
    results = widgets.HTML()

    def redraw(_: object = None) -> None:
        try:
            results.value = search_results(archive.search(box.value, 8), archive.study[pixels])
        except RecapError as error:
            results.value = html.escape(str(error))

    box.observe(redraw, "value")
    redraw()
    return widgets.VBox([box, results])


def search_results(found: pd.DataFrame, pixels: Pixels) -> str:
    """As HTML: a card for each slide."""
    from PIL import Image

    cards = []
    for row in found.itertuples():
        picture = ""
        with suppress(SlideError):
            Image.fromarray(pixels.thumbnail(row.slide_id, 200).rgb).save(
                data := io.BytesIO(), "jpeg"
            )
            picture = f'<img src="data:image/jpeg;base64,{b64encode(data.getvalue()).decode()}">'
        lines = row.slide_id, f"{row.score:.2f} {row.hospital}", row.diagnosis[:150]
        text = "".join(f"<div>{html.escape(line)}</div>" for line in lines)
        cards.append(f'<div style="width:200px;overflow-wrap:anywhere">{picture}{text}</div>')
    style = "display:flex;flex-wrap:wrap;gap:1em"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(cards)}</div>'


def view_heatmaps(chosen: ChosenMaps) -> Any:
    """A slide to pan and zoom, under its evidence or its attention: first one of the `chosen`
    patients, then any other. Where no widget can be shown, it is a still picture."""
    if not (is_interactive() and chosen.cases and chosen.of(chosen.cases[0]).overview):
        return None
    from recap_lib.steps.analysis.heatmaps.viewer import Viewer

    slides = chosen.canvas.bags.slides
    cases = dict.fromkeys([*chosen.cases, *slides["case_id"][slides["placed"].astype(bool)]])
    return Viewer(chosen.canvas.pixels, chosen.of, [*cases])
