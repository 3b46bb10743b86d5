"""Fill a Jinja template for each notice, and join notices into one file."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.files import accessing
from counterleak.core.text import decoded
from counterleak.explainers.formats import FORMAT, json_cells, writer_for
from counterleak.explainers.notices.values import one_line
from counterleak.tables.identifiers import is_named_id, words_of

TemplateSource = str | os.PathLike[str] | None

HTML_SUFFIXES = (".html", ".htm")
NOTICE_SUFFIXES = (".txt", *HTML_SUFFIXES, ".csv", ".xlsx", ".parquet", ".json")
_TEXT_AS_HTML = Markup('<article class="notice" style="white-space: pre-wrap">{}</article>')
_OPTIONS: dict[str, Any] = {
    "undefined": jinja2.StrictUndefined,
    "trim_blocks": True,
    "lstrip_blocks": True,
}


def is_html(name: TemplateSource) -> bool:
    """Return whether a file's name says that it is HTML, as with a.html or a.html.j2."""
    return any(each.lower() in HTML_SUFFIXES for each in Path(name or "").suffixes[-2:])


def check_notice_file(path: Path, template: TemplateSource) -> None:
    """Raise InputError unless notices can be saved under this name with this template."""
    if (suffix := path.suffix.lower()) not in NOTICE_SUFFIXES:
        raise InputError(
            f"The name of {path} must end in .txt, .html, .csv, .xlsx, .parquet or .json."
        )
    if suffix == ".txt" and is_html(template):
        raise InputError(
            f"{template} is an HTML template, so the name of {path} must end in .html."
        )
    renderer(template, html=False)


def renderer(template: TemplateSource, html: bool) -> Callable[[Mapping[str, Any]], str]:
    """Return the function from a notice's variables to its text. A user's template is sandboxed."""
    if template is None:
        return _built_in().get_template("notice.html" if html else "notice.txt").render
    with accessing(path := Path(template)):
        source = decoded(path.read_bytes(), None, path)
    sandbox = ImmutableSandboxedEnvironment(autoescape=is_html(path), **_OPTIONS)
    try:
        compiled = sandbox.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"Correct line {error.lineno} of {path} ({error.message})") from None

    def render(variables: Mapping[str, Any]) -> str:
        try:
            text = compiled.render(variables)
        except (jinja2.UndefinedError, jinja2.exceptions.SecurityError) as error:
            raise InputError(f"{path} uses what a notice does not have ({error}).") from None
        except Exception as error:
            raise InputError(f"The template {path} fails ({redacted(error)}).") from None
        return str(_TEXT_AS_HTML.format(text)) if html and not is_html(path) else text

    return render


def notice_file(path: Path, people: pd.DataFrame, notices: Sequence[str]) -> str | bytes:
    """Return the content of a file of notices. `people` has the columns that say whose each is."""
    if (suffix := path.suffix.lower()) in HTML_SUFFIXES:
        pairs = zip(_references(people), map(Markup, notices), strict=True)
        return _built_in().get_template("page.html").render(notices=pairs) + "\n"
    if suffix == ".txt":
        texts = zip(_references(people), notices, strict=True)
        return "\n".join(f"===== {reference} =====\n\n{notice}\n" for reference, notice in texts)
    if taken := [name for name in ("cf_query", "cf_notice") if name in people.columns]:
        raise InputError(
            f"The output adds the columns {listed(taken)}; rename those of the queries."
        )
    table = people.reset_index(names="cf_query").assign(cf_notice=pd.array(notices, "string"))
    table.attrs = {"format": FORMAT}
    if suffix != ".json":
        return writer_for(path)(table)
    rows = zip(*(json_cells(column) for _, column in table.items()), strict=True)
    entries = [dict(zip(map(str, table.columns), row, strict=True)) for row in rows]
    return writer_for(path)({"format": FORMAT, "notices": entries})


def _references(people: pd.DataFrame) -> list[str]:
    """Name each person by the first column that is named like an ID, or else by their query."""
    for name, column in people.items():
        if is_named_id(words_of(name), column.nunique(), len(column)):
            return [one_line(f"{name}: {cell}") for cell in json_cells(column)]
    return [one_line(f"Query {label}") for label in people.index]


@cache
def _built_in() -> jinja2.Environment:
    loader = jinja2.PackageLoader("counterleak.explainers.notices")
    return jinja2.Environment(loader=loader, autoescape=jinja2.select_autoescape(), **_OPTIONS)
