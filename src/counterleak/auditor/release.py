"""A set of counterfactuals that outsiders can see, with the queries that they answer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.duplicates import has_duplicate
from counterleak.core.schema import Schema
from counterleak.core.service import Answers
from counterleak.core.types import Ints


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

    @classmethod
    def of(cls, queries: People, answers: Answers) -> Self:
        """Return the release that a service's answers make."""
        rows, others = answers.counterfactuals.reset_index(drop=True), answers.other_columns
        others = None if others is None else others.reset_index(drop=True)
        return cls(rows, queries.take(answers.answered).rows, other_columns=others)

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
        """Return the release without the answers to these people, members or not.

        The targets themselves stay as they were drawn, so it does not matter how the queries were
        chosen: all of the holdout, say, or only its rejections.
        """
        if self.queries is None or not self.is_given:
            return self
        return self.take(np.flatnonzero(~has_duplicate(schema, self.queries, people)))
