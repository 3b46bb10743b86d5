"""Build what is to be audited from the user's tables, model and explainer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from counterleak.api.cleaning import check_text_columns
from counterleak.api.cohorts import populate, tidied
from counterleak.api.data import Table
from counterleak.api.inputs import ModelSource
from counterleak.auditor.subject import Population, Subject
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.randomness import stream
from counterleak.core.schema import Schema
from counterleak.core.types import Ints, Progress
from counterleak.explainers import Explainer
from counterleak.models.builtin import fit_builtin
from counterleak.models.cloning import Learner, cloner
from counterleak.models.model import Model
from counterleak.models.signature import classes_in, schema_for
from counterleak.serving.function import FunctionExplainer


def build_subject(
    source: ModelSource,
    explainer: Explainer | Callable[[pd.DataFrame], Any],
    tables: Sequence[Table],
    config: Config,
    seed: int,
    progress: Progress,
) -> Subject:
    """`tables` holds the training table and, if there is one, the holdout."""
    learner: Learner
    if source.stand_in is None:
        model, spellings = source.bind(tables[0], config)
        population = populate(model.schema, tidied(tables, model.schema.columns, spellings), seed)
        learner = cloner(source.estimator, model, population.train.rows.iloc[:0])
    else:
        population = _for_stand_in(tables, config, seed)
        learner = partial(_fit, source.stand_in, population.schema, config)
        train = population.train
        assert train.labels is not None
        progress(f"Fitting a stand-in {source.stand_in} on {len(train):,} rows")
        model = learner(train.rows, train.labels, stream(seed, "model"))
    if isinstance(explainer, Explainer):
        return Subject(model, explainer, population, learner)
    function = FunctionExplainer(explainer, model.schema, population.train.rows.iloc[:0])
    return Subject(model, function, population, learner)


def _for_stand_in(tables: Sequence[Table], config: Config, seed: int) -> Population:
    # Sorted, so that the order of a file's columns changes nothing.
    tables = tidied(tables, sorted(tables[0].rows.columns, key=str), {})
    first = tables[0]
    if first.labels is None:
        raise InputError("Fitting a stand-in model needs labels; give a target column or y_train.")
    check_text_columns(first.rows, config.kinds, first.what)
    schema = schema_for(first.rows, config.kinds, classes_in(first.labels), config.decision)
    return populate(schema, tables, seed)


def _fit(
    name: str,
    schema: Schema,
    config: Config,
    rows: pd.DataFrame,
    labels: Ints,
    rng: np.random.Generator,
) -> Model:
    if len(np.unique(labels)) < 2:
        raise InputError("Only one class is left in the training rows; the others are too rare.")
    return fit_builtin(name, schema, rows, labels, config.decision, rng)
