"""The definition of a membership inference attack."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from counterleak.attacks.outsider import Access, Outsider, People
from counterleak.core.leaks import LeakKind


@dataclass(frozen=True)
class Attack:
    """A membership inference attack, which guesses which targets are in the training data.

    Pass it to `audit` or `reproduce` in `attacks=`. An audit counts its calls, includes its
    scores in the significance test, and reports it beside the built-in attacks.

    Parameters
    ----------
    name : str
        The attack's name in the report. It must differ from those of the built-in attacks.
    access : {"released", "pairs", "query"}
        What the attack needs: other people's counterfactuals, also the queries that they answer,
        or also calls to the service. The attack is not run if the audit has less access.
    score : callable
        Called as `score(outsider, targets, rng)` with an `Outsider`, the targets as `People`, and
        a `numpy.random.Generator`. It returns one number per target. A higher number suggests a
        member, and NaN means that the attack cannot tell.
    scores : tuple of str, default=()
        If one run gives several scores, their names. `score` then returns a mapping from each of
        these names to its numbers.
    reads_explanations : bool, default=True
        Set it to False for an attack that uses predictions only. Such an attack is a baseline
        that shows how much the explanations add.
    shadows : {"model", "explainer"} or None, default=None
        Whether the attack needs `outsider.shadows` with a refitted model, or with a refitted model
        and explainer.
    learns : bool, default=False
        If True, `score` returns a row of measurements for each target. The auditor then learns a
        score from the labels of other targets, as could an outsider who knows some members.
    kind : str, default="inference"
        The kind of leak that is reported if the attack succeeds, such as `"values"` or
        `"own-record"`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import counterleak
    >>> rows = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["x", "y"])
    >>> train, holdout = rows[:200], rows[200:]
    >>> def shares_a_value(outsider, targets, rng):
    ...     return targets.rows.x.isin(outsider.released.x)
    >>> attack = counterleak.Attack("shares_a_value", "released", shares_a_value)
    >>> report = counterleak.audit(None, train, holdout, released=train, attacks=[attack])
    >>> result = report.findings.membership.attacks[-1]
    >>> result.name, result.auc.value
    ('shares_a_value', 1.0)
    """

    name: str
    access: Access
    score: Callable[[Outsider, People, np.random.Generator], ArrayLike | Mapping[str, ArrayLike]]
    scores: tuple[str, ...] = ()
    reads_explanations: bool = True
    shadows: Literal["model", "explainer"] | None = None
    learns: bool = False
    kind: LeakKind = "inference"

    @property
    def names(self) -> tuple[str, ...]:
        """The names under which the attack's scores are reported."""
        return self.scores or (self.name,)
