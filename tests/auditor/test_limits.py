from dataclasses import replace

import pytest

import counterleak
from counterleak import Config, InputError
from counterleak.auditor.checks import apply_limits
from counterleak.config import Limits
from counterleak.stats.intervals import Estimate


def status(findings, membership=None, **settings):
    """The exit status if an attack alone had found the leak, with no copies."""
    membership = replace(membership or findings.membership, kinds=("inference",), suspected=())
    results = findings.checks | {"membership": membership}
    return apply_limits(results, findings.explanations, Limits(**settings))[1]


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 3),
        ({"max_auc": 0.8}, 0),
        ({"max_auc": 0.72}, 4),
        ({"max_auc": 0.6}, 3),
        ({"max_auc": 0.8, "max_tpr_at_1pct_fpr": 0.05}, 3),
        ({"max_auc": 0.72, "max_tpr_at_1pct_fpr": 0.05}, 3),
        ({"min_validity": 0.9}, 3),
        ({"max_auc": 0.8, "min_validity": 0.9}, 0),
        ({"max_auc": 0.8, "min_validity": 0.9999}, 4),
        ({"max_auc": 0.8, "max_balanced_agreement": 0.6, "calls": 100}, 3),
        ({"max_auc": 0.8, "max_balanced_agreement": 1.0, "calls": 100}, 0),
    ],
)
def test_limits_replace_the_verdict_for_what_they_cover(leak_report, limits, expected):
    membership = leak_report.findings.membership
    best = replace(
        membership.headline, auc=Estimate(0.7, 0.65, 0.75), tpr_at_1pct_fpr=Estimate(0.2, 0.1, 0.3)
    )
    assert status(leak_report.findings, replace(membership, headline=best), **limits) == expected


@pytest.mark.parametrize(("found", "outcome"), [("kinds", "exceeded"), ("suspected", "undecided")])
def test_copies_keep_limits_from_passing(leak_report, found, outcome):
    findings = leak_report.findings
    membership = replace(findings.membership, **{"kinds": (), "suspected": (), found: ("values",)})
    checks = apply_limits({"membership": membership}, findings.explanations, Limits(max_auc=1))[0]
    assert [(each.name, each.outcome) for each in checks] == [
        ("max_auc", "met"),
        ("copies", outcome),
    ]


def test_low_validity_fails_the_gate(leak_report):
    findings = leak_report.findings
    findings = replace(findings, explanations=replace(findings.explanations, validity=0.5))
    assert status(findings, max_auc=1, min_validity=0.9) == 3


def test_a_failed_control_cannot_pass_a_limit(leak_report):
    doubtful = replace(leak_report.findings.membership, trusted=False)
    assert status(leak_report.findings, doubtful, max_auc=1) == 4


@pytest.mark.slow
def test_a_limit_adds_its_own_budget(model, train, holdout):
    config = {"limits": {"max_balanced_agreement": 0.55, "calls": 130}}
    report = counterleak.audit(model, train, holdout, checks="extraction", config=config)
    assert (report.verdict, report.exit_status) == (None, 3)
    assert 130 in {point.calls for point in report.findings.extraction.curves}


def test_a_check_with_a_limit_cannot_be_skipped(model, train, holdout):
    config = Config(limits={"max_auc": 0.6})
    with pytest.raises(InputError, match="limit on membership"):
        counterleak.audit(model, train, holdout, checks="extraction", config=config)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\nmax_acu = 0.6", "limits.max_acu: there is no such setting"),
        ("[limits]\nmax_auc = 60\nalpha = 0", "limits.alpha: .*limits.max_auc: "),
        ("[limits]\ncalls = 100", "go together"),
        ("[decision]\nthreshold = 0.1", "go together"),
        ("[columns.age]\nkind = 'number'", "columns.age.kind: "),
        ("format = 2", "format: "),
        ("[limits", "not valid TOML"),
    ],
)
def test_config_errors_name_the_setting(text, cause, tmp_path):
    (tmp_path / "audit.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        Config.load(tmp_path / "audit.toml")
