"""What is being audited: a model with its explainer, or a release that somebody else made."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.records import Records
from counterleak.auditor.release import Release
from counterleak.auditor.splits import DataSplit
from counterleak.core.errors import InputError
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.models.cloning import Learner
from counterleak.models.model import Model
from counterleak.privacy.results import Privacy
from counterleak.serving.client.service import RemoteService
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies import build_service
from counterleak.serving.policies.base import Policy

# On more rows than this, a clone of the model could take longer to train than all the rest.
MAX_RETRAINED_ROWS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class AuditTarget:
    """The rows, and either an explainer with its model or a release, whose model may be unknown."""

    data: DataSplit
    model: Model | None
    explainer: Explainer | FunctionExplainer | RemoteService | None = None
    # Trains a model of the same kind on other rows.
    learner: Learner | None = None
    policies: tuple[Policy, ...] = ()
    release: Release | None = None
    # All the queries of the release, whether or not it is known which row answers which.
    queries: pd.DataFrame | None = None

    @property
    def can_refit(self) -> bool:
        """Whether the explainer can be fitted on other rows.

        One that arrives fitted may hold any rows, but a private one is known by its settings.
        """
        explainer = self.explainer
        return isinstance(explainer, Explainer) and (
            explainer.is_private or not explainer.is_fitted
        )

    def fitted(self) -> "AuditTarget":
        """Return the same target with a fitted copy of its explainer, unless that is fitted."""
        explainer = self.explainer
        if not isinstance(explainer, Explainer) or explainer.is_fitted or self.model is None:
            return self
        return replace(self, explainer=_fitted(copy.copy(explainer), self.model, self.data.train))

    def deploy(self) -> tuple[Service | None, Privacy | None]:
        """Return the service under audit and its guarantee."""
        explainer, train = self.fitted().explainer, self.data.train
        if isinstance(explainer, RemoteService) or self.model is None:
            return explainer if isinstance(explainer, RemoteService) else None, None
        privacy = explainer.privacy if isinstance(explainer, Explainer) else None
        return build_service(self.model, explainer, train.rows, self.policies), privacy

    def refitted(self, people: People, model: Model | None = None) -> Service:
        """Return the same service, with a clone of the explainer fitted on other people."""
        explainer, model = self.explainer, model or self.model
        assert isinstance(explainer, Explainer)
        assert model is not None
        clone = _fitted(explainer.clone(), model, people)
        return build_service(model, clone, people.rows, self.policies)

    def shadow(self, people: People, rng: np.random.Generator, explains: bool) -> Service:
        """Return a service with a new model too, trained on the labels or else the decisions."""
        if self.learner is None or self.model is None:
            raise InputError("Nothing is fitted for an endpoint.")
        labels = self.model.predict(people.rows).classes if people.labels is None else people.labels
        model = self.learner(people.rows[labels >= 0], labels[labels >= 0], rng)
        if explains:
            return self.refitted(people, model)
        return build_service(model, None, people.rows, self.policies)


def _fitted(explainer: Explainer, model: Model, people: People) -> Explainer:
    if explainer.is_private and isinstance(people, Records):
        people = people.one_row_each()
    return explainer.fit_checked(model, people.rows, people.labels)
