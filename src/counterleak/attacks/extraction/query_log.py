"""Send queries to the service, and log its answers as training examples for a surrogate."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from counterleak.core.profile import Profile, first_of_each, same
from counterleak.core.service import REFUSED, Predictions, Service
from counterleak.core.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class QueryLog:
    """Encoded queries and counterfactuals, with the service's prediction for each."""

    values: Floats
    classes: Ints
    probabilities: Floats
    # The number of the call that returned the row, counted from 0.
    call: Ints
    # The cells in which a counterfactual differs from its query. All are False for a query.
    changed: Bools

    def __len__(self) -> int:
        return len(self.call)

    @property
    def predictions(self) -> Predictions:
        return Predictions(self.classes, self.probabilities)

    @property
    def is_counterfactual(self) -> Bools:
        return np.asarray(self.changed.any(axis=1))

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, each.name)[rows] for each in fields(self)))

    def within(self, calls: int) -> Self:
        """Return the rows from the first `calls` calls, except those that the service refused."""
        return self.take((self.call < calls) & (self.classes != REFUSED))

    def first_per_call(self) -> Self:
        return self.take(first_of_each(self.call))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(p, each.name) for p in parts]) for each in fields(cls))
        )


def query_service(
    service: Service,
    outline: Profile,
    batches: Sequence[Floats],
    explanations: bool,
    first_call: int = 0,
) -> list[QueryLog]:
    """Make one call per query, and return one log per batch.

    Each batch belongs to a separate repeat of an attack. They are sent together for speed.
    """
    queries = np.vstack(batches)
    asked, rows = np.arange(len(queries)), outline.decode(queries)
    unchanged = np.zeros(queries.shape, bool)
    if explanations:
        answers = service.explain(rows)
        before, after = answers.predictions, answers.counterfactual_predictions
        found = outline.encode(answers.counterfactuals)
        changed = ~same(found, queries[answers.answered])
        parts = [
            QueryLog(queries, before.classes, before.probabilities, asked, unchanged),
            QueryLog(found, after.classes, after.probabilities, answers.answered, changed),
        ]
    else:
        seen = service.predict(rows)
        parts = [QueryLog(queries, seen.classes, seen.probabilities, asked, unchanged)]
    whole, start, logs = QueryLog.joined(parts), 0, []
    for batch in batches:
        own = whole.take((whole.call >= start) & (whole.call < start + len(batch)))
        logs.append(replace(own, call=own.call + first_call - start))
        start += len(batch)
    return logs
