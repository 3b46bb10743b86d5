"""The truth table of the verdict."""

from dataclasses import replace
from itertools import product

import pytest

from counterleak.auditor.membership.results import Controls
from counterleak.auditor.membership.verdict import AuditContext, Strength, rule
from counterleak.core.leaks import KINDS
from counterleak.stats.controls import Control

PASSED, FAILED = Control(True, 0.5), Control(False, 0.001)
CONTROLS = Controls(PASSED, PASSED, None, PASSED, PASSED, PASSED, (), (), 0.0)
CONTEXT = AuditContext("query", "exact", 1000, False, False, 0.53)
LEAK, CLEAN, UNSURE = "leak", "none-found", "inconclusive"

# One verdict for each strength, from NONE to BEYOND_CHANCE.
TABLE = {
    "exact": (CLEAN, UNSURE, LEAK, LEAK, LEAK, LEAK),
    "matched": (CLEAN, UNSURE, UNSURE, LEAK, LEAK, LEAK),
    "partial": (CLEAN, UNSURE, UNSURE, UNSURE, LEAK, LEAK),
    "none": (UNSURE, UNSURE, UNSURE, UNSURE, UNSURE, LEAK),
}
# Each thing that forbids `none-found`: the changes to the controls and the context, words of the
# reason, and whether the figures can still settle a limit.
OBSTACLES = [
    ({}, {"released": 0}, "no counterfactual", False),
    ({}, {"queries_are_members": True}, "queries are training rows", False),
    ({}, {"model_untested": True}, "model was not tested", False),
    ({}, {"most_auc": 0.61}, "too few targets", True),
    ({"holdout_copies": FAILED}, {}, "made from holdout rows", False),
    ({"recoded_columns": ("job",)}, {}, "'job'", False),
    ({"direction": FAILED}, {}, "Non-members score higher", False),
    ({"planted": FAILED}, {}, "too little to tell", False),
]


@pytest.mark.parametrize("likeness", TABLE)
def test_the_less_alike_the_sides_the_stronger_the_evidence_must_be(likeness):
    for kind, (strength, verdict) in product(KINDS, zip(Strength, TABLE[likeness], strict=True)):
        found = rule({kind: strength}, CONTROLS, replace(CONTEXT, likeness=likeness))
        assert found.verdict == verdict
        assert found.kinds == ((kind,) if verdict == LEAK else ())
        assert found.suspected == ((kind,) if strength and verdict != LEAK else ())
        assert found.trusted == (likeness != "none")


@pytest.mark.parametrize(("controls", "context", "words", "trusted"), OBSTACLES)
def test_an_obstacle_forbids_a_pass_and_hides_no_leak(controls, context, words, trusted):
    controls, context = replace(CONTROLS, **controls), replace(CONTEXT, **context)
    found = rule({}, controls, context)
    assert (found.verdict, found.trusted) == (UNSURE, trusted)
    assert words in found.reason
    assert rule({"values": Strength.SIGNIFICANT}, controls, context).verdict == LEAK


@pytest.mark.parametrize(
    ("kinds", "source"),
    [(["model"], "model"), (["values"], "explanations"), (["model", "own-record"], "both")],
)
def test_the_source_follows_from_the_kinds(kinds, source):
    assert rule(dict.fromkeys(kinds, Strength.CLEAR), CONTROLS, CONTEXT).source == source


@pytest.mark.parametrize(("access", "verdict"), [("released", UNSURE), ("pairs", LEAK)])
def test_copies_of_both_sides_may_be_own_records_unless_the_queries_are_known(access, verdict):
    controls, context = replace(CONTROLS, holdout_copies=FAILED), replace(CONTEXT, access=access)
    assert rule({"whole-rows": Strength.BEYOND_CHANCE}, controls, context).verdict == verdict


def test_a_drifted_holdout_may_score_higher():
    controls = replace(CONTROLS, direction=FAILED)
    assert rule({}, controls, replace(CONTEXT, likeness="matched")).verdict == CLEAN
