"""Render report.html: one file with no script and no outside resource."""

import json

import jinja2

from counterleak.report import charts, scatter, wording

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("counterleak.report"),
    # Column names and class labels are the user's text, and must stay text.
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(say=wording, charts=charts, scatter=scatter)
_TEMPLATES.filters.update(
    percent=wording.percent,
    number=lambda value, digits=0: "–" if value is None else f"{value:,.{digits}f}",
    p_value=lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
    json=lambda value: json.dumps(value, ensure_ascii=False),
)


def render(template: str, **content: object) -> str:
    return _TEMPLATES.get_template(template).render(content)
