"""Answer the queries that the student cannot, by copying from synthetic rows of a wanted class.

This reaches classes that need several changes at once, and queries far outside the data.
"""

import numpy as np

from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._recourse.features import Amount
from counterleak.explainers._recourse.search import Search, best_of_each
from counterleak.explainers.batch import Queries

MAX_EXAMPLES = 96
# Undoing a change may lower the margin down to this, in logits.
_KEPT_MARGIN = 1.5


def copy_examples(
    search: Search, queries: Queries, barred: Bools, examples: Floats
) -> tuple[Floats, Ints]:
    """Copy the values of each example that are allowed and helpful, and undo the needless ones."""
    owner = np.arange(len(queries)).repeat(len(examples))
    feasible_set, student = queries.feasible_set.take(owner), search.student
    before, rows = feasible_set.queries, np.tile(examples, (len(queries), 1))
    for feature in student.features:
        if isinstance(feature, Amount):
            targets = np.append(feature.targets, [np.nan, np.nan])
            rows[:, feature.columns[0]] = targets[feature.slots(rows)]
    rows = np.where(barred[owner], before, rows)
    rows = feasible_set.project(rows)
    if student.is_faithful:
        helps = student.effects(rows) > student.effects(before)
        for f, feature in enumerate(student.features):
            if isinstance(feature, Amount):
                # The student knows nothing of amounts far outside the data.
                own, (low, high) = feature.amounts(before), feature.targets[[0, -1]]
                helps[:, f] |= np.abs(own - own.clip(low, high)) > high - low
            helps[:, f] &= ~(rows[:, feature.columns[0]] > student.ceilings(f, before, True))
            undone = np.flatnonzero(~helps[:, f])[:, None], feature.columns
            rows[undone] = before[undone]
        rows = feasible_set.project(rows)
    # The cap on changes is met later, by undoing some.
    after = queries.predict(rows)
    margins = search.scale.margins(after, queries.wanted[owner])
    valid = queries.flips(after, owner) & feasible_set.permits(rows).all(axis=1)
    rows, owner, margins = rows[valid], owner[valid], margins[valid]
    if not len(rows):
        return rows, owner
    best = best_of_each(search.merits(queries, rows, owner, search.expected(rows, margins)), owner)
    rows, owner = rows[best], owner[best]
    asked = queries.take(owner)
    rows = _undo_needless(search, asked, rows)
    allowed = asked.feasible_set.holds(rows)
    return rows[allowed], owner[allowed]


def _undo_needless(search: Search, queries: Queries, rows: Floats) -> Floats:
    """Undo each row's changes, the dearest first, wherever it stays valid with a margin."""
    compiled, before = queries.feasible_set.compiled, queries.values
    margins = search.scale.margins(queries.predict(rows), queries.wanted)
    least = np.minimum(0.8 * margins, _KEPT_MARGIN)
    changed = compiled.changes(before, rows)
    order = np.argsort(-compiled.costs(before, rows), axis=1, kind="stable")
    for turn in range(changed.sum(axis=1).max()):
        owner = np.flatnonzero(changed.sum(axis=1) > turn)
        feasible_set = queries.feasible_set.take(owner)
        undone = compiled.leaders == order[owner, turn, None]
        trials = feasible_set.project(np.where(undone, before[owner], rows[owner]))
        after = queries.predict(trials)
        kept = search.scale.margins(after, queries.wanted[owner]) >= least[owner]
        kept &= queries.flips(after, owner) & ~same(trials, before[owner]).all(axis=1)
        kept &= feasible_set.holds(trials) | ~feasible_set.holds(rows[owner])
        rows[owner[kept]] = trials[kept]
    return rows
