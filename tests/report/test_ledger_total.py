import pytest

import counterleak


@pytest.mark.slow
def test_the_first_screen_has_the_total_of_all_fits_beside_a_saved_explainer(
    model, train, holdout, tmp_path, leak_report
):
    options = {"target": "outcome", "explainer": "private-nice"}
    for name in ("first.json", "second.json"):
        counterleak.fit(model, train, save=tmp_path / name, **options)
    options |= {"explainer": tmp_path / "second.json", "checks": "membership", "max_targets": 40}
    report = counterleak.audit(model, train, holdout, **options)
    assert report.findings.privacy.epsilon <= 1
    assert report.run.ledger.fits == 2
    assert report.run.ledger.epsilon == pytest.approx(1.46, abs=0.01)
    assert "1.46" in report.to_html().partition("</header>")[0]
    assert leak_report.run.ledger is None
