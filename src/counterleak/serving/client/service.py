"""Fetch predictions and explanations from an endpoint, in batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError
from counterleak.core.service import Answers, Predictions, ServiceStopped
from counterleak.core.types import Floats, Ints
from counterleak.models.model import Model
from counterleak.serving.client.reasons import ReasonReader
from counterleak.serving.client.replies import ABSENT, OtherFields, ReplyReader, value_at
from counterleak.serving.client.transport import RejectedError, TooLargeError, Transport
from counterleak.serving.codec import Cells, JsonCodec

_REJECTED = "rejected ordinary rows as a bad request"
CHECKED_AGAIN = 20


class _RemoteModel(Model):
    """An endpoint's predictions, treated as those of a classifier that may raise.

    If the endpoint rejects a batch for one unusual value, `Model` finds the rows that hold such
    values and marks only those as refused.
    """

    def predict(self, rows: pd.DataFrame) -> Predictions:
        try:
            return super().predict(rows)
        except InputError:
            raise ServiceStopped(_REJECTED) from None

    def _score_each(
        self, rows: pd.DataFrame, positions: Ints, classes: Ints, probabilities: Floats
    ) -> None:
        """Score the rows in one go. Calls are limited, so none are spent on bisecting a failure."""
        if len(positions):
            classes[positions], probabilities[positions] = self._score(rows.iloc[positions])


class RemoteService:
    """A service that forwards each call to an endpoint."""

    spec = "endpoint"

    def __init__(
        self, transport: Transport, codec: JsonCodec, rule: Decision, rows: pd.DataFrame
    ) -> None:
        """Set up the service. `rows` are examples that the endpoint should accept."""
        self.transport, self._codec, self._settings = transport, codec, transport.settings
        self._reader = ReplyReader(transport.settings, codec, rule)
        self._batch = 1 if self._settings.rows == "single" else self._settings.batch
        self._explained = rows.iloc[:0]
        self.model = _RemoteModel(codec.schema, self._score, rows, rule)

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.model.predict(rows)

    def explain(self, rows: pd.DataFrame) -> Answers:
        rows = rows.reset_index(drop=True)
        try:
            answers = self._explain(rows, np.arange(len(rows)))
        except RejectedError:
            try:
                answers = self._explain(rows, np.flatnonzero(self.model.refusals(rows) == ""))
            except RejectedError:
                raise ServiceStopped(_REJECTED) from None
        if not len(self._explained):
            self._explained = rows.iloc[np.unique(answers.answered)[:CHECKED_AGAIN]]
        return answers

    def check_still_answering(self) -> None:
        """Raise if the endpoint has stopped explaining, since empty answers would look safe."""
        asked = self._explained
        if 2 * len(np.unique(self.explain(asked).answered)) < len(asked):
            raise ServiceStopped("no longer explains rows that it explained at first")

    def _score(self, rows: pd.DataFrame) -> tuple[Floats, Ints]:
        entries = []
        for sent, answer in self._exchanges(self._settings.predict, rows):
            entries += self._reader.entries(answer, self._settings.predictions, len(sent))
        predictions = self._reader.predictions(entries)
        return predictions.probabilities, predictions.classes

    def _explain(self, rows: pd.DataFrame, accepted: Ints) -> Answers:
        settings, reader = self._settings, self._reader
        given: list[Any] = []
        found: list[list[tuple[Cells, Any]]] = []
        others, reasons = OtherFields(settings, self._codec), ReasonReader(self._codec)
        for sent, answer in self._exchanges(settings.explain, rows.iloc[accepted]):
            explanations = reader.entries(answer, settings.explanations, len(sent))
            for explanation, query in zip(explanations, sent, strict=True):
                rest = reasons.take(explanation, int(accepted[len(found)]), query)
                found.append(reader.counterfactuals(rest, query))
                others.add(rest, query, found[-1])
            if settings.predictions and value_at(answer, settings.predictions) is not ABSENT:
                given += reader.entries(answer, settings.predictions, len(sent))
        flat = [pair for each in found for pair in each]
        counterfactuals = self._codec.frame([cells for cells, _ in flat])
        counterfactuals.index = pd.Index(accepted.repeat([len(each) for each in found]))

        # Predictions that did not come with the explanations cost further calls.
        if len(given) == len(accepted):
            entries = dict(zip(accepted.tolist(), given, strict=True))
            before = reader.predictions([entries.get(n) for n in range(len(rows))])
        else:
            before = self.predict(rows)
        if all(reader.is_scored(entry) for _, entry in flat):
            after = reader.predictions([entry for _, entry in flat])
        else:
            after = self.predict(counterfactuals)
        other_columns = others.frame(counterfactuals.index)
        find_reasons = reasons.reasons if reasons.has_reasons else None
        return Answers(before, counterfactuals, after, other_columns, find_reasons)

    def _exchanges(self, suffix: str, rows: pd.DataFrame) -> Iterator[tuple[list[Cells], Any]]:
        """Yield each batch with its answer, and halve the batch size if it is too large."""
        cells, start = self._codec.rows(rows), 0
        while sent := cells[start : start + self._batch]:
            try:
                answer = self.transport.send(suffix, self._request(sent), len(sent))
            except TooLargeError:
                if len(sent) == 1:
                    raise ServiceStopped("refused a single row as too large") from None
                self._batch = len(sent) // 2
            else:
                start += len(sent)
                yield sent, answer

    def _request(self, rows: list[Cells]) -> Any:
        form, place = self._settings.rows, self._settings.instances
        content: Any = rows if form == "lists" else [self._codec.named(row) for row in rows]
        content = content[0] if form == "single" else content
        for key in reversed(place.split(".") if place else ()):
            content = {key: content}
        return content
