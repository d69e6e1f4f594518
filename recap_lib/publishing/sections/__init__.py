"""What each notebook contributes to its run folder and to report.html."""

from recap_lib.errors import RecapError, suggest
from recap_lib.publishing.section import Section
from recap_lib.publishing.sections import arch
from recap_lib.study.workspace import Workspace

SECTIONS = {**arch.SECTIONS}


def publish(study: Workspace, step: str) -> None:
    """Save the figures and tables of the notebook named `step`, and rewrite report.html.

    Whatever the notebook has not computed yet is computed here.
    """
    if step not in SECTIONS:
        raise RecapError(f"There is no step '{step}' to publish. {suggest(step, SECTIONS)}")
    title, fill = SECTIONS[step]
    fill(study, page := Section(study, step, title, shown=False))
    page.finish()
