"""Build what is to be audited from the user's tables, model and explainer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from counterleak.api.cohorts import populate, tidied
from counterleak.api.data import Table
from counterleak.api.inputs import ModelSource
from counterleak.api.training import fit_stand_in, is_private, stand_in_schema
from counterleak.auditor.subject import Population, Subject
from counterleak.config import Config
from counterleak.core.randomness import stream
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private import PrivateExplainer
from counterleak.models.cloning import Learner, cloner
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policy import Policy


class Deployed(NamedTuple):
    model: Model
    population: Population
    learner: Learner


def deploy_for_audit(
    source: ModelSource, tables: Sequence[Table], config: Config, seed: int, progress: Progress
) -> Deployed:
    """`tables` holds the training table and, if there is one, the holdout."""
    if source.stand_in is None:
        model, spellings = source.bind(tables[0], config)
        population = populate(model.schema, tidied(tables, model.schema.columns, spellings), seed)
        return Deployed(
            model, population, cloner(source.estimator, model, population.train.rows.iloc[:0])
        )

    tables = tidied(tables, list(tables[0].rows.columns), {})
    population = populate(stand_in_schema(tables[0], config), tables, seed)
    learner = partial(fit_stand_in, source.stand_in, population.schema, config)
    if source.saved is not None:
        return Deployed(source.saved.model(population.schema, config.decision), population, learner)
    train = population.train.one_row_each() if is_private(source.stand_in) else population.train
    assert train.labels is not None
    progress(f"Fitting a stand-in {source.stand_in} on {len(train):,} rows")
    return Deployed(learner(train.rows, train.labels, stream(seed, "model")), population, learner)


def subject_of(
    deployed: Deployed,
    explainer: Explainer | Callable[[pd.DataFrame], Any],
    policies: tuple[Policy, ...] = (),
) -> Subject:
    model, population, learner = deployed
    if not isinstance(explainer, Explainer):
        function = FunctionExplainer(explainer, model.schema, population.train.rows.iloc[:0])
        return Subject(model, function, population, learner, policies)
    if (
        population.by_person
        and isinstance(explainer, PrivateExplainer)
        and not explainer.has_learnt
    ):
        explainer = replace(explainer, unit="person")
    return Subject(model, explainer, population, learner, policies)
