"""What is being audited."""

import copy
from dataclasses import dataclass

from counterleak.core.outsider import People
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.models.model import Model
from counterleak.serving.local import LocalService


@dataclass(frozen=True, eq=False, repr=False)
class Subject:
    model: Model
    explainer: Explainer
    train: People
    holdout: People

    @property
    def can_refit(self) -> bool:
        """An explainer that arrives fitted is audited as it is: its rows may be any rows."""
        return not self.explainer.is_fitted

    def service(self, rows: People) -> Service:
        """The model, and the explainer fitted on `rows` unless it is fitted already."""
        explainer = self.explainer
        if self.can_refit:
            explainer = copy.copy(explainer).fit_checked(self.model, rows.rows, rows.labels)
        return LocalService(self.model, explainer)
