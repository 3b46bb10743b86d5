"""What a policy is: a rule of the service that combines with any model and explainer."""

from dataclasses import dataclass, field

from counterleak.core.service import Service
from counterleak.core.specs import Specified


@dataclass(frozen=True)
class Policy(Specified):
    def apply(self, service: Service, secret: int) -> Service:
        """The service as an outsider meets it. Outsiders cannot know the `secret`."""
        return service


@dataclass(frozen=True)
class Keyed(Policy):
    """A policy whose noise is a secret function of the row.

    Without a `secret` of its own, it derives one from the rows behind the service.
    """

    secret: int | None = field(default=None, kw_only=True, repr=False, compare=False)
