"""Membership attacks. Each is one module, and one line in `ATTACKS`."""

from functools import partial

from counterleak.membership import dcr, dcr_diff, prediction_only, probe
from counterleak.membership.attack import Attack

__all__ = ["ATTACKS", "Attack"]

ATTACKS = (
    Attack("dcr_l1", "released", partial(dcr.score, norm=1)),
    Attack("dcr_l2", "released", partial(dcr.score, norm=2)),
    Attack("dcr_diff_l1", "released", partial(dcr_diff.score, norm=1)),
    Attack("dcr_diff_l2", "released", partial(dcr_diff.score, norm=2)),
    Attack("prediction_only", "query", prediction_only.score, reads_explanations=False),
    Attack("probe", "query", probe.score),
)
