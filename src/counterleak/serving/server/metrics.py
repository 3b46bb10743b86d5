"""Count what the server does, for Prometheus. A label is only ever a verb or an HTTP status."""

import math
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from counterleak.explainers.base import ALREADY_WANTED

VERBS = ("explain", "predict")

_REFUSALS = (400, 401, 403, 413, 429)
_FAILURES = (500, 503)
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """One server's metrics, in a registry of their own. Every series exists from the start."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "counterleak", "registry": self.registry}
        calls = Counter("calls", "Rows in the requests that were served.", ["verb"], **own)
        unscored = Counter("unscored", "Rows that the model could not score.", ["verb"], **own)
        refusals = Counter("refusals", "Requests that were refused.", ["verb", "status"], **own)
        failures = Counter("failures", "Requests that failed.", ["verb", "status"], **own)
        latency = Histogram(
            "latency_seconds", "Time to serve a request.", ["verb"], buckets=_SECONDS, **own
        )
        self._by_verb = {
            verb: (calls.labels(verb), unscored.labels(verb), latency.labels(verb))
            for verb in VERBS
        }
        self._errors = {
            (verb, status): counter.labels(verb, status)
            for counter, statuses in ((refusals, _REFUSALS), (failures, _FAILURES))
            for verb in VERBS
            for status in statuses
        }
        self._owed = Counter("owed", "Rows that were owed a counterfactual.", **own)
        self._answered = Counter("answered", "Rows that got a counterfactual.", **own)
        share = Gauge("answered_ratio", "Answered over owed, since the server started.", **own)
        share.set_function(self._share_answered)

    def count_error(self, verb: str, status: int) -> None:
        """Count a request that was refused or that failed."""
        self._errors[verb, status].inc()

    def count_served(self, verb: str, content: dict[str, Any], seconds: float) -> None:
        """Count a request that was served with this content."""
        calls, unscored, latency = self._by_verb[verb]
        classes = [each["class"] for each in content["predictions"]]
        calls.inc(len(classes))
        latency.observe(seconds)
        if missing := classes.count(None):
            unscored.inc(missing)
        if verb == "explain":
            reasons = [each["reason"] for each in content["explanations"]]
            self._owed.inc(len(reasons) - missing - reasons.count(ALREADY_WANTED))
            self._answered.inc(reasons.count(None))

    def _share_answered(self) -> float:
        answered, owed = (
            next(iter(each.collect())).samples[0].value for each in (self._answered, self._owed)
        )
        return answered / owed if owed else math.nan
