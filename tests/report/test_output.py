import pandas as pd
from making import write_feature_cohort

import recap_lib as rl
from recap_lib.core.errors import with_names
from recap_lib.core.spreadsheet import to_csv
from recap_lib.report import tables
from recap_lib.report.section import Shown, section
from recap_lib.steps.data.patients import patients

HOSTILE = pd.DataFrame(
    {
        "label": ["=1+1", "<b>a|b</b>", "50% & $x_1$"],
        "gain": ["-0.100 (-0.200 to 0.000)", "-A1", "1"],
    }
)


def test_users_text_stays_text_in_every_format():
    assert to_csv(HOSTILE).splitlines()[1:3] == [
        "'=1+1,-0.100 (-0.200 to 0.000)",
        "<b>a|b</b>,'-A1",
    ]
    assert r"| \<b\>a\|b\</b\> | -A1 |" in tables.to_markdown(HOSTILE)
    assert r"50\% \& \$x\_1\$ & 1 \\" in tables.to_latex(HOSTILE)
    assert "<b>" not in tables.to_html(HOSTILE)


def test_the_page_escapes_text_and_keeps_names_and_report_text_off_it(here, capsys):
    @section("01_cohort", "Mine", needs=[patients])
    def mine(patients, page):
        page.say(with_names("<script>", ["Quillfeather"]))
        page.table(HOSTILE, "hostile", "<script>")
        page.figure(
            rl.plots.histogram(pd.Series([1, 2]), "x", "y"),
            "words",
            "A report's words",
            private=True,
        )

    study = rl.open_study(write_feature_cohort(here) | {"redact": ["<script>"]})
    for _ in range(2):  # the second time, from the store
        assert mine(study).names == ["hostile", "words"]
        assert "Quillfeather" in capsys.readouterr().out
    page = (study.folder / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "<img" not in page
    assert not [*study.folder.rglob("*.png")]
    assert not any("Quillfeather" in file.read_text() for file in study.folder.rglob("*.*"))


def test_a_name_that_ends_in_a_digit_shows_its_numbered_items(monkeypatch):
    monkeypatch.setattr("recap_lib.report.section.show_html", (shown := []).append)
    items = [{"name": name, "html": name} for name in ("fig3_1", "fig3_2", "fig3_check", "fig4")]
    Shown(None, None, items).show("fig3")
    assert shown == ["fig3_1", "fig3_2"]
