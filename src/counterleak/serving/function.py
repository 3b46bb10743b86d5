"""Use any function from a frame of queries to a frame of counterfactuals as an explainer."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from counterleak.constraints.specification import Constraints
from counterleak.constraints.verification import within_constraints
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, redacted
from counterleak.core.schema import Schema, class_position, matched
from counterleak.core.service import Answers
from counterleak.core.types import Bools, Ints
from counterleak.explainers.batch import needs_explaining
from counterleak.tables.exports import as_export, is_export
from counterleak.tables.frames import named_frame

_WHAT = "the explainer's answer"
# The function counts as broken if it raises for this many single queries before it answers any.
_MAX_FAILURES = 20


class FunctionExplainer:
    """Call the user's own explainer function, and validate what it returns."""

    def __init__(
        self,
        function: Callable[[pd.DataFrame], Any],
        schema: Schema,
        template: pd.DataFrame,
        constraints: Constraints | None = None,
    ) -> None:
        """`template` has the dtypes of the training rows, which the function is given too."""
        self.spec = getattr(function, "__name__", type(function).__name__)
        self._constraints = constraints or Constraints()
        self.wanted = self._constraints.wanted
        self._function = function
        self._schema = schema
        self._template = template
        self._failures_allowed: float = _MAX_FAILURES

    def policy_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that a policy may learn from, as `Explainer.policy_rows` does."""
        return rows

    def meets_constraints(
        self, train: pd.DataFrame, queries: pd.DataFrame, answers: Answers
    ) -> Bools:
        """Return whether each of the `answers` to `queries` is within the config's constraints.

        No answer is withheld for breaking one, because the real service would hand it out.
        """
        asked, found = queries.iloc[answers.answered], answers.counterfactuals
        holds = within_constraints(self._constraints, self._schema, train, asked, found)
        if self.wanted is not None:
            wanted = class_position(self.wanted, self._schema.classes)
            holds &= answers.counterfactual_predictions.classes == wanted
        return holds

    def answer(self, rows: pd.DataFrame, decided: Ints) -> pd.DataFrame:
        """Return counterfactuals, indexed by query, for the rows that need explaining."""
        return self.reply(rows, decided)[0]

    def reply(self, rows: pd.DataFrame, decided: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the counterfactuals, and a frame of any other columns that came with them."""
        queries = cast_like(rows[needs_explaining(self._schema, decided)], self._template)
        found = self._ask(queries)
        both = pd.concat(found).sort_index(kind="stable") if found else queries.iloc[:0]
        return both[list(queries.columns)], both.drop(columns=queries.columns)

    def _ask(self, queries: pd.DataFrame) -> list[pd.DataFrame]:
        """Call the function, and halve the batch if it raises, as DiCE does for one hard query."""
        if not len(queries):
            return []
        try:
            # Whether the function keeps the index or numbers its answers from 0, they then agree.
            found = self._function(queries.reset_index(drop=True))
        except MemoryError:
            raise
        except Exception as error:
            if len(queries) > 1:
                half = len(queries) // 2
                return self._ask(queries.iloc[:half]) + self._ask(queries.iloc[half:])
            self._failures_allowed -= 1
            if self._failures_allowed <= 0:
                raise InputError(
                    f"The explainer fails on every query ({redacted(error)})."
                ) from error
            return []
        self._failures_allowed = float("inf")
        return self._checked(found, queries)

    def _checked(self, found: Any, queries: pd.DataFrame) -> list[pd.DataFrame]:
        if is_export(found):
            export = as_export(found, list(queries.columns), _WHAT)
            if export.asked != len(queries):
                raise InputError(
                    "The explainer must return one explanation for each query, in order."
                )
            found = export.rows
        if found is not None and (found := named_frame(given := found, _WHAT)) is None:
            raise InputError(
                "The explainer must return a DataFrame indexed by query, or what DiCE or Alibi "
                f"returns, not a {type(given).__name__}."
            )
        if found is None or not len(found):
            return []
        positions = pd.RangeIndex(len(queries)).get_indexer(found.index.get_level_values(0))
        if (positions < 0).any():
            raise InputError("Each row of the explainer's answer must have its query's index.")
        found = matched(found, self._schema.columns)
        rows = cast_like(self._schema.select(found, _WHAT), self._template).reset_index(drop=True)
        # Further levels of the index may name a neighbour, like any other column.
        others = found.drop(columns=rows.columns).reset_index(allow_duplicates=True).iloc[:, 1:]
        others = others.loc[:, ~others.columns.duplicated() & ~others.columns.isin(rows.columns)]
        both = pd.concat([rows, others], axis=1).set_axis(queries.index[positions])
        # A row of nothing but missing values is how some tools say that they found none.
        return [both[rows.notna().any(axis=1).to_numpy()]]
