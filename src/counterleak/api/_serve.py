"""The function `counterleak.serve`, which puts a model and its explainer behind HTTP."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from numpy.typing import ArrayLike

from counterleak.core.errors import InputError
from counterleak.core.files import accessing, sha256
from counterleak.core.parallel import deterministic
from counterleak.core.text import decoded
from counterleak.core.types import Notify, Progress
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.pipeline.explainer_source import ExplainerSource
from counterleak.pipeline.fingerprint import explainer_hash, model_hash
from counterleak.report.sign_off import PassedAudit
from counterleak.serving.policies import most_calls
from counterleak.serving.server.access import Keys, QuotaStore
from counterleak.serving.server.app import Hashes, create_app
from counterleak.serving.server.handler import RequestHandler
from counterleak.serving.server.running import Listener
from counterleak.tables.table import Data, TableSource


def serve(
    model: object,
    X_train: TableSource | None = None,
    *,
    explainer: ExplainerSource | None = None,
    y_train: ArrayLike | None = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    per_row: bool = False,
    policies: Names = (),
    signed_off: str | os.PathLike[str] | None = None,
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

    Parameters
    ----------
    model : estimator, callable, path, str or None
        A fitted classifier, pipeline or prediction function, or the path of one. To fit a stand-in
        on `X_train` instead, give "logistic", "mlp", "deep", "forest", "boosting" or "dp-mlp".
        None means "mlp", or the private model that was saved with the explainer.
    X_train : DataFrame, array-like, path or None
        The rows that the model was trained on. A saved explainer with its model needs none.
    explainer : str, path or Explainer, default="recourse"
        A spec such as "nice" or "scfe", the path of a saved explainer, or an unfitted object.
        A private explainer is fitted once, saved in the working folder, and reused from then on.
    y_train : array-like, optional
        The true classes of `X_train`. A stand-in needs these or `target`.
    target : str, optional
        The column of `X_train` that holds the true classes.
    features : str or sequence of str, optional
        The columns to use. By default, those that the model reads, or else all but IDs, dates
        and free text.
    person : str, optional
        The column that identifies the person of each row. A private fit then protects people.
    per_row : bool, default=False
        Protect single rows, even though an ID repeats and `person` is not given.
    policies : str or sequence of str, default=()
        What the service holds back, such as "labels-only" or "budget:calls=100".
    signed_off : path, optional
        The report.json of an audit. The server starts only if that audit passed, and was of this
        model, explainer, decision rule, constraints and policies.
    host : str, default="127.0.0.1"
        The address to listen on. Any but loopback needs API keys.
    port : int, default=8080
        The port to listen on. 0 takes a free one, and `notify` is told the URL.
    keys : sequence of str or path, optional
        API keys, or a file with one per line. By default, those in the environment variable
        COUNTERLEAK_API_KEYS, separated by commas or spaces.
    calls_file : path, default="counterleak-calls.sqlite"
        Where each key's calls are counted, under a "budget" policy.
    certificate : path, optional
        A PEM file with a certificate and its private key, for HTTPS.
    config : Config, dict or path, optional
        The column kinds, decision rule and constraints, or a TOML file of them.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    refit : bool, default=False
        Replace a private explainer that was saved before, which spends the budget again.
    seed : int, default=0
        The seed of the stand-in and of the search. Privacy noise is never seeded.
    trust_pickle : bool, default=False
        Allow a model file that can run code when it is loaded.
    progress : callable, optional
        Called with the name of each long step as it starts.
    notify : callable, optional
        Called with each notice, such as which columns are left out and what a private fit cost.
        By default, notices go to the logger "counterleak".

    Raises
    ------
    InputError
        If the input cannot be used, or is not what `signed_off` audited. The message names the
        cause.

    Examples
    --------
    >>> import counterleak
    >>> counterleak.serve("model.skops", explainer="explainer.json")  # doctest: +SKIP
    """
    guards, callers = policies_from(policies), Keys(_keys(keys), host)
    audit = None if signed_off is None else PassedAudit.read(Path(signed_off))
    pipeline = Pipeline(
        model,
        Data(X_train, None, y_train, None, target, features, person, encoding),
        config,
        explainer or DEFAULT_EXPLAINER,
        seed=seed,
        trust_pickle=trust_pickle,
        progress=progress,
    )
    with ExitStack() as stack:
        if audit is not None:
            audit.check(pipeline, guards, notify)
        listener = Listener.open(host, port, None if certificate is None else Path(certificate))
        stack.enter_context(listener.socket)
        quotas = None
        if (calls := most_calls(guards)) is not None:
            quotas = stack.enter_context(closing(QuotaStore(Path(calls_file), calls)))
        stack.enter_context(deterministic())
        pipeline.fit(guards, notify, refit=refit, per_row=per_row)
        shows_probabilities = not any(policy.hides_probabilities for policy in guards)
        handler = RequestHandler(*pipeline.service(), quotas, shows_probabilities)
        app = create_app(handler, callers, _hashes(pipeline), person)
        for note in pipeline.serving_notes():
            notify(note)
        notify(f"Serving {pipeline.explainer.spec} at {listener.url}")
        listener.run(app)


def _hashes(pipeline: Pipeline) -> Hashes:
    """Return the hashes of a fitted pipeline's model and explainer, as an audit records them."""
    [chosen] = pipeline.chosen
    model = model_hash(pipeline, chosen)
    if pipeline.explainer_file is None:
        return Hashes(model, explainer_hash(pipeline, chosen))
    stored = sha256(pipeline.explainer_file)
    return Hashes(stored if pipeline.source.is_private else model, stored)


def _keys(given: Sequence[str] | str | os.PathLike[str] | None) -> list[str]:
    """Return the API keys from a list, a file or the environment."""
    if given is None:
        return os.environ.get("COUNTERLEAK_API_KEYS", "").replace(",", " ").split()
    if isinstance(given, str | os.PathLike):
        with accessing(path := Path(given)):
            lines = decoded(path.read_bytes(), None, path).splitlines()
        given = [key for line in lines if (key := line.strip()) and not key.startswith("#")]
    if not given:
        raise InputError("The list of API keys is empty; add one, or leave it out on loopback.")
    return list(given)
