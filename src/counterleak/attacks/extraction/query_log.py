"""Send queries, and keep what comes back as examples to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from counterleak.core.profile import Profile, first_of_each, same
from counterleak.core.service import REFUSED, Predictions, Service
from counterleak.core.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class QueryLog:
    """Encoded rows with the service's verdict on each."""

    values: Floats
    classes: Ints
    probabilities: Floats
    # The call that paid for the row, counted from 0.
    call: Ints
    # The cells in which a counterfactual differs from its query. None does in a query.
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
        """The usable rows that the first `calls` calls paid for."""
        return self.take((self.call < calls) & (self.classes != REFUSED))

    def first_per_call(self) -> Self:
        return self.take(first_of_each(self.call))

    def renumbered(self, call: Ints) -> Self:
        return replace(self, call=call)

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
    """One call per query, and one transcript per batch: separate outsiders, who ask at once."""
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
    whole, start, transcripts = QueryLog.joined(parts), 0, []
    for batch in batches:
        own = whole.take((whole.call >= start) & (whole.call < start + len(batch)))
        transcripts.append(own.renumbered(own.call + first_call - start))
        start += len(batch)
    return transcripts
