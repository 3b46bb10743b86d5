"""Render report.html: one file with no script and no outside resource."""

import json
from functools import cache

import jinja2

from counterleak.report import charts, overview, scatter, wording
from counterleak.report.sections import leak_kinds, section_for

_TEMPLATES = jinja2.Environment(
    # Column names and class labels are the user's text, and must stay text.
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    say=wording,
    overview=overview,
    charts=charts,
    scatter=scatter,
    leak_kinds=leak_kinds,
    section_for=section_for,
)
_TEMPLATES.filters.update(
    percent=wording.percent,
    number=lambda value, digits=0: "–" if value is None else f"{value:,.{digits}f}",
    p_value=lambda value: "<0.001" if value < 0.001 else f"{value:.3f}",
    json=lambda value: json.dumps(value, ensure_ascii=False),
)


def render(template: str, package: str = "counterleak.report", /, **content: object) -> str:
    """Render a template of `package`, which may use the report's frame, macros and CSS."""
    return _environment(package).get_template(template).render(content)


@cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(each) for each in (package, "counterleak.report")]
    return _TEMPLATES.overlay(loader=jinja2.ChoiceLoader(loaders))
