"""An audit holds the user's own explainer function to the config's constraints."""

import pytest
from people import features

import counterleak
from counterleak.explainers import DiceKdTree


@pytest.mark.slow
def test_an_answer_that_breaks_a_constraint_is_not_valid_and_still_leaks(model, train, holdout):
    copier = DiceKdTree().fit(model, features(train))
    findings = counterleak.audit(
        model,
        train,
        holdout,
        target="outcome",
        explainer=lambda rows: copier.explain(rows).counterfactuals,
        config={"constraints": {"frozen": ["age"]}},
        checks="membership",
        max_targets=100,
    ).findings
    # Without the constraint, every one of these answers would be valid.
    assert 0 < findings.explanations.validity < 0.3
    assert findings.membership.verdict == "leak"
