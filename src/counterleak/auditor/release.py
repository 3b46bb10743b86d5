"""A pile of counterfactuals, and whose they are (a counterfactual is mostly its own query)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.membership.results import OwnRecords
from counterleak.auditor.records import Records
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Ints
from counterleak.stats.intervals import far_beyond_chance

_LEAST_COMPARED = 10
_BULK = (0.1, 0.9)


@dataclass(frozen=True, eq=False, repr=False)
class Release:
    rows: pd.DataFrame
    # The query that each row answers, if that is known.
    queries: pd.DataFrame | None = None
    # True if the user brought it, so that its queries may be anyone's, targets included.
    is_given: bool = False
    # The columns that are not features, of each row and of its query.
    other_columns: pd.DataFrame | None = None
    query_columns: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> Self:
        frames: dict[str, Any] = {
            name: frame.iloc[positions].reset_index(drop=True)
            for name in ("rows", "queries", "other_columns", "query_columns")
            if (frame := getattr(self, name)) is not None
        }
        return replace(self, **frames)

    def joined(self, other: Self) -> Self:
        """Return this release followed by another from the same service."""
        parts = [each for each in (self, other) if len(each)] or [self]
        others = [
            each.rows[[]] if each.other_columns is None else each.other_columns for each in parts
        ]
        return replace(
            self,
            rows=pd.concat([each.rows for each in parts], ignore_index=True),
            queries=pd.concat([each.queries for each in parts], ignore_index=True),
            other_columns=pd.concat(others, ignore_index=True),
        )

    def not_about(self, schema: Schema, people: pd.DataFrame) -> Self:
        """Without the answers to these people, members and non-members alike.

        The targets themselves stay as they were drawn, so it does not matter how the queries were
        chosen: all of the holdout, say, or only its rejections.
        """
        if self.queries is None or not self.is_given:
            return self
        return self.take(np.flatnonzero(~has_duplicate(schema, self.queries, people)))


def own_records(
    schema: Schema, queries: pd.DataFrame, train: Records, holdout: Records, level: float
) -> OwnRecords:
    """Anyone's query may have a twin in training, so those are set against holdout rows' twins."""
    queries = queries.drop_duplicates()
    trained, held = (has_duplicate(schema, queries, side.rows) for side in (train, holdout))
    p_value = far_beyond_chance(trained[~held], has_duplicate(schema, holdout.rows, train.rows))
    return OwnRecords(len(queries), int(trained.sum()), int(held.sum()), bool(p_value <= level))


def recoded_columns(schema: Schema, released: pd.DataFrame, known: pd.DataFrame) -> tuple[str, ...]:
    """Columns that a tool wrote in its own codes or scale. No copy could be seen in those."""
    if len(released) < _LEAST_COMPARED:
        return ()
    profile = Profile.of(schema, known)
    theirs, ours = (pd.DataFrame(profile.encode(rows)) for rows in (released, known))
    strange = (theirs < 0) | (theirs.isna() & ours.notna().all())
    unknown = schema.categorical & (strange.to_numpy().mean(axis=0) > 0.5)
    (low, high), (usual_low, usual_high) = (
        each.quantile(list(_BULK)).to_numpy() for each in (theirs, ours)
    )
    apart = ~schema.categorical & ((high < usual_low) | (low > usual_high))
    # A rare class lies apart too, but it is not squeezed together, and it is among the known rows.
    apart &= (
        (high - low < (usual_high - usual_low) / 4) | (high < profile.low) | (low > profile.high)
    )
    # Counterfactuals do move a column or two, but not most of them.
    moved = apart & (apart.sum() >= max((~schema.categorical).sum() / 3, 2))
    return tuple(str(schema.columns[j]) for j in np.flatnonzero(unknown | moved))
