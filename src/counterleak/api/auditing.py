"""`counterleak.audit`: check the arguments, build the subject, run the auditor."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from counterleak.api import provenance, subjects
from counterleak.api.data import choose_features, load_table
from counterleak.api.inputs import ConfigSource, names_in, open_config, open_model
from counterleak.api.specs import build_explainer
from counterleak.auditor.run import CHECKS, run_audit
from counterleak.config import Config
from counterleak.core.errors import InputError, unknown
from counterleak.core.results.findings import Run
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.report import Report


def audit(
    model: Any,
    X_train: Any,
    X_holdout: Any = None,
    *,
    y_train: Any = None,
    y_holdout: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    explainer: str | Explainer = "nice",
    checks: str | Sequence[str] = CHECKS,
    config: ConfigSource = None,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Find out whether explanations of `model` reveal its training rows or help to copy it.

    Args:
        model: A fitted scikit-learn classifier or pipeline, or the path of one. To fit a stand-in
            instead, give "logistic", "mlp", "forest" or "boosting"; None means "mlp".
        X_train: The rows that the model was trained on: a DataFrame, an array, or the path of a
            CSV or Parquet file.
        X_holdout: Rows that the model never saw. For a stand-in it may be left out, and 40% of
            `X_train` is then held out.
        y_train: The true classes. A stand-in needs them, and they make the attacks stronger.
        y_holdout: The same for the holdout.
        target: The column that holds the true classes, in place of `y_train` and `y_holdout`.
        features: The columns to use. By default, those that the model reads, or else all.
        explainer: A spec such as "nice" or "dice-kdtree:k=3", or an explainer object. A copy of it
            is fitted on the training rows, unless it is fitted already.
        checks: "membership", "extraction" or both.
        config: A `Config`, a dict of the same shape, or the path of a TOML file.
        seed: The same seed and inputs give the same report.
        trust_pickle: Allow a model file that can run code when it is loaded.
        progress: Called with the name of each long step as it starts.

    Raises:
        InputError: If the input cannot be audited. The message names the cause.
    """
    progress = progress or (lambda step: None)
    settings = open_config(config)
    chosen = build_explainer(explainer, settings, seed)
    checks = _checks(checks, settings)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    source = open_model(model, trust_pickle)
    stand_in, inputs = source.stand_in, list(source.inputs)
    if not stand_in and X_holdout is None:
        raise InputError("A given model needs a holdout: only you know which rows it never saw.")

    text = source.text_columns
    train = load_table(X_train, y_train, target, "the training data", text)
    for name in settings.columns:
        if name != target and name not in map(str, train.rows.columns):
            raise unknown("column", name, train.rows.columns, train.what)
    asked = None if features is None else names_in(features)
    tables = [train.only(choose_features(train, asked, source.recorded_columns, target))]
    if X_holdout is not None:
        text += list(train.rows.select_dtypes(["string", "object"]).columns)
        tables.append(load_table(X_holdout, y_holdout, target, "the holdout", text, like=train))

    if stand_in:
        subject = subjects.with_stand_in(stand_in, chosen, tables, settings, seed, progress)
    else:
        subject = subjects.with_given_model(source, chosen, tables, settings)
    schema = subject.model.schema
    for role, table in zip(("train", "holdout"), tables, strict=False):
        inputs.append(provenance.of_table(role, table.only(schema.columns)))
    run = Run(
        model=source.name,
        stand_in=stand_in is not None,
        target=target,
        features=dict(zip(map(str, schema.columns), schema.kinds, strict=True)),
        training_rows=len(subject.train),
        holdout_rows=len(subject.holdout),
        holdout_given=X_holdout is not None,
        checks=checks,
        seed=int(seed),
        config=settings.model_dump(mode="json", exclude_defaults=True),
        inputs=tuple(inputs),
        versions=provenance.versions(),
    )
    return Report(run_audit(subject, checks, settings.limits, int(seed), progress), run)


def _checks(asked: str | Sequence[str], config: Config) -> tuple[str, ...]:
    names = names_in(asked)
    for name in names or [""]:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
    # A gate that skips one of its limits would pass for the wrong reason.
    limited = {"membership": config.limits.covers_membership, "extraction": config.limits.calls}
    for name in CHECKS:
        if limited[name] and name not in names:
            raise InputError(
                f"The config sets a limit on {name}, so that check cannot be left out."
            )
    return tuple(name for name in CHECKS if name in names)
