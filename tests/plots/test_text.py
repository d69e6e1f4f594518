"""Users' text is drawn as it was written."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from making import write_feature_cohort
from matplotlib import font_manager
from matplotlib.text import Text

import recap_lib as rl
from recap_lib import plots
from recap_lib.arch import plots as arch_plots
from recap_lib.plots import fonts
from recap_lib.plots.style import add_caption
from recap_lib.report.section import section
from recap_lib.steps.data.patients import patients

ODD, CHINESE = r"_$\x^^$", "腺癌"


def predictions(name):
    p = np.linspace(0.1, 0.9, 20)
    table = {"model": name, "case_id": [*map(str, range(20))], "fold": 0, "seed": 0}
    return pd.DataFrame(table | {"label": ["B", name] * 10, "p_B": 1 - p, f"p_{name}": p})


def dimension(name):
    curves = {"task": "t", "dataset": name, "size": [1, 2, None], "score": 0.5, "metric": "m"}
    summary = pd.DataFrame({"dataset": [name], "inverse area": 1.0})
    return arch_plots.dimension(pd.DataFrame(curves), summary)


FIGURES = {
    "classes": lambda name: plots.classes(pd.DataFrame({"label": [name], "report": True})),
    "folds": lambda name: plots.folds(
        pd.DataFrame({"label": name, "fold": 0, "role": ["train", "validation", "test"]})
    ),
    "roc": lambda name: plots.roc(predictions(name)),
    "confusion": lambda name: plots.confusion(predictions(name)),
    "scatter": lambda name: plots.slide_scatter(pd.DataFrame(np.eye(3)), pd.Series([name] * 3)),
    "words": lambda name: plots.shaded_words(pd.Series([1.0, 0.5], [name, "cells"])),
    "tokens": lambda name: plots.token_similarity(pd.DataFrame(np.eye(2), [name, "cells"])),
    "captions": lambda name: arch_plots.caption_statistics(
        pd.DataFrame({"dataset": [name], "words": 2, "images": 1, "caption": f"{name} cells"})
    ),
    "dimension": dimension,
}


def save(figure):
    for suffix in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=suffix, dpi=50)


@pytest.fixture
def install(monkeypatch, tmp_path):
    """A machine with matplotlib's fonts alone, and a function that installs one with CHINESE."""
    manager, files = font_manager.fontManager, []
    bundled = [font for font in manager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(manager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)

    def build():
        pen, builder = TTGlyphPen(None), FontBuilder(1000)
        pen.moveTo((100, 0))
        pen.lineTo((500, 800))
        pen.lineTo((900, 0))
        pen.closePath()
        glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
        builder.setupGlyphOrder([*glyphs])
        builder.setupCharacterMap(dict.fromkeys(map(ord, CHINESE), "triangle"))
        builder.setupGlyf(glyphs)
        builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 100)))
        builder.setupHorizontalHeader(ascent=800, descent=-200)
        builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "T"})
        builder.setupOS2()
        builder.setupPost()
        builder.save(file := str(tmp_path / "triangles.ttf"))
        files.append(file)

    cached = (fonts._installed, fonts._ask_for_font)
    for function in cached:
        function.cache_clear()
    yield build
    for function in cached:
        function.cache_clear()


@pytest.mark.parametrize("kind", FIGURES)
def test_dollars_and_a_leading_underscore_stay_text(kind):
    save(figure := FIGURES[kind](ODD))
    named = [text for text in figure.findobj(Text) if ODD in text.get_text()]
    assert named and not any(text.get_parse_math() for text in named)
    for legend in filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)]):
        assert [text.get_text()[: len(ODD)] for text in legend.get_texts()] == [ODD]


def test_a_heatmap_of_a_slide_with_dollars_in_its_id_is_saved(here):
    study = rl.open_study(write_feature_cohort(here, 6))
    figure = plots.heatmap(None, np.array([[0, 0], [8, 0]]), 8, np.arange(2), np.ones(2, bool))

    @section("11_predict", "", needs=[patients])
    def maps(patients, page):
        page.heatmap(figure, "a$_$b", "Slide a$_$b")

    maps(study)
    assert figure.get_suptitle() == "Slide a$_$b"
    assert (study.folder / "heatmaps/a$_$b.png").read_bytes().startswith(b"\x89PNG")


def test_a_long_caption_is_wrapped_to_its_figure():
    figure, caption = FIGURES["classes"]("a"), " ".join(["Predicted as LUAD, 0.93."] * 20)
    add_caption(figure, caption)
    assert figure.get_suptitle().split() == caption.split()
    assert 0.7 < figure.texts[0].get_window_extent().width / figure.bbox.width < 1


@pytest.mark.parametrize("kind", FIGURES)
def test_an_installed_font_draws_chinese(install, kind, capsys):
    install()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        save(figure := FIGURES[kind](CHINESE))
    named = [text for text in figure.findobj(Text) if CHINESE in text.get_text()]
    assert {text.get_fontfamily()[-1] for text in named} == {"Triangles"}
    assert capsys.readouterr().out == ""


def test_without_one_the_font_to_install_is_named_once(install, capsys):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        for kind in ("confusion", "classes"):
            save(FIGURES[kind](CHINESE))
    assert capsys.readouterr().out.count("Noto Sans CJK") == 1
