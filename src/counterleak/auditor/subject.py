"""What is being audited: a model with its explainer, or a release that somebody else made."""

import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.auditor.cohort import Cohort
from counterleak.auditor.release import Release
from counterleak.core.outsider import People
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.models.cloning import Learner
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.local import LocalService
from counterleak.serving.policies import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    schema: Schema
    train: Cohort
    holdout: Cohort
    by_person: bool
    # Holdout rows that were left out because their person is in the training data too.
    set_aside: int


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    model: Model
    explainer: Explainer | FunctionExplainer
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
        """An explainer that arrives fitted is audited as it is: its rows may be any rows."""
        return isinstance(self.explainer, Explainer) and not self.explainer.is_fitted

    def service(self, rows: People, model: Model | None = None) -> Service:
        """The model, and the explainer fitted on `rows` unless it is fitted already."""
        explainer, model = self.explainer, model or self.model
        if isinstance(explainer, Explainer) and self.can_refit:
            explainer = copy.copy(explainer).fit_checked(model, rows.rows, rows.labels)
        return self._guarded(LocalService(model, explainer))

    def shadow(self, rows: People, rng: np.random.Generator, explains: bool) -> Service:
        """A fresh model too. Without true classes, the real one's decisions stand in for them."""
        labels = self.model.predict(rows.rows).classes if rows.labels is None else rows.labels
        model = self.learner(rows.rows[labels >= 0], labels[labels >= 0], rng)
        return self.service(rows, model) if explains else self._guarded(LocalService(model, None))

    def _guarded(self, service: Service) -> Service:
        for policy in self.policies:
            service = policy.apply(service)
        return service


@dataclass(frozen=True, eq=False, repr=False)
class GivenRelease:
    release: Release
    # All the queries, whether or not it is known which row answers which.
    queries: pd.DataFrame | None
    population: Population
    model: Model | None
