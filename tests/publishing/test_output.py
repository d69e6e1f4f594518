import pandas as pd
from making import write_feature_cohort
from recap_lib.publishing import tables

from recap_lib import steps
from recap_lib.core.spreadsheet import to_csv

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


def test_the_page_escapes_text_and_marks_sections_from_other_settings(here):
    cohort = write_feature_cohort(here) | {"name": "x", "redact": ["<script>"]}
    first = steps.Section(steps.open_study(cohort, {"seed": 1}), "01_one", "One")
    first.say("<script>")
    first.table(HOSTILE, "hostile", "<script>")
    first.finish()
    assert "other settings" not in (here / "runs/x/report.html").read_text()
    steps.Section(steps.open_study(cohort), "02_two", "Two").finish()
    page = (here / "runs/x/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("other settings") == page.count("seed was 1") == 1
    assert "data has changed" not in page
    (here / "slides.csv").write_text((here / "slides.csv").read_text().replace("a1", "c3"))
    steps.Section(steps.open_study(cohort), "02_two", "Two").finish()
    assert (here / "runs/x/report.html").read_text().count("data has changed") == 1


def test_a_section_is_not_marked_for_settings_that_it_never_read(here):
    cohort = write_feature_cohort(here)
    first = steps.open_study(cohort, {"train": {"steps": 7}, "heatmaps": {"word": "fat"}})
    for step in ("01_cohort", "05_train"):
        steps.Section(first, step, step).finish()
    steps.Section(steps.open_study(cohort), "06_audit", "Audit").finish()
    before, after = (here / "runs/study/report.html").read_text().split('id="05_train"')
    assert "other settings" not in before and "page: train.steps was 7.</p>" in after
