"""Build what is to be audited from the user's tables, model and explainer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from counterleak.api.cohorts import populate
from counterleak.api.data import Table
from counterleak.api.inputs import ModelSource
from counterleak.api.pipeline import Pipeline
from counterleak.auditor.subject import Population, Subject
from counterleak.config import Config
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
    source: ModelSource,
    tables: Sequence[Table],
    config: Config,
    seed: int,
    progress: Progress,
    private: bool = False,
) -> Deployed:
    """`tables` holds the training table and, if there is one, the holdout.

    With `private`, the rows are prepared as they are for a private explainer.
    """
    pipeline = Pipeline(source, tables[0], config, private=private)
    prepared = [pipeline.train, *map(pipeline.prepared, tables[1:])]
    population = populate(pipeline.schema, prepared, seed)
    model = pipeline.model(seed, progress, population.train.numbers)
    if source.stand_in:
        return Deployed(model, population, pipeline.learner)
    template = population.train.rows.iloc[:0]
    return Deployed(model, population, cloner(source.estimator, model, template))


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
