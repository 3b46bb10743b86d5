"""`counterleak.serve`: a model and its explainer behind HTTP."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.parallel import deterministic
from counterleak.core.text import decoded
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.serving.policies import most_calls
from counterleak.serving.policies.probabilities import LabelsOnly
from counterleak.serving.server.access import Keys, QuotaStore
from counterleak.serving.server.app import create_app
from counterleak.serving.server.handler import RequestHandler
from counterleak.serving.server.running import Listener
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
    with ExitStack() as stack:
        listener = Listener.open(host, port, None if certificate is None else Path(certificate))
        stack.enter_context(listener.socket)
        data = Data(X_train, None, y_train, None, target, features, person, encoding)
        pipeline = Pipeline(
            model,
            data,
            config,
            explainer or DEFAULT_EXPLAINER,
            seed=seed,
            trust_pickle=trust_pickle,
            progress=progress,
        )
        quotas = None
        if (calls := most_calls(guards)) is not None:
            quotas = stack.enter_context(closing(QuotaStore(Path(calls_file), calls)))
        stack.enter_context(deterministic())
        pipeline.fit(guards, notify, refit=refit, per_row=per_row)
        handler = RequestHandler(*pipeline.service(), quotas, LabelsOnly() not in guards)
        app = create_app(handler, callers)
        for note in pipeline.serving_notes():
            notify(note)
        notify(f"Serving {pipeline.explainer.spec} at {listener.url}")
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
