"""What the private explainers share: training rows go into mechanisms, and nowhere else.

Whatever an ordinary explainer measures from the training rows (ranges, scales, categories,
precision, gaps) these measure from a synthetic table. So every answer is post-processing.
"""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, listed
from counterleak.core.identifiers import named_levels
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Ints
from counterleak.explainers.base import Explainer
from counterleak.explainers.private.state import Column, PrivateState
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.estimators import wrap
from counterleak.models.model import Model
from counterleak.privacy import stability
from counterleak.privacy.accounting import check_epsilon, rho_for, total
from counterleak.privacy.budget import Budget
from counterleak.privacy.results import Privacy, Spend, Unit
from counterleak.privacy.synthesis import Public, check_public, synthesise
from counterleak.tables.frames import as_frame, as_labels

SYNTHETIC_ROWS = 20_000


@dataclass(eq=False, repr=False)
class PrivateExplainer(Explainer):
    """
    Args:
        epsilon: The budget of one fit, with a delta of 1e-5. Each fit spends it again.
        bounds: By column, a lowest and highest value that anyone may know.
        public_categories: By column, categories that anyone may know.
        unit: "person" promises that no two training rows are one person's. See `fit`.
        saved: What an earlier fit learnt. With it, `fit` reads no row and spends nothing.
    """

    is_private = True
    # The share of the budget that the synthetic table gets.
    table_share: ClassVar[float] = 1.0

    epsilon: float = 1.0
    bounds: Mapping[Any, tuple[float, float]] | None = field(default=None, kw_only=True, repr=False)
    public_categories: Mapping[Any, Sequence[Any]] | None = field(
        default=None, kw_only=True, repr=False
    )
    unit: Unit = field(default="row", kw_only=True, repr=False)
    saved: PrivateState | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_epsilon(self.epsilon)
        # The unit of the last fit, and the spends and units of all but the last successful one.
        self._unit = self.unit
        self._earlier: tuple[Spend, ...] = ()
        self._earlier_units: frozenset[Unit] = frozenset()
        _ = self.public

    @property
    def public(self) -> Public:
        stated = Public.parse(self.bounds or {}, self.public_categories or {})
        return stated.renamed(self._positions)

    @property
    def has_learnt(self) -> bool:
        return self.saved is not None or hasattr(self, "_learnt")

    @property
    def learnt(self) -> PrivateState:
        if not self.has_learnt:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        return self.saved or self._learnt

    @property
    def privacy(self) -> Privacy:
        """The guarantee for everything that this object has answered, over all its fits."""
        spends = (*self._earlier, *self.learnt.spends)
        unit = "row" if "row" in self._earlier_units else self._unit
        model = self._model if self.is_fitted else None
        if isinstance(model, PrivateModel):
            spends = (*model.spends, *spends)
            return Privacy(*total(spends), unit, "model and explanations", spends)
        return Privacy(*total(spends), unit, "explanations", spends)

    @property
    def model(self) -> Model:
        """The model that is explained, which knows only synthetic rows."""
        return self._model

    @property
    def fitted_unit(self) -> Unit:
        """What the last fit protects."""
        return self._unit

    @property
    def synthetic_rows(self) -> pd.DataFrame:
        columns = self.learnt.columns
        rows = self.learnt.table.draw([each.name for each in columns], SYNTHETIC_ROWS)
        for group in self.constraints.one_hot:
            names = [name for name in rows.columns if str(name) in group]
            rows[names] = _one_hot(rows[names], np.random.default_rng(self.learnt.table.seed))
        template = pd.DataFrame({each.name: pd.Series(dtype=each.dtype) for each in columns})
        rows = cast_like(rows, template)
        for name in (each.name for each in columns if each.none):
            rows[name] = rows[name].astype(object).where(rows[name].notna(), None)
        return rows

    def clone(self) -> Self:
        """Return an unfitted explainer with the same settings. Fitting it spends a new budget."""
        # A saved explainer's unit describes the rows of its own fit, and not those of the next.
        return replace(self, saved=None, unit=self.unit if self.saved is None else "row")

    fresh = clone

    def per_person(self) -> Self:
        return self if self.has_learnt else replace(self, unit="person")

    def policy_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return synthetic rows with the columns of `rows`, which a policy must not read."""
        return self.synthetic_rows[list(rows.columns)]

    def served_model(self, model: Model) -> Model:
        """Return the explainer's own form of `model`, which holds only synthetic rows."""
        return self._model if self.explains(model) else model

    def fit(
        self,
        model: Any,
        X: Any = None,
        y: Any = None,
        *,
        decision: Decision | None = None,
        categorical: Iterable[Any] = (),
        person: Any = None,
        per_row: bool = False,
    ) -> Self:
        """Spend the budget on the rows `X`. A loaded explainer needs only the model.

        `person` says whose each row is. Each person's first row is then used, and the guarantee is
        for whole persons. If `X` has an ID that repeats, give that or else `per_row=True`. `y` only
        names the classes of a model that numbers them.
        """
        if self.saved is not None:
            return self._fit_saved(self.saved, model, decision)
        what = "the training data"
        rows = X if isinstance(X, pd.DataFrame) else stability.widened(as_frame(X, what))
        labels = None if y is None else as_labels(y, len(rows), what)
        units = np.arange(len(rows))
        if person is not None:
            if per_row:
                raise InputError("Give either person or per_row, not both.")
            if np.shape(person) != (len(rows),) or pd.isna(np.asarray(person)).any():
                raise InputError("Give one person for each row of the training data.")
            units = pd.factorize(np.asarray(person))[0]
        first = ~pd.Index(units).duplicated()
        declared = self._declared_kinds(rows, categorical)
        public = self.public.categories
        is_given = isinstance(model, Model)
        if not is_given:
            labels, rule = None if labels is None else labels[first], decision or Decision()
            model = wrap(
                model, rows[first], declared, rule, labels, categories=public, private=True
            )
        if person is None and not per_row and self.unit == "row":
            stability.check_unit(rows, named_levels(rows), model.schema.columns)
        rows = model.schema.select(rows, what)
        if not is_given:
            always_text = [n for n in rows if stability.is_list_of_text(public.get(str(n), ()))]
            stability.check_text(rows.drop(columns=always_text), units, what)
            stability.check_kinds(model.schema, rows, declared, units, what)
            kinds = stability.number_kinds(model.schema, rows)
            model.schema = stability.with_number_kinds(model.schema, kinds, declared)
        self.check_settings(model.schema, rows)
        return self._fit_rows(model, rows[first], self.unit if person is None else "person")

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        return self._fit_rows(model, rows, self.unit)

    def check_settings(self, schema: Schema, rows: pd.DataFrame) -> None:
        """Refuse settings that do not suit the columns, before anything is spent."""
        self._name_positions(schema)
        check_public(schema, self.public)
        profile, values = Profile.with_values(self._aimed(schema), rows)
        CompiledConstraints(self.constraints, profile, values[:0], rows.dtypes.tolist())

    def _fit_saved(self, saved: PrivateState, model: Any, decision: Decision | None) -> Self:
        rows = self.synthetic_rows
        if not isinstance(model, Model):
            rule = decision or saved.decision
            rule = rule.model_copy(
                update={
                    "classes": rule.classes or saved.classes,
                    "outputs": rule.outputs or saved.decision.outputs,
                }
            )
            kinds = {str(each.name): each.kind for each in saved.columns} | self.constraints.kinds
            model = wrap(
                model, rows, kinds, rule, categories=self.public.categories, synthetic=True
            )
        return self._fit_rows(model, rows, self.unit)

    def _fit_rows(self, model: Model, rows: pd.DataFrame, unit: Unit) -> Self:
        """`rows` has one for each unit."""
        self._name_positions(model.schema)
        if self.saved is None:
            self._spend(model, rows, unit)
        _check_columns(self.learnt.columns, model.schema)
        synthetic = self.synthetic_rows[list(model.schema.columns)]
        # The model keeps ordinary rows to try odd values in. Those must be synthetic too.
        return super().fit_checked(model.knowing(synthetic), synthetic, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that holds private outputs and settings only."""
        from counterleak.explainers.private.saving import save

        save(self, self._model if self.is_fitted else None, Path(path))

    def _spend(self, model: Model, rows: pd.DataFrame, unit: Unit) -> None:
        schema, budget = model.schema, Budget(self.table_share * rho_for(self.epsilon))
        try:
            table = synthesise(budget, schema, rows, self.public)
            columns = tuple(
                Column.of(rows[name], kind, marginal)
                for name, kind, marginal in zip(
                    schema.columns, schema.kinds, table.marginals, strict=True
                )
            )
        except BaseException:
            self._count_earlier(budget.spends, unit)
            raise
        if self.has_learnt:
            self._count_earlier(self._learnt.spends, self._unit)
        self._unit = unit
        self._learnt: PrivateState = PrivateState(
            columns=columns,
            classes=schema.classes,
            decision=model.rule,
            table=table,
            spends=budget.spends,
        )

    def _count_earlier(self, spends: tuple[Spend, ...], unit: Unit) -> None:
        if spends:
            self._earlier += spends
            self._earlier_units |= {unit}


def _check_columns(columns: Sequence[Column], schema: Schema) -> None:
    ours: set[tuple[Hashable, bool]] = {(each.name, each.kind == "categorical") for each in columns}
    if odd := ours ^ set(zip(schema.columns, schema.categorical.tolist(), strict=True)):
        raise InputError(
            "The saved explainer and the model do not have the same features, of the same kinds: "
            f"{listed(sorted({str(name) for name, _ in odd}))}."
        )


def _one_hot(members: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Leave one member set in each row. The members were drawn as separate columns."""
    on = (members == 1).to_numpy()
    shares = on.mean(axis=0) + 1e-9
    # A member that is set wins. Failing that, they are drawn by their shares.
    chosen = (1e3 * on + np.log(shares) - np.log(-np.log(rng.random(on.shape)))).argmax(axis=1)
    # Shares that fall well short of 1 mean that a first category was dropped.
    chosen[~on.any(axis=1) & (shares.sum() < 0.9)] = -1
    cells = chosen[:, None] == np.arange(on.shape[1])
    return pd.DataFrame(cells, columns=members.columns).astype(members.dtypes)
