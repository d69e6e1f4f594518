"""What report.html says before anything else."""

import numpy as np
import pandas as pd
from making import write_bags

import recap_lib as rl
from recap_lib import steps
from recap_lib.core.devices import describe_device


def first_screen(study):
    page = (study.folder / "report.html").read_text()
    return page[page.index("<header>") : page.index("</nav>")]


def test_the_page_opens_with_the_winner_its_equals_and_the_audits_warnings(here):
    label = np.arange(60) % 2
    bags = np.random.default_rng(0).normal(size=(60, 4, 6)) + 3 * label[:, None, None]
    table = pd.DataFrame({"label": np.where(label, "<b>", "a1")})
    table["hospital"] = 3 * label + np.arange(60) % 3
    cohort = write_bags(here, table, bags)
    (here / "features/p000.h5").unlink()
    train = {"models": ["linear", "abmil"], "steps": 30, "width": 8, "learning_rate": 0.01}
    study = rl.open_study(cohort, {"train": train})
    steps.train(study)
    screen = first_screen(study)
    for expected in (
        "Linear on mean features scores highest, with AUC 1.000 (0.",
        "It cannot be told apart from ABMIL.",
        "learns which patches to attend to",
        "30 &lt;b&gt;",
        "Slides that failed: p000.",
        "59 of 60 patients were scored",
        "have not been audited",
        f"trained on {describe_device()}",
        "The steps below took",
        '<a href="#05_train">Training</a>',
    ):
        assert expected in screen

    steps.audit(study)
    assert "The hospital alone predicts the label" in first_screen(study)
    assert "have not been audited" not in first_screen(study)
