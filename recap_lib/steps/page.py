"""report.html: a run's figures and tables on one self-contained page. It holds no report."""

import base64
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import yaml

from recap_lib.errors import some
from recap_lib.files import write_text
from recap_lib.steps.cohort import is_synthetic
from recap_lib.steps.provenance import inputs_key, sections
from recap_lib.steps.study import Study, Workspace

SYNTHETIC = (
    "This cohort is synthetic. It shows how the method works, and says nothing about patients."
)
# Settings whose keys are the user's own.
MAPPINGS = {"select", "grid", "names", "extra", "columns", "tissue_by_slide"}
MAPPINGS |= {"captions", "classes", "masks", "steps_for"}
# The first and last notebook that a group of settings can change. Any other group can change all.
READ_BY = dict.fromkeys(("train", "recap", "mi_zero"), ("05", "11"))
READ_BY |= {"ablations": ("07", "07"), "efficiency": ("08", "08"), "heatmaps": ("10", "11")}
READ_BY |= dict.fromkeys(("probe", "transfer", "bridge"), ("23", "23"))
READ_BY |= {"describe": ("24", "24"), "dimension": ("25", "25")}
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 1040px; margin: 2em auto;
       padding: 0 1em }
h2 { border-bottom: 1px solid #ccc; margin-top: 2em }
nav a { margin-right: 1.2em }
figure { margin: 1.5em 0 }
img { max-width: 100% }
figcaption, .caption { color: #555; font-size: 14px }
.caption { margin: 1.5em 0 .3em }
.warning { background: #fff4dc; border-left: 4px solid #e69f00; padding: .5em .8em }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ddd; padding: .25em 1.2em .25em 0; vertical-align: top }
table { display: block; overflow-x: auto }
td { overflow-wrap: break-word; max-width: 42em }
"""


def write_page(study: Workspace) -> None:
    saved, params = sections(study), study.params.model_dump(mode="json")
    inputs = inputs_key(study)
    title = escape(f"ReCAP: {study.params.cohort.name}")
    links = (f'<a href="#{escape(step)}">{escape(own["title"])}</a>' for step, own in saved.items())
    body = [f"<h1>{title}</h1>", "<p>For research, not for diagnosis.</p>"]
    body += [f'<p class="warning">{SYNTHETIC}</p>'] * is_synthetic(study)
    if isinstance(study, Study) and study.cohort.features:
        body.append("<p>The patch features were made elsewhere: encoder.image was not used.</p>")
    body.append(f"<nav>{' '.join(links)}</nav>")
    for step, section in saved.items():
        body.append(f'<h2 id="{escape(step)}">{escape(section["title"])}</h2>')
        if changed := [own for own in differences(section["run"], params) if reads(step, own)]:
            body.append(
                '<p class="warning">This section was made with other settings than those at the '
                f"end of the page: {escape(some(changed, 8))}.</p>"
            )
        if section["run"]["inputs"] != inputs:
            body.append(
                '<p class="warning">The data has changed since this section was made. '
                "Run its step again.</p>"
            )
        body += [_item(study, item) for item in section["items"]]
    settings = escape(
        yaml.safe_dump(params, sort_keys=False, allow_unicode=True, default_flow_style=None)
    )
    body.append(f"<h2>Settings</h2><pre>{settings}</pre><p>provenance.json has the versions.</p>")
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{STYLE}</style>"
    )
    lines = [
        "<!doctype html>",
        f'<html lang="en"><head>{head}</head><body>',
        *body,
        "</body></html>\n",
    ]
    write_text(study.folder / "report.html", "\n".join(lines))


def _item(study: Workspace, item: Mapping[str, str]) -> str:
    if "html" in item:
        return item["html"]
    if not (path := study.folder / item["image"]).exists():
        return f"<p>{escape(item['image'])} was deleted.</p>"
    data, caption = base64.b64encode(path.read_bytes()).decode(), escape(item["caption"])
    image = f'<img width="{item["width"]}" alt="{caption}" src="data:image/png;base64,{data}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def reads(step: str, difference: str) -> bool:
    """Whether one of `differences` can change what the notebook `step` shows."""
    span = READ_BY.get(difference.partition(".")[0])
    return not span or not step[:2].isdigit() or span[0] <= step[:2] <= span[1]


def differences(then: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in now.items():
        if name in {"compute", "output"} or name not in then:
            continue
        if isinstance(value, dict) and isinstance(then[name], dict) and name not in MAPPINGS:
            yield from differences(then[name], value, f"{prefix}{name}.".removeprefix("settings."))
        elif then[name] != value:
            yield f"{prefix}{name} was {then[name]}"
