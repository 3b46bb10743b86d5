"""What is being audited: a model with its explainer, or a release that somebody else made."""

import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.auditor.cohort import Cohort
from counterleak.auditor.release import Release
from counterleak.core.outsider import People
from counterleak.core.results.privacy import Privacy
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.explainers.private import PrivateExplainer
from counterleak.models.cloning import Learner
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies import service_of
from counterleak.serving.policy import Policy
from counterleak.serving.remote.service import RemoteService


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    schema: Schema
    train: Cohort
    holdout: Cohort
    by_person: bool
    # Holdout rows that were left out because their person is in the training data too.
    set_aside: int
    # Every column of the tables that the `numbers` of `train` and of `holdout` refer to.
    files: tuple[pd.DataFrame, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    model: Model
    explainer: Explainer | FunctionExplainer | RemoteService
    population: Population
    learner: Learner
    policies: tuple[Policy, ...] = ()

    @property
    def train(self) -> Cohort:
        return self.population.train

    @property
    def holdout(self) -> Cohort:
        return self.population.holdout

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
    if isinstance(explainer, PrivateExplainer) and isinstance(rows, Cohort):
        rows = rows.one_row_each()
    return explainer.fit_checked(model, rows.rows, rows.labels)


@dataclass(frozen=True, eq=False, repr=False)
class GivenRelease:
    release: Release
    # All the queries, whether or not it is known which row answers which.
    queries: pd.DataFrame | None
    population: Population
    model: Model | None
