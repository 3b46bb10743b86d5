"""Notices: what they say, their templates and their files."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import counterleak
from counterleak import InputError
from counterleak.explainers.notices.values import Unit

CONFIG = {
    "decision": {"favourable": 1},
    "constraints": {"frozen": ["late", "job"], "codes": {"late": [98]}},
    "columns": {
        "util": {"label": "card balances", "unit": "fraction of their limit"},
        "late": {"label": "late payments"},
    },
}
HOSTILE = "=1+1\n<script>alert(1)</script>{{ 7*7 }}"


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "util": rng.integers(0, 21, 2000) / 20,
            "late": rng.poisson(0.2, 2000),
            "job": rng.choice(["cook", HOSTILE], 2000, p=[0.9, 0.1]),
        }
    )

    def model(rows):
        return special.expit(4.7 - 10 * rows.util - 2.0 * rows.late - 9.0 * (rows.job != "cook"))

    queries = pd.DataFrame(
        {
            "loan_id": ["=A1", "b", "c", "d"],
            "util": [0.62, 0.1, 0.1, 0.1],
            "late": [0, 0, 98, 0],
            "job": ["cook", "cook", "cook", HOSTILE],
        },
        index=[7, 8, 9, 7],
    )
    return counterleak.explain(model, rows, queries, explainer="scfe", config=CONFIG)


def test_a_notice_has_the_decision_the_reasons_and_the_way_out(result):
    notices = result.notices()
    assert notices.index.tolist() == [7, 9, 7]
    first, stuck, _ = notices
    assert first.startswith("Your application was not approved.")
    assert "1. Your card balances: 62% of their limit" in first
    assert re.search(r"Bring your card balances down to 4\d% of their limit \(now 62%\)", first)
    assert "not a promise" in first
    assert "1. Your late payments: code 98" in stuck
    assert "We found nothing that you can change" in stuck
    proved = replace(result, proved=pd.Series(True, result.queries.index))
    assert "Nothing that you can change would" in proved.notices()[9]
    assert proved.to_frame().cf_proved.all()


def test_html_has_the_same_words_and_values_stay_text(result):
    for text, page in zip(result.notices(), result.notices(html=True), strict=True):
        assert "<script>" not in page
        words = html.unescape(re.sub("<[^>]+>", "", page)).split()
        assert words == re.sub(r"(?m)^(\d\.|-) ", "", text).split()
    assert HOSTILE.replace("\n", " ") in text


@pytest.mark.parametrize(
    ("unit", "before", "after", "expected"),
    [
        ("$ a month", 1234.5, 20000, ("$1,234.50", "$20,000 a month")),
        ("€", -5, 0, ("-€5", "€0")),
        ("months", 3, 24, ("3 months", "24 months")),
        ("%", 61.987, 45, ("62%", "45%")),
        ("fraction", 0.45001, 0.45, ("45.001%", "45%")),
        (None, 2015, 2019, ("2015", "2019")),
        (None, 0.9, 0.123456789, ("0.9", "0.1234")),
        (None, 0.0, 0.123400001, ("0", "0.1235")),
        (None, 1e30, 1e-9, (f"{10**30:,}", "0.000000001")),
    ],
)
def test_numbers_are_written_with_their_unit(unit, before, after, expected):
    assert Unit.parse(unit).change(before, after) == expected


def test_a_template_can_translate_and_is_escaped_in_html(result, tmp_path):
    for name in ("de.txt", "de.html"):
        (tmp_path / name).write_text("Für {{ row.loan_id }}: {{ reasons[0].value }}", "utf-8")
        assert "<script>" not in result.notices(tmp_path / name, html=True).iloc[2]
    assert result.notices(tmp_path / "de.txt")[9] == "Für c: code 98"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ reasons.__class__.__mro__ }}", "does not have"),
        ("{{ row.clear() }}", "does not have"),
        ("{{ name }}", "'name' is undefined"),
        ("{% include 'other.txt' %}", "fails"),
        ("\n{% if %}", "line 2"),
    ],
)
def test_a_bad_template_is_refused(result, tmp_path, source, message):
    (tmp_path / "bad.txt").write_text(source)
    with pytest.raises(InputError, match=message):
        result.save_notices(tmp_path / "out.txt", tmp_path / "bad.txt")
    assert not (tmp_path / "out.txt").exists()


def test_files_say_whose_notice_each_is(result, tmp_path):
    for suffix in ("txt", "html", "csv", "xlsx", "parquet", "json"):
        result.save_notices(tmp_path / f"notices.{suffix}")
    notices = result.notices().tolist()
    assert f"===== loan_id: c =====\n\n{notices[1]}" in (tmp_path / "notices.txt").read_text()
    assert (tmp_path / "notices.html").read_text().count("<article") == 3
    assert pd.read_csv(tmp_path / "notices.csv").loan_id.tolist() == ["'=A1", "c", "d"]
    assert pd.read_parquet(tmp_path / "notices.parquet").cf_notice.tolist() == notices
    entry = json.loads((tmp_path / "notices.json").read_text())["notices"][1]
    assert entry == {"cf_query": 9, "loan_id": "c", "cf_notice": notices[1]}


def test_result_files_carry_the_reasons(result):
    assert result.to_frame().cf_principal_1.fillna("").tolist() == ["util", "", "late", "job"]
    reasons = [entry["principal_reasons"] for entry in result.to_dict()["queries"]]
    assert [each for own in reasons for each in own] == result.principal_reasons.to_dict("records")
