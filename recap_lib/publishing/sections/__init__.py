"""What each notebook contributes to its run folder and to report.html."""

from typing import Any

from recap_lib.core.errors import no_such
from recap_lib.core.kernel import is_interactive
from recap_lib.publishing.section import Section
from recap_lib.publishing.sections import arch, slides
from recap_lib.study.workspace import Workspace

SECTIONS: dict[str, tuple[str, Any]] = {**slides.SECTIONS, **arch.SECTIONS}


def publish(study: Workspace, step: str) -> None:
    """Save the figures and tables of the notebook named `step`, and rewrite report.html.

    Whatever the notebook has not computed yet is computed here.
    """
    if step not in SECTIONS:
        raise no_such("step to publish named", step, SECTIONS)
    title, fill = SECTIONS[step]
    fill(study, page := Section(study, step, title, shown=False))
    page.finish()
    if is_interactive():
        print(f"Saved into {study.folder / 'report.html'}")
