"""Reading figures with their captions, and cutting them into panels."""

import tarfile

import numpy as np
from captioned import encoded, figure_page

from recap_lib.arch.data.figures import find_figures, tidy_caption
from recap_lib.arch.data.panels import histology_score, split_panels


def test_the_splitter_finds_each_panel_and_its_kind():
    boxes = split_panels(page := figure_page(), 64)
    wanted = [(10, 10, 160, 160), (160, 10, 310, 160), (350, 10, 500, 160), (10, 180, 200, 320)]
    np.testing.assert_allclose(boxes, wanted, atol=3)
    assert [histology_score(page[t:b, x:r]) >= 0.5 for x, t, r, b in boxes] == [True] * 3 + [False]


ARTICLE = """<article xmlns:xlink="http://www.w3.org/1999/xlink"><front>
<journal-meta><journal-title>Diagnostic Pathology</journal-title></journal-meta>
<article-meta><article-id pub-id-type="pmc">42</article-id></article-meta></front><body>
<fig id="F1"><caption><title>Nests.</title>
<p><bold>(<italic>A</italic>)</bold> Clear cells.</p></caption>
<graphic id="g" position="float" xlink:href="a.g001"/></fig>
<fig id="F2"><graphic xlink:href="a.g001"/></fig>
<fig><caption><p>Lost.</p></caption><graphic xlink:href="a.g003"/></fig></body></article>"""


def test_pubmed_packages_packed_unpacked_and_damaged(here):
    (folder := here / "PMC42").mkdir()
    (folder / "a.nxml").write_text(ARTICLE)
    (folder / "a.g001.jpg").write_bytes(image := encoded(figure_page(), "jpeg"))
    (folder / "a.g001.gif").write_bytes(encoded(figure_page()[::9, ::9], "gif"))
    (here / "packed").mkdir()
    with tarfile.open("packed/PMC42.tar.gz", "w:gz") as archive:
        archive.add("PMC42")
    (here / "packed/PMC1.tar.gz").write_bytes(b"cut short")
    damaged, *figures = find_figures(here / "packed", ["pathology"])
    assert "cannot be read" in damaged.problem and figures == list(find_figures(folder))
    first = figures[0]
    assert (first.name, first.caption) == ("PMC42-F1", "Nests. (A) Clear cells.")
    assert first.image == image
    assert [entry.problem for entry in figures] == ["", "no caption", "no image file"]
    assert "journal" in next(find_figures(folder, ["histology"])).problem


def test_a_captions_number_and_credit_are_dropped():
    assert (
        tidy_caption("(a) Skin (credit: J. Doe). (b) Colon (H&E).") == "(a) Skin. (b) Colon (H&E)."
    )
    assert (
        tidy_caption("FIGURE 3.12: Fig-like  nests (H&E). (credit: a (b))")
        == "Fig-like nests (H&E)."
    )
