"""Answer a batch of requests: charge each one, call the service once, and share out the answers."""

import logging
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from counterleak.core.errors import InputError
from counterleak.core.service import REFUSED, Predictions, Service
from counterleak.explainers.base import ALREADY_WANTED, NOT_FOUND
from counterleak.serving.codec import Cells, JsonCodec
from counterleak.serving.server.access import QuotaStore

_log = logging.getLogger("counterleak")


class Ask(NamedTuple):
    account: str
    rows: list[Cells]


class Reply(NamedTuple):
    status: int
    content: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RequestHandler:
    service: Service
    codec: JsonCodec
    quotas: QuotaStore | None
    shows_probabilities: bool

    def answer(self, asks: Sequence[Ask], explains: bool) -> list[Reply]:
        """Never raises, and one request's failure spoils no other."""
        if self.quotas is None:
            return self._answer(asks, explains)
        try:
            paid = self.quotas.charge([(ask.account, len(ask.rows)) for ask in asks])
        except sqlite3.Error as error:
            _log.error("The call budgets could not be written: %s.", error)
            return [Reply(503, {"error": "The call could not be counted; try later."})] * len(asks)
        served = iter(self._answer([a for a, ok in zip(asks, paid, strict=True) if ok], explains))
        spent = f"This request would exceed the budget of {self.quotas.calls:,} calls."
        return [next(served) if ok else Reply(429, {"error": spent}) for ok in paid]

    def _answer(self, asks: Sequence[Ask], explains: bool) -> list[Reply]:
        rows = [row for ask in asks for row in ask.rows]
        try:
            lists = (self._explain if explains else self._predict)(rows) if rows else {}
        except Exception as error:
            if len(asks) > 1:
                return [reply for ask in asks for reply in self._answer([ask], explains)]
            if isinstance(error, InputError):
                return [Reply(400, {"error": "The model cannot score these instances."})]
            # The message and the traceback may quote the applicant's values.
            _log.error("A request failed with %s.", type(error).__name__)
            return [Reply(500, {"error": "The server failed on these instances."})]
        replies, start = [], 0
        for ask in asks:
            own = slice(start, start := start + len(ask.rows))
            content = {key: each[own] for key, each in lists.items()}
            if len(asks) > 1 and any(each["class"] is None for each in content["predictions"]):
                # Another caller's rows must have no part in a refusal.
                replies += self._answer([ask], explains)
            else:
                replies.append(Reply(200, content))
        return replies

    def _predict(self, rows: list[Cells]) -> dict[str, list[Any]]:
        return {"predictions": self._told(self.service.predict(self.codec.frame(rows)))}

    def _explain(self, rows: list[Cells]) -> dict[str, list[Any]]:
        codec, queries = self.codec, self.codec.frame(rows)
        answers = self.service.explain(queries)
        reasons = {
            REFUSED: "the model cannot score this row",
            codec.schema.favourable: ALREADY_WANTED,
        }
        explanations: list[dict[str, Any]] = [
            {"counterfactuals": [], "reason": reasons.get(decided, NOT_FOUND)}
            for decided in answers.predictions.classes.tolist()
        ]
        asked = codec.rows(queries)
        for query, cells, told in zip(
            answers.answered.tolist(),
            codec.rows(answers.counterfactuals),
            self._told(answers.counterfactual_predictions),
            strict=True,
        ):
            changed = [
                n for n, a, b in zip(codec.names, asked[query], cells, strict=True) if a != b
            ]
            found = {"instance": codec.named(cells), "changed": changed, **told}
            explanations[query]["counterfactuals"].append(found)
            explanations[query]["reason"] = None
        return {"predictions": self._told(answers.predictions), "explanations": explanations}

    def _told(self, seen: Predictions) -> list[dict[str, Any]]:
        classes = self.codec.schema.classes
        return [
            {
                "class": None if decided == REFUSED else classes[decided],
                "probabilities": dict(zip(classes, shares, strict=True))
                if self.shows_probabilities and decided != REFUSED
                else None,
            }
            for decided, shares in zip(
                seen.classes.tolist(), seen.probabilities.tolist(), strict=True
            )
        ]
