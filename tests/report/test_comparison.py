"""The choice among audited candidates."""

from dataclasses import replace

import pytest

from counterleak.config import Limits
from counterleak.privacy.results import Privacy
from counterleak.report.comparison import Candidate, judge
from counterleak.stats.intervals import Estimate

pytestmark = pytest.mark.slow


@pytest.fixture
def candidate(leak_report):
    def make(name, validity=1.0, survival=0.9, distance=1.0, private=True, source=None):
        found = leak_report.findings
        verdict = "leak" if source else "none-found"
        found = replace(
            found,
            checks={"membership": replace(found.membership, verdict=verdict, source=source)},
            explanations=replace(
                found.explanations,
                validity=validity,
                distance=distance,
                survival=Estimate(survival, survival, survival),
            ),
            privacy=Privacy(1.0, 1e-5, "row", "explanations", ()) if private else None,
        )
        return Candidate(name, (), replace(leak_report, findings=found))

    return make


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"survival": 0.6, "distance": 0.2}, {"survival": 0.95}),
        ({"survival": 0.95}, {"survival": 0.93, "distance": 0.5}),
        ({"private": False, "survival": 1.0}, {"survival": 0.8}),
        ({"validity": 0.91, "survival": 1.0}, {"survival": 0.5}),
        ({"validity": 0.72, "source": "explanations"}, {"validity": 0.7}),
    ],
)
def test_the_order_of_merits(candidate, worse, better):
    comparison = judge([candidate("worse", **worse), candidate("better", **better)], Limits())
    assert comparison.recommended.name == "better"


def test_each_objection_says_what_would_let_the_candidate_pass(candidate):
    candidates = [
        candidate("leaky", source="explanations", private=False),
        candidate("shy", validity=0.5),
    ]
    comparison = judge(candidates, Limits())
    leaky, shy = comparison.candidates
    assert (comparison.recommended, comparison.exit_status) == (None, 3)
    assert "use a private one" in leaky.remedy
    assert "explain 90%" in shy.remedy
    assert judge(candidates, Limits(min_validity=0.4)).recommended.name == "shy"
