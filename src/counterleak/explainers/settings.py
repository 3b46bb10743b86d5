"""The settings that every explainer takes, and the checks on each method's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from pydantic import ValidationError

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Label, problems
from counterleak.core.errors import InputError
from counterleak.core.specs import Specified


@dataclass(eq=False, kw_only=True, repr=False)
class ExplainerSettings(Specified):
    """
    Args:
        frozen: Columns that never change.
        ranges: By column, the lowest and highest value allowed. None leaves an end open.
        increase_only: Columns that never fall.
        decrease_only: Columns that never rise.
        decimals: By column, the precision of a changed value: 0 for whole numbers, -2 for hundreds.
        categories: By column, those that a counterfactual may have, lowest first.
        one_hot: Groups of 0/1 columns, of which exactly one is set.
        rules: Comparisons between columns, such as "tenure <= age - 18".
        wanted: The class to lead into. By default the favourable one, or else any other.
        seed: The same seed and inputs give the same counterfactuals.
    """

    frozen: Sequence[Any] | None = None
    ranges: Mapping[Any, tuple[float | None, float | None]] | None = None
    increase_only: Sequence[Any] | None = None
    decrease_only: Sequence[Any] | None = None
    decimals: Mapping[Any, int] | None = None
    categories: Mapping[Any, Sequence[Label]] | None = None
    one_hot: Sequence[Sequence[Any]] | None = None
    rules: Sequence[str] | None = None
    wanted: Label | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"The seed must be a whole number, 0 or more, not {self.seed!r}.")
        # Once fitted on an array: the column that each position, as in frozen=[0], stands for.
        self._positions: dict[str, str] = {}
        _ = self.constraints

    @property
    def constraints(self) -> Constraints:
        given = {key: getattr(self, key) for key in Constraints.model_fields}
        try:
            stated = Constraints(**{key: each for key, each in given.items() if each is not None})
        except ValidationError as error:
            raise InputError(f"The constraints are not valid: {problems(error)}.") from None
        return stated.renamed(self._positions)


def check_count(name: str, value: object, most: int) -> None:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")


def check_weight(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1_000:
        raise InputError(f"{name} must be a number from 0 to 1,000, not {value!r}.")
