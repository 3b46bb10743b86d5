"""`counterleak.explain`: from tables and a model, in any form, to counterfactuals."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from counterleak.api.arguments import Names, policies_from
from counterleak.api.cleaning import Spellings, respell
from counterleak.api.conforming import conformed
from counterleak.api.data import Table
from counterleak.api.deployment import Deployment, Notify, warn
from counterleak.api.inputs import ConfigSource, ModelSource, open_config, open_model
from counterleak.api.specs import choose_explainer
from counterleak.api.training import load_training, text_columns_of
from counterleak.core.errors import InputError
from counterleak.core.schema import Schema, class_name, matched, meanings
from counterleak.core.tables import as_frame, read_table
from counterleak.core.types import Progress
from counterleak.explainers import Explainer, Explanations
from counterleak.explainers.private import PrivateExplainer
from counterleak.serving.shaping import Shaped, Shaping


def explain(
    model: Any,
    X_train: Any,
    X_queries: Any,
    *,
    explainer: str | os.PathLike[str] | Explainer | None = None,
    y_train: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    person: str | None = None,
    policies: Names = (),
    config: ConfigSource = None,
    encoding: str | None = None,
    refit: bool = False,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
    notify: Notify = warn,
) -> Explanations:
    """Find what would change the decision of `model` for each of `X_queries`.

    The other arguments are those of `audit`. A stand-in is fitted on all of `X_train`.

    Args:
        X_train: May be None for a saved explainer.
        X_queries: A DataFrame, an array, or the path of a table, whose rows are
            numbered from 1. Columns that are not features, such as an ID, are passed through.
        explainer: A spec, the path of a saved explainer, or an object. A private one, such as the
            default "private-nice", is fitted once, saved in the working folder and then reused.
        policies: Only those that change a counterfactual have any effect here.
        refit: Fit a private explainer anew, which spends its budget again.
        notify: Told what became of the columns, where a private explainer is kept and its cost.

    Raises:
        InputError: If the input cannot be used. The message names the cause.
    """
    progress = progress or (lambda step: None)
    settings, guards = open_config(config, encoding), policies_from(policies)
    chosen = choose_explainer(explainer or "private-nice", settings, seed)
    method, settings = chosen.explainer, chosen.agreed(settings)
    if method.is_fitted:
        raise InputError("This explainer is fitted already; call its own explain method.")
    if refit and chosen.saved:
        raise InputError("A saved explainer is used as it is; replace it with counterleak fit.")
    source = chosen.model_source(open_model(model, trust_pickle), is_default=model is None)
    if (
        isinstance(method, PrivateExplainer)
        and method.saved
        and (source.saved or not source.stand_in)
    ):
        train = Table(method.synthetic_rows, None, "the saved explainer", None)
        rule = settings.decision.model_copy(update={"classes": method.saved.classes})
        settings = settings.model_copy(update={"decision": rule})
    elif X_train is None:
        raise InputError("Give the training rows, or else a saved explainer and its model.")
    else:
        train = load_training(
            source, X_train, y_train, target, features, settings, person, encoding=encoding
        )
    deployment = Deployment(source, train, settings, seed, progress)
    # The queries are checked before any budget is spent.
    queries = _load_queries(X_queries, deployment.schema, source, train, target, encoding)
    for note in deployment.notes:
        notify(note)

    fitted: Explainer
    if isinstance(method, PrivateExplainer) and not method.saved:
        given, fitted = deployment.reused(method, Path(), refit, notify)
    else:
        given, fitted = deployment.fitted(method)
    known, spellings = deployment.rows, deployment.spellings
    if isinstance(fitted, PrivateExplainer):
        # Correcting a query's spelling by a rare category would show that someone has it.
        known, spellings = fitted.synthetic_rows, {}
    if shaping := [each for each in guards if isinstance(each, Shaping)]:
        fitted = Shaped.of(fitted, shaping, given, deployment.rows)
    progress(f"Explaining {len(queries):,} queries with {method.spec}")
    return fitted.explain(respell(queries, {**_categories(deployment.schema, known), **spellings}))


def _categories(schema: Schema, rows: pd.DataFrame) -> Spellings:
    """One odd cell makes a file's whole column text, and its other cells must still be known."""
    return {
        name: {class_name(each): each for each in rows[name].dropna().unique().tolist()}
        for name, kind in zip(schema.columns, schema.kinds, strict=True)
        if kind == "categorical"
    }


def _load_queries(
    given: Any,
    schema: Schema,
    source: ModelSource,
    train: Table,
    target: str | None,
    encoding: str | None,
) -> pd.DataFrame:
    is_file = isinstance(given, str | os.PathLike)
    if is_file:
        text, what = text_columns_of(source, train), str(given)
        queries = read_table(Path(given), text, schema.columns, encoding)
        # A Parquet file may keep its IDs in a named index.
        queries = queries.reset_index(drop=not any(queries.index.names), allow_duplicates=True)
        queries.index += 1
        queries = conformed(matched(queries, schema.columns), train.only(schema.columns).rows)
    else:
        what = "the queries"
        # An array has either the features alone, or every column that training has.
        is_full = np.shape(given)[1:] == (len(train.columns),) != train.rows.shape[1:]
        names = train.columns if is_full else tuple(train.rows.columns)
        queries = matched(as_frame(given, what, names), schema.columns)
    # A counterfactual's true class is not its query's.
    others = [name for name in queries.columns if name not in schema.columns]
    queries = queries.drop(columns=list(meanings(others, [target] if target else [])))
    rows = schema.select(queries, what)
    if is_file:
        _check_whole(rows.loc[:, schema.integer], what)
    return queries


def _check_whole(rows: pd.DataFrame, what: str) -> None:
    """A fraction where training has whole numbers may be 1.234 written for 1,234."""
    for name, column in rows.items():
        if (broken := pd.to_numeric(column).fillna(0).to_numpy(dtype=float) % 1 != 0).any():
            raise InputError(
                f"Column {name!r} holds whole numbers in training, but row {broken.argmax() + 1:,} "
                f"of {what} has a fraction or a thousands point; correct it, or declare the column "
                "numeric in the config."
            )
