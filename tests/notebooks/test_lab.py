"""The notebooks' widgets, in a real JupyterLab on the loopback address and headless Chromium."""

import base64
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pipeline
import psutil
import pytest
from making import corrupt_tile, tissue_image, write_feature_cohort, write_slide
from matplotlib import colormaps
from PIL import Image

import recap_lib as rl
from recap_lib.slides.overview import read_overview
from recap_lib.slides.reader import Slide
from recap_lib.steps.analysis.heatmaps import viewer
from recap_lib.steps.analysis.heatmaps.slide_maps import Heatmap
from recap_lib.steps.analysis.widgets import tune_tissue, view_heatmaps

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
CODE = """
import numpy as np
import recap_lib as rl
from recap_lib.steps.analysis import widgets
from recap_lib.steps.analysis.heatmaps.slide_maps import canvas
from recap_lib.steps.data.tissue import grids
from recap_lib.steps.analysis.heatmaps import viewer
viewer.OVERLAY_PX = 384
study = rl.open_study({"name": "n", "table": "t.csv", "slides": "s", "features": "f"})
def of(case):
    return study[canvas].draw("1", "a", f"A <b>{case}</b>", np.array([0.0, 1.0]), np.ones(2, bool))
display(viewer.Viewer(study[canvas].pixels, of, ["caption", "other"]))
widgets.tune_tissue(rl.open_study({"name": "n", "table": "t.csv", "slides": "s"})[grids], "a")
"""


def until(find, seconds=120):
    end = time.monotonic() + seconds
    while not (value := find()):
        assert time.monotonic() < end, "it never appeared"
        time.sleep(0.3)
    return value


@pytest.fixture
def lab(here):
    home = {
        f"JUPYTER{suffix}_DIR": str(here / suffix)
        for suffix in ("_RUNTIME", "_CONFIG", "LAB_WORKSPACES", "LAB_SETTINGS")
    }
    options = [
        "--ip=127.0.0.1",
        "--port=0",
        "--no-browser",
        "--allow-root",
        "--LabApp.news_url=None",
    ]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    env = os.environ | home | {"JUPYTER_TOKEN": secrets.token_hex(8)}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])  # noqa: PTH120
    server = psutil.Popen(
        [sys.executable, "-m", "jupyterlab", *options], env=env, stderr=subprocess.DEVNULL
    )
    try:
        runtime_files = until(
            lambda: [
                file.read_text()
                for file in here.glob("_RUNTIME/jpserver-*.json")
                if file.stat().st_size
            ]
        )
        yield server, json.loads(runtime_files[0])
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_viewer_and_the_sliders_work_in_a_browser(here, lab):
    import h5py
    from playwright.sync_api import sync_playwright

    image = tissue_image()
    image[496:528:4, 752:784] = image[497:528:4, 752:784] = 0
    write_slide(here / "s/a.svs", image)
    (here / "t.csv").write_text("slide_id,case_id\na,1\n")
    (here / "f").mkdir()
    with h5py.File(here / "f/a.h5", "w") as file:
        file.update(features=np.ones((2, 4)), coords=[[256, 256], [512, 256]])
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CODE)], metadata=kernel),
        "n.ipynb",
    )
    server, connection = lab
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": 1400, "height": 1500}
        )
        page.set_default_timeout(120_000)
        hosts = set()
        page.on(
            "request",
            lambda request: (
                hosts.add(request.url.split("/")[2]) if request.url.startswith("http") else None
            ),
        )
        page.goto(f"{connection['url']}lab/tree/n.ipynb?token={connection['token']}")
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Notebook .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        canvas = page.locator(".jp-OutputArea canvas").first

        def shares():
            """Of the view: stained tissue, and tissue under the top score's green."""
            r, g, b = np.array(
                Image.open(io.BytesIO(canvas.screenshot())).convert("RGB"), int
            ).transpose(2, 0, 1)
            return ((r > g + 60) & (b > g)).mean(), ((g > b + 10) & (g > r - 20) & (r < 200)).mean()

        stained, scored = until(lambda: (covered := shares())[1] > 0.005 and covered)
        assert stained < 0.001
        box = canvas.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 - 40, box["y"] + box["height"] / 2 - 40)
        until(lambda: page.get_by_text("Attention, percentile: 75").is_visible())
        page.mouse.wheel(0, -500)
        zoomed = until(lambda: (covered := shares())[1] > 1.5 * scored and covered)
        page.mouse.down()
        page.mouse.move(box["x"] + 5, box["y"] + 5, steps=5)
        page.mouse.up()
        until(lambda: shares()[1] < 0.7 * zoomed[1])
        assert page.get_by_text("A <b>caption</b>", exact=True).is_visible()
        page.get_by_role("button", name="Whole slide").click()
        until(lambda: shares()[1] == pytest.approx(scored, rel=0.05))
        page.get_by_label("Opacity").fill("0")
        until(lambda: shares()[1] < 0.05 * scored)
        page.get_by_label("Patient").select_option("other")
        until(lambda: page.get_by_text("A <b>other</b>", exact=True).is_visible())
        page.get_by_role("button", name="Tissue alone").click()
        until(lambda: shares()[0] == pytest.approx(8 * scored, rel=0.2))  # of eight patches

        def black():
            grey = Image.open(io.BytesIO(canvas.screenshot())).convert("L")
            return (np.array(grey)[:-40] < 60).sum()

        canvas.hover()
        page.mouse.wheel(0, -2000)
        until(lambda: black() > 1000)  # the hatching, which only the kernel's detail resolves

        page.locator(".noUi-handle").first.press("ArrowRight")
        until(
            lambda: (
                "tissue_by_slide: {a: {saturation: 9}}"
                in page.locator(".widget-textarea textarea").input_value()
            )
        )
        listening = [
            c
            for process in (server, *server.children(True))
            for c in process.net_connections()
            if c.status == "LISTEN"
        ]
        assert (
            {listener.laddr.ip for listener in listening}
            == {"127.0.0.1"}
            == {host.partition(":")[0] for host in hosts}
        )


def test_a_batch_run_makes_no_widgets(here):
    study = rl.open_study(write_feature_cohort(here, 4))
    assert tune_tissue(study[pipeline.grids], "any") is None and view_heatmaps(None) is None


def decoded(text):
    return np.array(Image.open(io.BytesIO(base64.b64decode(text.rpartition(",")[2]))), int)


def viewer_of(path):
    slide = Slide(path)
    pixels = SimpleNamespace(open=lambda _: slide, thumbnail=lambda *_: read_overview(slide, 4))
    given = np.array([[0, 0], [256, 0]]), 256, np.arange(2.0), np.ones(2, bool), None
    heatmap = Heatmap("1", "a", "A caption", *given)
    heatmap = heatmap.with_evidence(pd.DataFrame({"x": [0.0, 0.5]}), pd.Series({"x": 1, "y": 0}))
    return viewer.Viewer(pixels, lambda _: heatmap, ["1"])


def test_the_viewer_has_the_figures_colours_and_is_that_figure_without_widgets(tmp_path):
    widget = viewer_of(write_slide(tmp_path / "a.svs", tissue_image()))
    evidence = widget.scene["maps"][0]
    expected = colormaps["RdBu_r"]([0.0, 0.5], bytes=True)
    np.testing.assert_array_equal(decoded(evidence["url"])[4, [4, 36]], expected)
    assert (evidence["values"], evidence["ends"]) == ([0, 0.5], [0, 1])
    bundle = widget._repr_mimebundle_()[0]
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert bundle["text/plain"] == "A caption" and decoded(bundle["image/png"]).std() > 0


def test_the_viewer_gives_the_slides_pixels_and_a_corrupt_tile_is_white(tmp_path):
    path = write_slide(tmp_path / "a.svs", image := tissue_image())
    corrupt_tile(path, 6 + 2)
    widget = viewer_of(path)
    widget.view = [256, 256, 700, 200, 0.5]
    assert widget.detail["box"] == [256, 256, 768, 256]
    first, corrupt, third = np.hsplit(decoded(widget.detail["url"]), 3)
    assert np.abs(first - image[256:512, 256:512]).mean() < 3 and corrupt.mean() > 254
    assert np.abs(third - image[256:512, 768:1024]).mean() < 3


def test_the_viewer_never_reads_a_slide_without_a_pyramid_whole(tmp_path, monkeypatch):
    widget = viewer_of(write_slide(tmp_path / "a.svs", tissue_image(3000, 512), levels=(1,)))
    monkeypatch.setattr(viewer, "MAX_VIEW_PIXELS", 1_000_000)
    widget.view = [0, 0, 3000, 512, 3]
    assert widget.detail == {}
    widget.view = [-100, 0, 1100, 512, 2]
    assert widget.detail["box"] == [0, 0, 1024, 512]
