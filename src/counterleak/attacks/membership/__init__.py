"""Membership inference attacks. Each is one module, and one line in `ATTACKS`."""

from counterleak.attacks.membership import (
    dist_lrt,
    nobox,
    own_record,
    pairs,
    prediction_only,
    probe,
    values,
)
from counterleak.attacks.membership.attack import Attack

__all__ = ["ATTACKS", "Attack"]

ATTACKS = (
    Attack("probe", "query", probe.score, probe.NAMES),
    Attack("no-box", "released", nobox.score, nobox.NAMES),
    Attack("values", "released", values.score, kind="values"),
    Attack("pairs", "pairs", pairs.score),
    Attack("own_record", "query", own_record.measure, learns=True, kind="own-record"),
    Attack("dist_lrt", "query", dist_lrt.score, shadows="explainer", kind="own-record"),
    Attack("confidence", "query", prediction_only.plain, reads_explanations=False),
    Attack(
        "prediction_only", "query", prediction_only.score, reads_explanations=False, shadows="model"
    ),
)
