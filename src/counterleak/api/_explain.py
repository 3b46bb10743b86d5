"""`counterleak.explain`: from tables and a model, in any form, to counterfactuals."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.random import secret_of
from counterleak.core.schema import matched, meanings
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer, Explanations
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.pipeline.answering import Answering
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.pipeline.training import text_columns_of
from counterleak.serving.policies.outcomes import under_policies
from counterleak.serving.policies.shaped import with_shaping
from counterleak.tables.categories import respell
from counterleak.tables.dtypes import conformed
from counterleak.tables.frames import as_frame, named_frame
from counterleak.tables.readers import read_table
from counterleak.tables.table import Data, Table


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
    per_row: bool = False,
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
        per_row: Protect single rows, although an ID repeats and `person` is not given.
        policies: Those on probabilities apply to `outcomes`. A call budget has no effect here.
        refit: Fit a private explainer anew, which spends its budget again.
        notify: Told what became of the columns, where a private explainer is kept and its cost.

    Raises:
        InputError: If the input cannot be used. The message names the cause.
    """
    progress, guards = progress or (lambda step: None), policies_from(policies)
    data = Data(X_train, None, y_train, None, target, features, person, encoding)
    answering = Answering(
        model, data, explainer, config, refit, seed, trust_pickle, progress, notify, guards, per_row
    )
    # The queries are checked before any budget is spent.
    load = partial(_load_queries, X_queries, answering, target, encoding)
    queries = load(answering.train)
    fitted = answering.fit()
    if isinstance(fitted.explainer, PrivateExplainer) and X_train is not None:
        # Whether a word such as "?" is a category or a gap must not turn on one training row.
        queries = load(replace(answering.train, rows=fitted.rows))
    shaped = with_shaping(fitted.explainer, answering.policies, fitted.model, fitted.rows)
    progress(f"Explaining {len(queries):,} queries with {fitted.explainer.spec}")
    result = shaped.explain(respell(queries, fitted.spellings))
    return under_policies(result, answering.policies, secret_of(fitted.rows)) if guards else result


def _load_queries(
    given: Any, answering: Answering, target: str | None, encoding: str | None, train: Table
) -> pd.DataFrame:
    schema, source = answering.schema, answering.source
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
        kept = tuple(answering.train.rows.columns)
        if (frame := named_frame(given, what)) is not None:
            given = frame
        is_whole_row = np.shape(given)[-1:] == (len(train.columns),) != (len(kept),)
        names = train.columns if is_whole_row else kept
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
