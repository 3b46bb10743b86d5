"""`counterleak.serve`: a model and its explainer behind HTTP."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.parallel import deterministic
from counterleak.core.text import decoded
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.pipeline.answering import Answering
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.serving.codec import JsonCodec
from counterleak.serving.policies import most_calls, service_of
from counterleak.serving.policies.probabilities import LabelsOnly
from counterleak.serving.server.access import Keys, QuotaStore
from counterleak.serving.server.app import create_app
from counterleak.serving.server.handler import RequestHandler
from counterleak.serving.server.running import Listener
from counterleak.tables.categories import respell
from counterleak.tables.table import Data


def serve(
    model: Any,
    X_train: Any = None,
    *,
    explainer: str | os.PathLike[str] | Explainer | None = None,
    y_train: Any = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    per_row: bool = False,
    policies: Names = (),
    host: str = "127.0.0.1",
    port: int = 8080,
    keys: Sequence[str] | str | os.PathLike[str] | None = None,
    calls_file: str | os.PathLike[str] = "counterleak-calls.sqlite",
    certificate: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
    encoding: str | None = None,
    refit: bool = False,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
    notify: Notify = warn,
) -> None:
    """Answer `:predict` and `:explain` in KServe's V1 protocol, until the process is stopped.

    The other arguments are those of `explain`.

    Args:
        host: Any address but loopback needs keys.
        port: 0 takes a free one. `notify` is told the URL once the server is ready.
        keys: API keys, or the path of a file with one per line. By default, those in the
            environment variable COUNTERLEAK_API_KEYS, separated by commas or spaces.
        calls_file: Where each key's calls are counted, under a "budget" policy.
        certificate: A PEM file with a certificate and its private key, for HTTPS.
    """
    guards, callers = policies_from(policies), Keys(_keys(keys), host)
    data = Data(X_train, None, y_train, None, target, features, person, encoding)
    progress = progress or (lambda step: None)
    with ExitStack() as stack:
        listener = Listener.open(host, port, None if certificate is None else Path(certificate))
        stack.enter_context(listener.socket)
        answering = Answering(
            model,
            data,
            explainer,
            config,
            refit,
            seed,
            trust_pickle,
            progress,
            notify,
            guards,
            per_row,
        )
        quotas = None
        if (calls := most_calls(guards)) is not None:
            quotas = stack.enter_context(closing(QuotaStore(Path(calls_file), calls)))
        stack.enter_context(deterministic())
        fitted = answering.fit()
        service = service_of(fitted.model, fitted.explainer, fitted.rows, answering.policies)
        codec = JsonCodec(
            answering.schema, fitted.rows, partial(respell, spellings=fitted.spellings)
        )
        # Compiled code is loaded now, and not while the first caller waits.
        service.explain(codec.frame(codec.rows(fitted.rows[:64])))
        app = create_app(
            RequestHandler(service, codec, quotas, LabelsOnly() not in guards), callers
        )

        for each in answering.chosen.inputs:
            notify(f"{each.file} has the SHA-256 {each.sha256}.")
        if answering.source.stand_in and not answering.source.saved:
            notify(f"This serves the stand-in {answering.source.stand_in}, not your model.")
        if not isinstance(fitted.explainer, PrivateExplainer):
            notify(f"{fitted.explainer.name} has no privacy guarantee; audit it before you ship.")
        notify(f"Serving {fitted.explainer.spec} at {listener.url}")
        listener.run(app)


def _keys(given: Sequence[str] | str | os.PathLike[str] | None) -> list[str]:
    if given is None:
        return os.environ.get("COUNTERLEAK_API_KEYS", "").replace(",", " ").split()
    if isinstance(given, str | os.PathLike):
        with accessing(path := Path(given)):
            lines = decoded(path.read_bytes(), None, path).splitlines()
        given = [key for line in lines if (key := line.strip()) and not key.startswith("#")]
    if not given:
        raise InputError("The list of API keys is empty; add one, or leave it out on loopback.")
    return list(given)
