"""Answer requests in batches: charge each one, call the service once, and split the answers.

A call to the model costs about the same for 1 row as for 100, so concurrent requests are merged.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from counterleak.core.errors import InputError
from counterleak.core.service import REFUSED, Predictions, Service
from counterleak.explainers.base import ALREADY_WANTED, NOT_FOUND
from counterleak.serving.codec import Cells, JsonCodec
from counterleak.serving.server.access import QuotaStore

_log = logging.getLogger("counterleak")

# A batch takes no further request once it has this many rows.
_BATCH_ROWS = 2_000


class Call(NamedTuple):
    """The rows of one request, and the account that pays for them."""

    account: str
    rows: list[Cells]


class Reply(NamedTuple):
    """The HTTP status and JSON content that answer one request."""

    status: int
    content: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RequestHandler:
    """Turn a batch of requests into their replies, with one call to the service."""

    service: Service
    codec: JsonCodec
    quotas: QuotaStore | None
    shows_probabilities: bool

    def answer(self, calls: Sequence[Call], explains: bool) -> list[Reply]:
        """Return one reply per request. A failure becomes an error reply to that request alone."""
        if self.quotas is None:
            return self._answer(calls, explains)
        try:
            paid = self.quotas.charge([(call.account, len(call.rows)) for call in calls])
        except sqlite3.Error as error:
            _log.error("The call budgets could not be written: %s.", error)
            return [Reply(503, {"error": "The call could not be counted; try later."})] * len(calls)
        served = iter(self._answer(list(compress(calls, paid)), explains))
        spent = f"This request would exceed the budget of {self.quotas.calls:,} calls."
        return [next(served) if ok else Reply(429, {"error": spent}) for ok in paid]

    def _answer(self, calls: Sequence[Call], explains: bool) -> list[Reply]:
        rows = [row for call in calls for row in call.rows]
        try:
            results = (self._explain if explains else self._predict)(rows) if rows else {}
        except Exception as error:
            if len(calls) > 1:
                return [reply for call in calls for reply in self._answer([call], explains)]
            if isinstance(error, InputError):
                return [Reply(400, {"error": "The model cannot score these instances."})]
            # The message and the traceback may quote the applicant's values.
            _log.error("A request failed with %s.", type(error).__name__)
            return [Reply(500, {"error": "The server failed on these instances."})]
        replies, start = [], 0
        for call in calls:
            own = slice(start, start := start + len(call.rows))
            content = {key: each[own] for key, each in results.items()}
            if len(calls) > 1 and any(each["class"] is None for each in content["predictions"]):
                # Answer it again alone, so that another caller's rows cannot cause a refusal.
                replies += self._answer([call], explains)
            else:
                replies.append(Reply(200, content))
        return replies

    def _predict(self, rows: list[Cells]) -> dict[str, list[Any]]:
        return {"predictions": self._as_entries(self.service.predict(self.codec.frame(rows)))}

    def _explain(self, rows: list[Cells]) -> dict[str, list[Any]]:
        codec, queries = self.codec, self.codec.frame(rows)
        answers = self.service.explain(queries)
        why = {
            REFUSED: "the model cannot score this row",
            codec.schema.favourable: ALREADY_WANTED,
        }
        explanations: list[dict[str, Any]] = [
            {"counterfactuals": [], "reason": why.get(decided, NOT_FOUND), "principal_reasons": []}
            for decided in answers.predictions.classes.tolist()
        ]
        asked = codec.rows(queries)
        for query, cells, entry in zip(
            answers.answered.tolist(),
            codec.rows(answers.counterfactuals),
            self._as_entries(answers.counterfactual_predictions),
            strict=True,
        ):
            changed = codec.changed(asked[query], cells)
            found = {"instance": codec.named(cells), "changed": changed, **entry}
            explanations[query]["counterfactuals"].append(found)
            explanations[query]["reason"] = None
        if (reasons := answers.principal_reasons) is not None:
            places = {column: j for j, column in enumerate(codec.schema.columns)}
            for query, feature, value in zip(
                reasons.queries.tolist(), reasons.features, reasons.values, strict=True
            ):
                # A one-hot group is no column, and its value is the category that is set.
                own = asked[query][places[feature]] if feature in places else value
                reason = {"feature": str(feature), "value": own}
                explanations[query]["principal_reasons"].append(reason)
        return {"predictions": self._as_entries(answers.predictions), "explanations": explanations}

    def _as_entries(self, predictions: Predictions) -> list[dict[str, Any]]:
        classes = self.codec.schema.classes
        return [
            {
                "class": None if decided == REFUSED else classes[decided],
                "probabilities": dict(zip(classes, probabilities, strict=True))
                if self.shows_probabilities and decided != REFUSED
                else None,
            }
            for decided, probabilities in zip(
                predictions.classes.tolist(), predictions.probabilities.tolist(), strict=True
            )
        ]


class Batcher:
    """Collect the requests that arrive while one batch is being answered into the next batch."""

    def __init__(self, answer: Callable[[Sequence[Call]], list[Reply]], worker: Executor) -> None:
        self._answer, self._worker = answer, worker
        self._waiting: deque[tuple[Call, asyncio.Future[Reply]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, call: Call) -> Reply:
        """Queue a request, and wait for its reply."""
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((call, reply))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await reply

    async def _drain(self) -> None:
        loop, waiting = asyncio.get_running_loop(), self._waiting
        while waiting:
            calls, replies, size = [], [], 0
            while waiting and size < _BATCH_ROWS:
                call, reply = waiting.popleft()
                calls.append(call)
                replies.append(reply)
                size += len(call.rows)
            answers = await loop.run_in_executor(self._worker, self._answer, calls)
            for reply, answer in zip(replies, answers, strict=True):
                if not reply.cancelled():
                    reply.set_result(answer)
