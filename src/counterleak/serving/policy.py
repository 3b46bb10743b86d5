"""What a policy is: a rule of the service that combines with any model and explainer."""

from dataclasses import dataclass

from counterleak.core.service import Service
from counterleak.core.specs import Specified


@dataclass(frozen=True)
class Policy(Specified):
    def apply(self, service: Service, secret: int) -> Service:
        """The service as an outsider meets it. Outsiders cannot know the `secret`."""
        return service
