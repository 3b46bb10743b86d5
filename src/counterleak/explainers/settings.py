"""The parameters that every explainer takes, and scikit-learn's protocol for reading them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from pydantic import ValidationError

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Label, problems
from counterleak.core.errors import InputError, unknown
from counterleak.core.specs import Specified
from counterleak.explainers._docstrings import inherit_sections


@dataclass(eq=False, kw_only=True, repr=False)
class ExplainerSettings(Specified):
    """Store and check an explainer's parameters.

    The docstring of a subclass lists only its own parameters and attributes. Those of its base
    classes are added when the class is created.

    Parameters
    ----------
    frozen : list of str, optional
        Columns that never change. For an array, give their positions.
    ranges : dict, optional
        The lowest and highest value allowed, by column. None leaves an end open.
    increase_only : list of str, optional
        Columns that may only rise.
    decrease_only : list of str, optional
        Columns that may only fall.
    decimals : dict, optional
        The precision of a changed value, by column: 0 for whole numbers, -2 for hundreds.
        The default is the precision of the training data.
    categories : dict, optional
        The categories that a counterfactual may have, by column, lowest first.
    one_hot : list of list of str, optional
        Groups of 0/1 columns that together encode one category.
    rules : list of str, optional
        Linear comparisons between columns, such as ``"tenure <= age - 18"``.
    costs : dict, optional
        How hard each column is to change: the price of one unit of a number, or of a change of
        category. The default is 1 / range for a number, and 1 for a category or a one-hot group.
    max_changes : int, optional
        The most features that a counterfactual may change. A one-hot group counts once.
    max_relative : dict, optional
        The largest change of a number as a share of the query's own value, by column.
    codes : dict, optional
        Special values that are no amounts, by column, such as -9 for "no record". A query may
        keep its code, and no counterfactual moves to one.
    wanted : str, int or bool, optional
        The class to reach. The default is the favourable class, or else any other class.
    seed : int, default=0
        The same seed and inputs give the same counterfactuals. Privacy noise ignores it.

    Attributes
    ----------
    spec : str
        The explainer's name and settings, as ``--explainer`` takes them.
    """

    frozen: Sequence[Any] | None = None
    ranges: Mapping[Any, tuple[float | None, float | None]] | None = None
    increase_only: Sequence[Any] | None = None
    decrease_only: Sequence[Any] | None = None
    decimals: Mapping[Any, int] | None = None
    categories: Mapping[Any, Sequence[Label]] | None = None
    one_hot: Sequence[Sequence[Any]] | None = None
    rules: Sequence[str] | None = None
    costs: Mapping[Any, float] | None = None
    max_changes: int | None = None
    max_relative: Mapping[Any, float] | None = None
    codes: Mapping[Any, Sequence[Label]] | None = None
    wanted: Label | None = None
    seed: int = 0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = inherit_sections(cls)

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")
        # After a fit on an array, this maps positions, as in frozen=[0], to column names.
        self._positions: dict[str, str] = {}
        _ = self.constraints

    @property
    def constraints(self) -> Constraints:
        """The constraints among the parameters, validated and with column names."""
        given = {key: getattr(self, key) for key in Constraints.model_fields}
        try:
            stated = Constraints(**{key: each for key, each in given.items() if each is not None})
        except ValidationError as error:
            raise InputError(f"The constraints are not valid: {problems(error)}.") from None
        return stated.renamed(self._positions)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters, as a scikit-learn estimator does.

        Parameters
        ----------
        deep : bool, default=True
            Accepted for scikit-learn. It has no effect, because explainers nest no estimators.

        Returns
        -------
        dict
            The value of each parameter, by name.

        Examples
        --------
        >>> from counterleak.explainers import Nice
        >>> Nice(frozen=["age"]).get_params()["frozen"]
        ['age']
        """
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. The explainer must then be fitted again.

        A private explainer still counts its earlier fits in `privacy`.

        Parameters
        ----------
        **params
            New values for any of the constructor's parameters.

        Returns
        -------
        self
            This explainer. If a value is refused, nothing has changed.

        Examples
        --------
        >>> from counterleak.explainers import Nice
        >>> Nice().set_params(reward="proximity").spec
        'nice:reward=proximity'
        """
        for name in params.keys() - self.get_params().keys():
            raise unknown(f"{type(self).__name__} parameter", name, self.get_params())
        # The constructor checks the new values, before anything here has changed.
        checked = replace(self, **params)
        if params:
            self._discard_fit(checked)
        vars(self).update(params)
        return self

    def clone(self) -> Self:
        """Return an unfitted explainer with the same parameters, as `sklearn.clone` does.

        Returns
        -------
        Explainer
            A new explainer. If it is private, fitting it spends a new budget.

        Examples
        --------
        >>> from counterleak.explainers import DiceKdTree
        >>> DiceKdTree(k=3).clone().k
        3
        """
        return replace(self)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self.clone())

    def _discard_fit(self, changed: Self) -> None:
        """Forget the fit, because the settings are about to become those of `changed`."""
        vars(self).pop("_model", None)


def check_count(name: str, value: object, most: int) -> None:
    """Raise InputError unless the parameter `name` is a whole number from 1 to `most`."""
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")


def check_weight(name: str, value: object) -> None:
    """Raise InputError unless the parameter `name` is a number from 0 to 1,000."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1_000:
        raise InputError(f"{name} must be a number from 0 to 1,000, not {value!r}.")
