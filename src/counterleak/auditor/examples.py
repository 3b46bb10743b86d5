"""Write example notices for the report, which may show no real person."""

import numpy as np

from counterleak.auditor.target import AuditTarget
from counterleak.config import Config
from counterleak.explainers.base import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.serving.policies.shaping import with_shaping

_EXAMPLES = 3
_SCORED, _EXPLAINED = 1_000, 30


def example_notices(fitted: AuditTarget, config: Config) -> tuple[str, ...]:
    """Return a few synthetic applicants' notices. The last has no way out, if any has none.

    Any explainer but a private one could put a training row's values into them, and gets none.
    """
    explainer, model, train = fitted.explainer, fitted.model, fitted.data.train.rows
    if not isinstance(explainer, PrivateExplainer) or model is None:
        return ()
    rows = explainer.policy_rows(train)[:_SCORED]
    decided = explainer.model.predict(rows).classes
    rows = rows[(decided >= 0) & (decided != model.schema.favourable)][:_EXPLAINED]
    if rows.empty:
        return ()
    served = with_shaping(explainer, fitted.policies, model, train)
    assert isinstance(served, Explainer)
    result = served.explain(rows.reset_index(drop=True))
    notices = result.notices(config=config)
    has_way_out = np.isin(notices.index, result.answered)
    without = notices[~has_way_out][:1].tolist()
    return (*notices[has_way_out][: _EXAMPLES - len(without)], *without)
