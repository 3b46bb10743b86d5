"""Audits of the papers' tables. They are skipped unless the tables are in ../shared/data."""

import pandas as pd
import pytest

import counterleak

pytestmark = pytest.mark.slow

TARGETS = {
    "acs_income": "income",
    "adult": "income",
    "california_housing": "above_median",
    "compas": "low_risk",
    "credit_fraud": "Class",
    "gmsc": "SeriousDlqin2yrs",
    "gmsc_raw": "SeriousDlqin2yrs",
    "heloc": "RiskPerformance",
}


@pytest.mark.parametrize("name", TARGETS)
def test_nice_leaks_on_every_table(name, shared_data, tmp_path):
    report = counterleak.audit(
        None,
        shared_data / f"{name}.csv.gz",
        target=TARGETS[name],
        checks="membership",
        max_targets=500,
    )
    report.save(tmp_path)
    assert (report.verdict, report.exit_status) == ("leak", 3)
    assert report.findings.explanations.validity > 0.99
    if name == "heloc":
        assert report.findings.membership.headline.auc.value >= 0.85


@pytest.mark.parametrize("name", ["credit_fraud", "gmsc_raw"])
def test_a_thousand_rows_are_enough_for_a_report(name, shared_data):
    rows = pd.read_csv(shared_data / f"{name}.csv.gz").sample(1000, random_state=0)
    report = counterleak.audit(None, rows, target=TARGETS[name])
    assert report.findings.membership.sampling.members == 200
    assert "What to do" in report.to_html()
