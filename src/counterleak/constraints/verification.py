"""Check counterfactuals that were made elsewhere against the constraints."""

import numpy as np
import pandas as pd

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.constraints.specification import Constraints
from counterleak.core.profile import Profile, same
from counterleak.core.schema import Schema
from counterleak.core.types import Bools

# Another tool may compute the same bound or round number with another rounding error.
_SHARE_TOLERANCE, _ROUND_TOLERANCE = 1e-6, 1e-12


def within_constraints(
    constraints: Constraints,
    schema: Schema,
    train: pd.DataFrame,
    queries: pd.DataFrame,
    answers: pd.DataFrame,
) -> Bools:
    """Return whether each answer meets the constraints, for the query at the same position.

    All three frames have the schema's columns. The classes are not checked.
    """
    if constraints == Constraints():
        return np.ones(len(answers), bool)
    shares = {name: share + _SHARE_TOLERANCE for name, share in constraints.max_relative.items()}
    constraints = constraints.model_copy(update={"max_relative": shares})
    profile, values = Profile.with_values(schema, train)
    compiled = CompiledConstraints(constraints, profile, values, train.dtypes.tolist())
    profile = profile.extended(queries, answers)
    before, after = profile.encode(queries), profile.encode(answers)
    is_round = np.isclose(compiled.rounded(after), after, rtol=_ROUND_TOLERANCE, atol=0)
    # Only a declared precision is a constraint, and not the one that training happens to have.
    declared = [str(name) in constraints.decimals for name in schema.columns]
    is_precise = (is_round | same(before, after))[:, declared].all(axis=1)
    return np.asarray(FeasibleSet.of(compiled, profile, before).holds(after) & is_precise)
