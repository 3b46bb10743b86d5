"""Define a policy: a rule of the service that works with any model and explainer."""

from dataclasses import dataclass, field
from typing import ClassVar

from counterleak.core.service import Service
from counterleak.core.specs import Specified


@dataclass(frozen=True)
class Policy(Specified):
    """The base class of policies. Subclass it as a frozen dataclass of the policy's settings.

    Attributes
    ----------
    name : str
        The name by which `--policy` selects it.
    hides_probabilities : bool
        Whether served and written answers leave the probabilities out.
    """

    hides_probabilities: ClassVar[bool] = False

    def apply(self, service: Service, secret: int) -> Service:
        """Wrap `service` in this policy. `secret` seeds any noise, and outsiders cannot know it."""
        return service


@dataclass(frozen=True)
class Keyed(Policy):
    """A policy whose noise is a secret function of the row.

    Without a `secret` of its own, it derives one from the rows behind the service.
    """

    secret: int | None = field(default=None, kw_only=True, repr=False, compare=False)
