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

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like, none_columns
from counterleak.core.errors import InputError, listed
from counterleak.core.results.privacy import Privacy, Spend, Unit
from counterleak.core.schema import Schema
from counterleak.core.types import Ints
from counterleak.explainers.base import Explainer
from counterleak.explainers.learnt import Column, Learnt
from counterleak.models.model import Model
from counterleak.models.private_network import PrivateModel
from counterleak.privacy.accounting import check_epsilon, rho_for, total
from counterleak.privacy.budget import Budget
from counterleak.privacy.synthesis import Public, synthesise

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

    # The share of the budget that the synthetic table gets.
    table_share: ClassVar[float] = 1.0

    epsilon: float = 1.0
    bounds: Mapping[Any, tuple[float, float]] | None = field(default=None, kw_only=True, repr=False)
    public_categories: Mapping[Any, Sequence[Any]] | None = field(
        default=None, kw_only=True, repr=False
    )
    unit: Unit = field(default="row", kw_only=True, repr=False)
    saved: Learnt | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_epsilon(self.epsilon)
        self._earlier: tuple[Spend, ...] = ()
        _ = self.public

    @property
    def public(self) -> Public:
        return Public.parse(self.bounds or {}, self.public_categories or {})

    @property
    def has_learnt(self) -> bool:
        return self.saved is not None or hasattr(self, "_learnt")

    @property
    def learnt(self) -> Learnt:
        if not self.has_learnt:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        return self.saved or self._learnt

    @property
    def privacy(self) -> Privacy:
        """The guarantee for everything that this object has answered, over all its fits."""
        spends = (*self._earlier, *self.learnt.spends)
        model = self._model if self.is_fitted else None
        if isinstance(model, PrivateModel):
            spends = (*model.spends, *spends)
            return Privacy(*total(spends), self.unit, "model and explanations", spends)
        return Privacy(*total(spends), self.unit, "explanations", spends)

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

    def fresh(self) -> Self:
        """An unfitted explainer with the same settings."""
        return replace(self, saved=None)

    def fit(
        self,
        model: Any,
        X: Any = None,
        y: Any = None,
        *,
        decision: Decision | None = None,
        categorical: Iterable[Any] = (),
        person: Any = None,
    ) -> Self:
        """Spend the budget on the rows `X`. A loaded explainer needs only the model.

        `person` says whose each row is. Each person's first row is then used, and the guarantee is
        for whole persons. `y` only names the classes of a model that numbers them.
        """
        if self.saved is not None:
            known = [each.name for each in self.saved.columns if each.kind == "categorical"]
            rule = decision or self.saved.decision
            rule = rule.model_copy(update={"classes": rule.classes or self.saved.classes})
            return super().fit(model, self.synthetic_rows, decision=rule, categorical=known)
        if person is not None:
            if np.shape(person) != np.shape(X)[:1] or pd.isna(person).any():
                raise InputError("Give one person for each row of the training data.")
            first, self.unit = ~pd.Index(person).duplicated(), "person"
            X, y = X[first], None if y is None else np.asarray(y)[first]
        return super().fit(model, X, y, decision=decision, categorical=categorical)

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        if self.is_fitted and self.saved is None:
            self._earlier += self.learnt.spends
        if self.saved is None:
            self._learnt = self._spend(model, rows)
        _check_columns(self.learnt.columns, model.schema)
        synthetic = self.synthetic_rows[list(model.schema.columns)]
        # The model keeps a profile and one row to try odd values in. Those must be synthetic too.
        return super().fit_checked(model.knowing(synthetic), synthetic, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that holds private outputs and settings only."""
        from counterleak.explainers.saving import save

        save(self, self._model if self.is_fitted else None, Path(path))

    def _spend(self, model: Model, rows: pd.DataFrame) -> Learnt:
        schema, public = model.schema, self.public
        budget = Budget(self.table_share * rho_for(self.epsilon))
        table = synthesise(budget, schema, rows, public)
        # Only where the table has gaps: a single row's must not show.
        nones = {
            name
            for name in none_columns(rows)
            if table.marginals[schema.columns.index(name)].shares[-1]
        }
        columns = tuple(
            Column.of(name, kind, dtype, name in nones)
            for name, kind, dtype in zip(schema.columns, schema.kinds, rows.dtypes, strict=True)
        )
        return Learnt(
            columns=columns,
            classes=schema.classes,
            decision=model.rule,
            table=table,
            spends=budget.spends,
        )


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
