"""report.html: a run's answer, then its figures and tables, on one page. It holds no report."""

import base64
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml

from recap_lib.core.files import write_text
from recap_lib.publishing import summary
from recap_lib.publishing.provenance import sections
from recap_lib.publishing.staleness import MARKER, stale_sections, why_stale, write_marker
from recap_lib.study.cohort import is_synthetic
from recap_lib.study.workspace import Study, Workspace, is_stored, load_json, made_with

SYNTHETIC = (
    "This cohort is synthetic. It shows how the method works, and says nothing about patients."
)
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def refresh_page(study: Workspace) -> None:
    """Mark what is out of date, if the run has a page."""
    if (study.folder / "report.html").exists():
        write_page(study)


def write_page(study: Workspace) -> None:
    """Also writes or removes the list of stale files."""
    saved, params = sections(study), study.params.model_dump(mode="json")
    stale, answer = stale_sections(study), None
    if is_stored(path := study.folder / summary.FILE):
        answer = load_json(path)
        record = made_with(study.folder, summary.FILE)
        answer["stale"] = not is_stored(record) or why_stale(study, "05", load_json(record))
    audit = next((section for step, section in saved.items() if step.startswith("06")), None)
    page = TEMPLATES.get_template("report.html.jinja").render(
        cohort=study.params.cohort,
        synthetic=SYNTHETIC if is_synthetic(study) else "",
        imported=isinstance(study, Study) and study.cohort.features,
        predicts=isinstance(study, Study) and study.trained,
        summary=answer,
        audit_warnings=audit
        and _audit_warnings(audit["items"], answer["warnings"] if answer else ()),
        sections=saved,
        stale=stale,
        marker=MARKER if write_marker(study) else "",
        time=_time_taken(section["run"] for section in saved.values()),
        picture=lambda name: _base64(study.folder / name),
        settings=yaml.safe_dump(
            params, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
    )
    write_text(study.folder / "report.html", page)


def _audit_warnings(items: list[dict[str, Any]], shown: Collection[str]) -> list[str]:
    """All of its findings that warn, and the first of its caveats that is not `shown` already."""
    caveats = [item["caveat"] for item in items if "caveat" in item and item["caveat"] not in shown]
    more = f" ({len(caveats) - 1} more in the audit.)" if len(caveats) > 1 else ""
    return [item["warns"] for item in items if "warns" in item] + [c + more for c in caveats[:1]]


def _base64(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode() if path.exists() else ""


def _time_taken(runs: Iterable[Mapping[str, Any]]) -> str:
    timed = [run for run in runs if "seconds" in run]
    if not timed:
        return ""
    minutes, seconds = divmod(round(sum(run["seconds"] for run in timed)), 60)
    machines = " and ".join(dict.fromkeys(run["machine"] for run in timed))
    return f"The steps below took {f'{minutes} min ' if minutes else ''}{seconds} s on {machines}."
