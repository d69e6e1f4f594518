"""report.html: a run's answer, then its figures and tables, on one page. It holds no report."""

import base64
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml

from recap_lib.core.files import write_text
from recap_lib.core.store import is_stored, load_json, save_json
from recap_lib.report.manifest import SECTIONS, Record, read_records

SUMMARY, MARKER = "summary.json", "OUT_OF_DATE.txt"
Stale = Sequence[tuple[Record, list[str]]]  # each with the reasons
SYNTHETIC = (
    "This cohort is synthetic. It shows how the method works, and says nothing about patients."
)
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def write_page(folder: Path, params: Any, stale: Stale, synthetic: bool) -> None:
    """Also writes provenance.json, and writes or removes the list of stale files."""
    sections = {record.name: record for record in read_records(folder, SECTIONS)}
    runs = {name: section.run for name, section in sections.items()}
    latest = max(reversed(runs.values()), key=lambda run: run["finished"], default={})
    save_json(
        folder / "provenance.json", {**latest, **params.model_dump(mode="json"), "steps": runs}
    )
    summary = load_json(folder / SUMMARY) if is_stored(folder / SUMMARY) else {}
    verdict = {"html": "<h3>Verdict</h3>"}
    audit = next((section for section in sections.values() if verdict in section.items), None)
    page = TEMPLATES.get_template("report.html.jinja").render(
        params=params.model_dump(),
        cohort=params.cohort,
        synthetic=SYNTHETIC * synthetic,
        summary=summary,
        summary_is_stale=any(SUMMARY in record.files for record, _ in stale),
        audit=audit and audit.name,
        audit_warnings=audit and _audit_warnings(audit.items, summary.get("warnings", ())),
        sections=sections,
        stale={record.name: reasons for record, reasons in stale if record.title},
        marker=MARKER * _write_marker(folder, stale),
        time=_time_taken(runs.values()),
        picture=lambda name: _base64(folder / name),
        settings=yaml.safe_dump(
            params.model_dump(mode="json"),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )
    write_text(folder / "report.html", page)


def _write_marker(folder: Path, stale: Stale) -> bool:
    """It is there only while there are stale files."""
    by_reason: dict[str, set[str]] = {}
    for record, reasons in stale:
        if files := {name for name in record.files if (folder / name).exists()}:
            by_reason.setdefault(" ".join(reasons), set()).update(files)
    if not by_reason:
        (folder / MARKER).unlink(missing_ok=True)
        return False
    parts = ["These files are out of date. Run their steps again, or delete them."]
    parts += ["\n  ".join([reason, *sorted(files)]) for reason, files in by_reason.items()]
    write_text(folder / MARKER, "\n\n".join(parts) + "\n")
    return True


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
