"""The notebooks' widgets, in a real JupyterLab on the loopback address and headless Chromium."""

import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import numpy as np
import psutil
import pytest
from making import tissue_image, write_feature_cohort, write_slide
from PIL import Image

from recap_lib import steps
from recap_lib.slides.overview import read_overview
from recap_lib.slides.reader import Slide
from recap_lib.slides.zoomable import Zoomable

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
CODE = """
import numpy as np
from recap_lib import plots, steps
from recap_lib.analysis.heatmaps import slide_heatmap
study = steps.open_study({"name": "n", "table": "t.csv", "slides": "s", "features": "f"})
heatmap = slide_heatmap(study, "1", "a", "A <b>caption</b>", np.array([0.0, 1.0]), np.ones(2, bool))
display(steps.view_heatmap(study, heatmap))
steps.tune_tissue(study, "a", plots.segmentation)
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

    write_slide(here / "s/a.svs", tissue_image())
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
            """Of the view: bare tissue, and tissue under the top score's green."""
            r, g, b = np.array(
                Image.open(io.BytesIO(canvas.screenshot())).convert("RGB"), int
            ).transpose(2, 0, 1)
            return ((r > g + 60) & (b > g)).mean(), ((g > b + 10) & (g > r - 20) & (r < 200)).mean()

        bare, scored = until(lambda: min(covered := shares()) > 0.005 and covered)
        assert bare / scored == pytest.approx(
            6, rel=0.2
        )  # of eight patches, one is top and one bottom
        box = canvas.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 - 40, box["y"] + box["height"] / 2 - 40)
        page.mouse.wheel(0, -500)
        zoomed = until(lambda: (covered := shares())[1] > 1.5 * scored and covered)
        page.mouse.down()
        page.mouse.move(box["x"] + 5, box["y"] + 5, steps=5)
        page.mouse.up()
        until(lambda: shares()[1] < 0.7 * zoomed[1])
        assert page.get_by_text("A <b>caption</b>", exact=True).is_visible()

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
    study = steps.open_study(write_feature_cohort(here, 4))
    assert steps.tune_tissue(study, "any", None) is None and steps.view_heatmap(study, None) is None


def test_the_viewer_never_reads_a_slide_without_a_pyramid_whole(tmp_path, monkeypatch):
    slide = Slide(write_slide(tmp_path / "a.svs", tissue_image(3000, 512), levels=(1,)))
    zoomable, sizes, read = Zoomable(slide, read_overview(slide, 4)), [], slide.read
    monkeypatch.setattr(slide, "read", lambda *given: sizes.append(given[3:]) or read(*given))
    assert zoomable.level_downsamples == [1, 8] and zoomable.read_region(
        (0, 0), 1, (375, 64)
    ).size == (
        375,
        64,
    )
    wide = np.array(zoomable.read_region((100, 0), 0, (2500, 300)))
    assert (
        sizes == [(2048, 300), (452, 300)] and (wide[:, 2048:] == read(2148, 0, 0, 452, 300)).all()
    )
