"""Adding a check as docs/architecture.md says, and the way from `audit` to an attack."""

import inspect
import sys
from dataclasses import dataclass

import jinja2
import jsonschema
import numpy as np
import pytest
from people import make_people, membership

import counterleak
from counterleak.auditor.check import Check
from counterleak.auditor.checks import CHECKS
from counterleak.cli.summary import print_summary
from counterleak.report import page, sections
from counterleak.report.json_schema import json_schema

SECTION = """
from counterleak.report.wording import Advice

def summary(result):
    return [f"{result.unchanged} answers change nothing."]

def advice(result, findings):
    return [Advice("Change something.", "An answer must differ from its query.")]
"""


@dataclass(frozen=True)
class Unchanged:
    unchanged: int


class UnchangedCheck(Check):
    name = "unchanged"
    result_type = Unchanged

    def run(self, audit):
        return Unchanged(int(audit.release.rows.income.eq(audit.release.queries.income).sum()))

    def most_calls(self, audited, holdout, options):
        return 0

    def outcome(self, result, limits):
        return "exceeded" if result.unchanged else "met"


def test_a_check_is_one_class_one_section_and_one_line(
    model, train, holdout, tmp_path, monkeypatch, capsys
):
    (tmp_path / "unchanged.py").write_text(SECTION)
    monkeypatch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
    environment = page._environment("counterleak.report")
    template = jinja2.DictLoader(
        {"sections/unchanged.html": "<h2>{{ result.unchanged }} in all</h2>"}
    )
    monkeypatch.setattr(environment, "loader", jinja2.ChoiceLoader([environment.loader, template]))
    monkeypatch.setitem(CHECKS, "unchanged", UnchangedCheck())

    report = counterleak.audit(
        model, train, holdout, target="outcome", explainer=lambda rows: rows, checks="unchanged"
    )
    content, html = report.to_dict(), report.to_html()
    print_summary(report, tmp_path)
    del sys.modules[f"{sections.__name__}.unchanged"]
    assert (content["unchanged"], content["extraction"]) == ({"unchanged": 400}, None)
    assert report.exit_status == 3
    assert all(each in html for each in ("400 in all", "400 answers change", "Change something."))
    assert "400 answers change nothing." in capsys.readouterr().out
    jsonschema.validate(content, json_schema())


@pytest.mark.slow
def test_an_attack_is_at_most_eight_calls_from_audit(model):
    depths = []

    def count(outsider, targets, rng):
        depths.append([frame.filename for frame in inspect.stack(0)].index(audit_file))
        return np.zeros(len(targets))

    audit_file = inspect.getfile(counterleak.audit)
    attack = counterleak.Attack("count", "released", count)
    membership(model, make_people(300, 1), make_people(200, 2), attacks=[attack])
    assert 0 < max(depths) <= 8
