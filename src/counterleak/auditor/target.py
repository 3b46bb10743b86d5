"""What is being audited: a model with its explainer, or a release that somebody else made."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.records import Records
from counterleak.auditor.release import Release
from counterleak.auditor.splits import DataSplit, populate
from counterleak.config import Config
from counterleak.core.service import Service
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.cloning import Learner, cloner
from counterleak.models.model import Model
from counterleak.pipeline.model_source import ModelSource
from counterleak.pipeline.pipeline import Pipeline
from counterleak.privacy.results import Privacy
from counterleak.serving.client.service import RemoteService
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies import service_of
from counterleak.serving.policies.base import Policy
from counterleak.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class AuditTarget:
    model: Model
    explainer: Explainer | FunctionExplainer | RemoteService
    data_split: DataSplit
    learner: Learner
    policies: tuple[Policy, ...] = ()

    @property
    def train(self) -> Records:
        return self.data_split.train

    @property
    def holdout(self) -> Records:
        return self.data_split.holdout

    @property
    def can_refit(self) -> bool:
        """One that arrives fitted may hold any rows, but a private one is known by its recipe."""
        explainer = self.explainer
        return isinstance(explainer, PrivateExplainer) or (
            isinstance(explainer, Explainer) and not explainer.is_fitted
        )

    def deployed(self) -> tuple[Service, Privacy | None]:
        """The service under audit. An explainer that has learnt already is taken as it is."""
        explainer = self.explainer
        if isinstance(explainer, RemoteService):
            return explainer, None
        if isinstance(explainer, Explainer) and not explainer.is_fitted:
            explainer = _fitted(copy.copy(explainer), self.model, self.train)
        privacy = explainer.privacy if isinstance(explainer, PrivateExplainer) else None
        return service_of(self.model, explainer, self.train.rows, self.policies), privacy

    def refitted(self, rows: People, model: Model | None = None) -> Service:
        """The same service, with an explainer of the same settings fitted on other rows."""
        explainer, model = self.explainer, model or self.model
        assert isinstance(explainer, Explainer)
        fresh = (
            explainer.fresh() if isinstance(explainer, PrivateExplainer) else copy.copy(explainer)
        )
        return service_of(model, _fitted(fresh, model, rows), rows.rows, self.policies)

    def shadow(self, rows: People, rng: np.random.Generator, explains: bool) -> Service:
        """A fresh model too. Without true classes, the real one's decisions stand in for them."""
        labels = self.model.predict(rows.rows).classes if rows.labels is None else rows.labels
        model = self.learner(rows.rows[labels >= 0], labels[labels >= 0], rng)
        return (
            self.refitted(rows, model)
            if explains
            else service_of(model, None, rows.rows, self.policies)
        )


def _fitted(explainer: Explainer, model: Model, rows: People) -> Explainer:
    if isinstance(explainer, PrivateExplainer) and isinstance(rows, Records):
        rows = rows.one_row_each()
    return explainer.fit_checked(model, rows.rows, rows.labels)


@dataclass(frozen=True, eq=False, repr=False)
class GivenRelease:
    release: Release
    # All the queries, whether or not it is known which row answers which.
    queries: pd.DataFrame | None
    data_split: DataSplit
    model: Model | None


class Deployed(NamedTuple):
    model: Model
    data_split: DataSplit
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
    data_split = populate(pipeline.schema, prepared, seed)
    model = pipeline.model(seed, progress, data_split.train.numbers)
    if source.stand_in:
        return Deployed(model, data_split, pipeline.learner)
    template = data_split.train.rows.iloc[:0]
    return Deployed(model, data_split, cloner(source.estimator, model, template))


def audit_target_of(
    deployed: Deployed,
    explainer: Explainer | Callable[[pd.DataFrame], Any],
    policies: tuple[Policy, ...] = (),
) -> AuditTarget:
    model, data_split, learner = deployed
    if not isinstance(explainer, Explainer):
        function = FunctionExplainer(explainer, model.schema, data_split.train.rows.iloc[:0])
        return AuditTarget(model, function, data_split, learner, policies)
    if (
        data_split.by_person
        and isinstance(explainer, PrivateExplainer)
        and not explainer.has_learnt
    ):
        explainer = replace(explainer, unit="person")
    return AuditTarget(model, explainer, data_split, learner, policies)
