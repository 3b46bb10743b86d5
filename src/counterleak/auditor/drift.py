"""Compare training and holdout column by column.

The sham control misses a mild shift in one column, and that is enough to make a model look surer of
one side. These tests use many more rows than the attacks do, so they see such a shift first.
"""

import numpy as np
from scipy import stats

from counterleak.auditor.cohort import Cohort
from counterleak.auditor.controls import CONTROL_LEVEL, passes_unless_significant
from counterleak.core.profile import Profile
from counterleak.core.results.membership import Control
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats

# With more rows the tests would object to shifts far too small for any attack to notice.
_MOST_ROWS = 10_000
_MOST_NAMED = 5
_BINS = 10
_LEAST_EXPECTED = 10


def compare_columns(
    schema: Schema, train: Cohort, holdout: Cohort, rng: np.random.Generator
) -> tuple[Control, tuple[str, ...]]:
    """The control, with one error rate for all columns, and those that differ most clearly."""
    first, second = (
        each.shuffled(rng).between(0, _MOST_ROWS).one_row_each() for each in (train, holdout)
    )
    both = first.joined(second)
    side = np.arange(len(both)) < len(first)
    values = Profile.of(schema, both.rows).encode(both.rows)
    tests = [
        (_same_shares(cells, side) if is_category else _same_numbers(cells, side), str(name))
        for name, is_category, cells in zip(
            schema.columns, schema.categorical, values.T, strict=True
        )
    ]
    if both.labels is not None:
        tests.append((_same_shares(both.labels.astype(float), side), "the target"))
    adjusted = sorted((min(p_value * len(tests), 1.0), name) for p_value, name in tests)
    named = tuple(name for p_value, name in adjusted[:_MOST_NAMED] if p_value <= CONTROL_LEVEL)
    return passes_unless_significant(adjusted[0][0]), named


def _same_numbers(cells: Floats, side: Bools) -> float:
    """A test for a shift, and one for any change of shape or of missingness."""
    ranks = stats.rankdata(np.nan_to_num(cells, nan=-np.inf))
    shift = stats.mannwhitneyu(ranks[side], ranks[~side]).pvalue if np.ptp(ranks) else 1.0
    bins = np.where(np.isnan(cells), np.nan, np.ceil(_BINS * ranks / len(ranks)))
    return 2 * min(float(shift), _same_shares(bins, side))


def _same_shares(codes: Floats, side: Bools) -> float:
    """Pearson's test, without the values that are too rare for it."""
    counts = stats.contingency.crosstab(side, np.nan_to_num(codes, nan=-2)).count
    common = counts.sum(axis=0) * min(side.mean(), 1 - side.mean()) >= _LEAST_EXPECTED
    return float(stats.chi2_contingency(counts[:, common]).pvalue) if common.sum() > 1 else 1.0
