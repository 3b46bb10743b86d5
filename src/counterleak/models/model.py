"""Define `Model`: a classifier with its decision rule, as every explainer and service sees it.

If the classifier raises for a batch, the rows at fault are found in few calls and refused. A row is
refused only for its own values: the reference rows say where to look first, and never decide the
result.
"""

import copy
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, redacted
from counterleak.core.parallel import checkpoint, chunks
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema, class_name
from counterleak.core.service import REFUSED, Predictions, ServiceStopped
from counterleak.core.types import Bools, Floats, Ints
from counterleak.nets.layers import Differentiable, Layers

# From a frame of features to the probabilities of each class, and to the model's own decisions if
# those are not what the decision rule makes of the probabilities.
Scorer = Callable[[pd.DataFrame], tuple[Floats, Ints | None]]

_ROWS_PER_CALL = 32_768

Accepts = Callable[[pd.DataFrame], bool]

_KEPT_ROWS = 16
# If more than _MANY cases are unusual in the same way, _TRIED of them are tried for all.
_MANY, _TRIED = 64, 8


@dataclass(frozen=True, eq=False, repr=False)
class NetworkWeights:
    """A network that gives one logit per class, and the function that makes its inputs."""

    inputs: Callable[[pd.DataFrame], Any]
    network: Layers | Differentiable


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """The fitted estimator behind a model, and the function that makes its inputs from rows."""

    estimator: Any
    inputs: Callable[[pd.DataFrame], Any]


class Model:
    """A classifier that scores any rows, and refuses only those that it cannot take.

    Parameters
    ----------
    schema : Schema
        The features and classes.
    scorer : callable
        Maps a frame of features to the probabilities and, optionally, the model's own decisions.
    rows : DataFrame
        Reference rows that the classifier should accept, such as its training rows.
    rule : Decision
        Turns probabilities into decisions.
    network_weights : NetworkWeights, optional
        The classifier's weights, if it is a linear model or a neural network.
    typed : bool, default=False
        Whether `scorer` is fastest on frames with the dtypes of `rows`.
    listed : mapping, optional
        The categories that the classifier knows, by the position of their column.
    """

    def __init__(
        self,
        schema: Schema,
        scorer: Scorer,
        rows: pd.DataFrame,
        rule: Decision,
        *,
        network_weights: NetworkWeights | None = None,
        typed: bool = False,
        listed: Mapping[int, Collection[str]] | None = None,
    ) -> None:
        self.schema = schema
        self.rule = rule
        self.network_weights = network_weights
        self.source: Source | None = None
        # By column, the form in which the classifier knows each category, under its plain spelling.
        self.spellings: Mapping[Hashable, Mapping[str, Any]] = {}
        self._scorer = scorer
        self._dtypes = rows.dtypes.tolist() if typed else None
        self._reference = _ReferenceRows.of(schema, rows, listed or {})
        # Shared with the copies that `with_reference_rows` makes.
        self._identity = object()

    def with_reference_rows(self, rows: pd.DataFrame) -> Self:
        """Return the same classifier with `rows` as its reference rows."""
        model = copy.copy(self)
        model._reference = _ReferenceRows.of(self.schema, rows, self._reference.listed)
        return model

    def decides_like(self, other: "Model") -> bool:
        """Return whether `other` has the same classifier and decision rule."""
        return self._identity is other._identity and self.rule == other.rule

    def predict(self, rows: pd.DataFrame) -> Predictions:
        """Score a frame of features, and return `Predictions` with one entry per row."""
        classes = np.full(len(rows), REFUSED)
        probabilities = np.full((len(rows), len(self.schema.classes)), np.nan)
        for part in chunks(len(rows), _ROWS_PER_CALL):
            checkpoint()
            batch = rows.iloc[part] if len(rows) > _ROWS_PER_CALL else rows
            try:
                classes[part], probabilities[part] = self._score(batch)
            except InputError:
                if (example := self._reference.accepted_example(self._accepts)) is None:
                    raise
                acceptable = self._reference.reasons(batch, example, self._accepts) == ""
                self._score_each(
                    rows, part.start + np.flatnonzero(acceptable), classes, probabilities
                )
        return Predictions(classes, probabilities)

    def predict_encoded(self, profile: Profile, values: Floats) -> Predictions:
        """Score rows that `profile` has encoded."""
        return self.predict(profile.decode(values, self._dtypes))

    def refusals(self, rows: pd.DataFrame) -> np.ndarray:
        """Return why the classifier refuses each row, or an empty string if it does not."""
        if (example := self._reference.accepted_example(self._accepts)) is None:
            return np.full(len(rows), "", dtype=object)
        return self._reference.reasons(rows, example, self._accepts)

    def _score_each(
        self, rows: pd.DataFrame, positions: Ints, classes: Ints, probabilities: Floats
    ) -> None:
        """Fill in the results at `positions`, except for rows with a refused mix of values."""

        def score(some: Ints) -> bool:
            checkpoint()
            try:
                classes[some], probabilities[some] = self._score(rows.iloc[some])
            except InputError:
                return False
            return True

        failing_cases(score, positions)

    def _accepts(self, rows: pd.DataFrame) -> bool:
        try:
            self._score(rows)
        except InputError:
            return False
        return True

    def _score(self, rows: pd.DataFrame) -> tuple[Ints, Floats]:
        try:
            probabilities, decided = self._scorer(rows)
        except (MemoryError, ServiceStopped, CancelledError):
            raise
        except Exception as error:
            # The cause stays out of tracebacks too, because it may quote training values.
            raise InputError(f"The model does not fit the data ({redacted(error)}).") from None
        if decided is None:
            decided = self.rule.apply(probabilities, self.schema.classes)
        if (refused := ~np.isfinite(probabilities).all(axis=1) | (decided == REFUSED)).any():
            probabilities = np.where(refused[:, None], np.nan, probabilities)
        return np.where(refused, REFUSED, decided), probabilities


def failing_cases(accepts: Callable[[Ints], bool], cases: Ints, alike: bool = False) -> Ints:
    """Find by bisection the cases that fail alone. If they are `alike`, try a sample first."""
    if not len(cases) or accepts(cases):
        return cases[:0]
    if len(cases) == 1:
        return cases
    if alike:
        tried = cases[np.linspace(0, len(cases) - 1, min(_TRIED, len(cases))).astype(int)]
        if not any(accepts(case[None]) for case in tried):
            untried = cases[~np.isin(cases, tried)] if len(cases) <= _MANY else cases[:0]
            return cases[~np.isin(cases, [case for case in untried if accepts(case[None])])]
    return np.concatenate(
        [failing_cases(accepts, half, alike) for half in np.array_split(cases, 2)]
    )


@dataclass(frozen=True, eq=False, repr=False)
class _ReferenceRows:
    """The ranges and categories of rows that the classifier should accept, and a few such rows."""

    profile: Profile
    examples: Floats
    # By position of a column: the names of the categories that the classifier itself lists.
    listed: Mapping[int, Collection[str]]

    @classmethod
    def of(cls, schema: Schema, rows: pd.DataFrame, listed: Mapping[int, Collection[str]]) -> Self:
        profile = Profile.of(schema, rows)
        return cls(profile, profile.encode(rows.iloc[:_KEPT_ROWS]), listed)

    def accepted_example(self, accepts: Accepts) -> Floats | None:
        """Return one encoded row that the classifier accepts, or None if it accepts none."""
        rows = self.examples[:, None]
        return next((row for row in rows if accepts(self.profile.decode(row))), None)

    def reasons(self, rows: pd.DataFrame, example: Floats, accepts: Accepts) -> np.ndarray:
        """Return which unusual value in each row makes the classifier raise, or an empty string.

        A value is blamed if it fails in the `example` row, and the row that holds it fails too.
        """
        profile, values = self.profile.covering(rows)
        reasons = np.full(len(rows), "", dtype=object)
        for j, what, unusual, alike in self._unusual(profile, values):
            holders = np.flatnonzero(unusual & (reasons == ""))
            suspects, held = np.unique(values[holders, j], return_inverse=True)
            trials = example.repeat(len(suspects), axis=0)
            trials[:, j] = suspects
            blamed = failing_cases(
                lambda cases: accepts(profile.decode(trials[cases])),  # noqa: B023
                np.arange(len(suspects)),
                alike,
            )
            holders = holders[np.isin(held, blamed)]
            refused = failing_cases(lambda cases: accepts(rows.iloc[cases]), holders, alike=True)
            column = profile.schema.columns[j]
            reasons[refused] = f"the model does not accept {what} in column {column!r}"
        return reasons

    def _unusual(self, profile: Profile, values: Floats) -> Iterator[tuple[int, str, Bools, bool]]:
        """Yield a column, a kind of unusual value, its rows, and whether they will fail alike."""
        for j, column in enumerate(values.T):
            yield j, "a missing value", np.isnan(column), True
            if j not in profile.levels:
                yield j, "a value below the training range", column < profile.low[j], True
                yield j, "a value above the training range", column > profile.high[j], True
                continue
            what = "a category that training lacks"
            unfamiliar = column >= len(self.profile.levels[j])
            if j in self.listed:
                names = map(class_name, profile.levels[j])
                unlisted = [n for n, name in enumerate(names) if name not in self.listed[j]]
                yield j, what, unfamiliar & np.isin(column, unlisted), True
                unfamiliar &= ~np.isin(column, unlisted)
            yield j, what, unfamiliar, False
