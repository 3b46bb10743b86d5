"""`counterleak.explain`: from tables and a model, in any form, to counterfactuals."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from counterleak.api.cleaning import Spellings, check_text_columns, respell, usual_spellings
from counterleak.api.data import Table, choose_features, load_table
from counterleak.api.inputs import ConfigSource, names_in, open_config, open_model
from counterleak.api.specs import build_explainer
from counterleak.config import Config
from counterleak.core.errors import InputError, unknown
from counterleak.core.randomness import stream
from counterleak.core.schema import Schema, class_name
from counterleak.core.tables import as_frame, read_table
from counterleak.core.types import Progress
from counterleak.explainers import Explainer, Explanations
from counterleak.models.builtin import fit_builtin
from counterleak.models.signature import classes_in, label_positions, schema_for


def explain(
    model: Any,
    X_train: Any,
    X_queries: Any,
    *,
    explainer: str | Explainer,
    y_train: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    config: ConfigSource = None,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
) -> Explanations:
    """Find what would change the decision of `model` for each of `X_queries`.

    The other arguments are those of `audit`. A stand-in is fitted on all of `X_train`.

    Args:
        X_queries: A DataFrame, an array, or the path of a CSV or Parquet file, whose rows are
            numbered from 1. Columns that are not features, such as an ID, are passed through.
        explainer: A spec such as "scfe" or "dice-gradient:k=3", or an explainer object.

    Raises:
        InputError: If the input cannot be used. The message names the cause.
    """
    progress = progress or (lambda step: None)
    settings = open_config(config)
    chosen = build_explainer(explainer, settings, seed)
    if chosen.is_fitted:
        raise InputError("This explainer is fitted already; call its own explain method.")
    declared = {name: {"kind": kind} for name, kind in chosen.constraints.kinds.items()}
    named = list(settings.columns)
    settings = settings.model_copy(
        update={"columns": Config.parse({"columns": declared}).columns | settings.columns}
    )
    source = open_model(model, trust_pickle)
    train = load_table(X_train, y_train, target, "the training data", source.text_columns)
    for name in named:
        if name != target and name not in map(str, train.rows.columns):
            raise unknown("column", name, train.rows.columns, train.what)
    asked = None if features is None else names_in(features)
    train = train.only(choose_features(train, asked, source.recorded_columns, target))

    if source.stand_in:
        spellings = usual_spellings(train.rows)
        train = replace(train, rows=respell(train.rows, spellings))
        schema = _stand_in_schema(train, settings)
    else:
        given, spellings = source.bind(train, settings)
        train, schema = replace(train, rows=respell(train.rows, spellings)), given.schema
    rows = schema.select(train.rows, train.what)
    labels = None
    if train.labels is not None:
        labels = label_positions(train.labels, schema.classes, train.what)
    queries = _load_queries(X_queries, schema, train.rows, spellings, target)

    if source.stand_in:
        assert labels is not None
        progress(f"Fitting a stand-in {source.stand_in} on {len(rows):,} rows")
        rng = stream(seed, "model")
        given = fit_builtin(source.stand_in, schema, rows, labels, settings.decision, rng)
    progress(f"Explaining {len(queries):,} queries with {chosen.spec}")
    return copy.copy(chosen).fit_checked(given, rows, labels).explain(queries)


def _stand_in_schema(train: Table, config: Config) -> Schema:
    if train.labels is None:
        raise InputError("Fitting a stand-in model needs labels; give a target column or y_train.")
    check_text_columns(train.rows, config.kinds, train.what)
    # Sorted, so that the order of a file's columns changes nothing.
    rows = train.rows[sorted(train.rows.columns, key=str)]
    return schema_for(rows, config.kinds, classes_in(train.labels), config.decision)


def _load_queries(
    source: Any, schema: Schema, train: pd.DataFrame, spellings: Spellings, target: str | None
) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        text = train.select_dtypes(["string", "object"]).columns
        queries, what = read_table(Path(source), text, parsed=schema.columns), str(source)
        # A Parquet file may keep its IDs in a named index.
        queries = queries.reset_index(drop=not any(queries.index.names), allow_duplicates=True)
        queries.index += 1
    else:
        what = "the queries"
        queries = as_frame(source, what, list(train.columns))
    # One odd cell makes a file's whole column text, and its other cells must still be recognised.
    known = {
        name: {class_name(each): each for each in train[name].dropna().unique().tolist()}
        for name, kind in zip(schema.columns, schema.kinds, strict=True)
        if kind == "categorical"
    }
    # A counterfactual's true class is not its query's.
    queries = queries.drop(columns=[target], errors="ignore") if target else queries
    schema.select(queries, what)
    return respell(queries, {**known, **spellings})
