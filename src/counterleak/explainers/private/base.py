"""The base class of private explainers, which read training rows only through mechanisms.

Whatever an ordinary explainer measures from the training rows (ranges, scales, categories,
precision, missing values) these measure from a synthetic table. So every answer is post-processing.
"""

import logging
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from counterleak.config import is_list_of_text
from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError, listed
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Ints, Notify
from counterleak.explainers.base import Explainer
from counterleak.explainers.private.hidden import balanced, filled
from counterleak.explainers.private.state import (
    Column,
    PrivateState,
    SavedFile,
    SavedModel,
    Weights,
)
from counterleak.models.adapters import adapted
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.inspection import learnt_categories
from counterleak.models.model import Model
from counterleak.models.wrapping import wrap
from counterleak.privacy.accounting import check_epsilon, rho_for, total
from counterleak.privacy.budget import Budget
from counterleak.privacy.results import Privacy, Spend, Unit
from counterleak.privacy.synthesis import Public, check_public, synthesise
from counterleak.tables import stability
from counterleak.tables.frames import as_frame, as_labels
from counterleak.tables.identifiers import named_levels

SYNTHETIC_ROWS = 20_000
# Every private explainer by name, so that a saved file can be loaded as the class that wrote it.
SAVEABLE: dict[str, type["PrivateExplainer"]] = {}


@dataclass(eq=False, repr=False)
class PrivateExplainer(Explainer):
    """The base class of differentially private explainers. `_learn` gets synthetic rows.

    Parameters
    ----------
    epsilon : float, default=1.0
        The privacy budget of one fit, at a delta of 1e-5. A smaller value is more private.
        Each fit spends it again.
    bounds : dict, optional
        A lowest and highest value that anyone may know, by column.
    public_categories : dict, optional
        Categories that anyone may know, by column.
    unit : {"row", "person"}, default="row"
        The privacy unit. "person" promises that no two training rows belong to one person.
        If some do, pass ``person`` to `fit` instead.
    saved : PrivateState, optional
        The result of an earlier fit, which `load` sets. With it, `fit` reads no training row
        and spends nothing.

    Attributes
    ----------
    synthetic_rows : DataFrame
        Rows drawn from the private synthetic table. Using them costs no further privacy.
    hidden_columns : tuple
        The columns in which no value stood out from the noise, as happens with few rows. Answers
        leave them unchanged, and `synthetic_rows` has only missing values there.
    """

    is_private = True
    # The share of the budget that the synthetic table gets. DP-SGD gets any rest.
    table_share: ClassVar[float] = 1.0

    epsilon: float = 1.0
    _: KW_ONLY
    bounds: Mapping[Any, tuple[float, float]] | None = field(default=None, repr=False)
    public_categories: Mapping[Any, Sequence[Any]] | None = field(default=None, repr=False)
    unit: Unit = field(default="row", repr=False)
    saved: PrivateState | None = field(default=None, repr=False)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            SAVEABLE.setdefault(cls.name, cls)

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
        """The bounds and categories that the user has declared public."""
        stated = Public.parse(self.bounds or {}, self.public_categories or {})
        return stated.renamed(self._positions)

    @property
    def has_learnt(self) -> bool:
        """Whether there is a synthetic table, from a fit or from a saved file."""
        return self.saved is not None or hasattr(self, "_learnt")

    @property
    def learnt(self) -> PrivateState:
        """The outputs of the privacy mechanisms in the last fit."""
        if not self.has_learnt:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        return self.saved or self._learnt

    @property
    def privacy(self) -> Privacy:
        """The guarantee for everything that this object has answered, over all its fits."""
        spends = (*self._earlier, *self.learnt.spends)
        unit = "row" if "row" in self._earlier_units else self._unit
        if self.is_fitted and isinstance(model := self._model, PrivateModel):
            spends = (*model.spends, *spends)
            return Privacy(*total(spends), unit, "model and explanations", spends)
        return Privacy(*total(spends), unit, "explanations", spends)

    @property
    def model(self) -> Model:
        """The model that is explained, in a form that holds only synthetic rows."""
        return self._model

    @property
    def synthetic_rows(self) -> pd.DataFrame:
        """Rows drawn from the private synthetic table, the same on every call."""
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

    @property
    def hidden_columns(self) -> tuple[Hashable, ...]:
        """The columns that the noise has hidden, which answers leave unchanged."""
        return tuple(each.name for each in self.learnt.hidden)

    def report_hidden(self, notify: Notify) -> None:
        """Give `notify` a notice that names the hidden columns, if there are any."""
        if names := self.hidden_columns:
            notify(
                f"Answers leave {listed(names)} unchanged, because too few rows share a value or "
                "a range there to stand out from the privacy noise. To use such a column, declare "
                "its public categories or bounds in the config, and fit with --refit."
            )

    def scorable_rows(
        self, categories: Mapping[Any, Iterable[Any]], check: Callable[[pd.DataFrame], object]
    ) -> pd.DataFrame:
        """Return the synthetic rows, with filler that passes `check` in the hidden columns.

        `categories` are those that the model lists. Lists that the user has declared come first.
        """
        own = {str(name): list(each) for name, each in categories.items()}
        lists = own | self.constraints.categories | self.public.categories
        # Bounds that were declared after the fit still say what the model accepts.
        for name, ends in self.public.bounds.items():
            lists[name] = [round(sum(ends) / 2)] if ends[1] - ends[0] >= 1 else [sum(ends) / 2]
        return filled(self.synthetic_rows, self.learnt.hidden, lists, check)

    def clone(self) -> Self:
        # A saved explainer's unit describes the rows of its own fit, and not those of the next.
        return replace(self, saved=None, unit=self.unit if self.saved is None else "row")

    def per_person(self) -> Self:
        return self if self.has_learnt else replace(self, unit="person")

    def policy_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return synthetic rows with the columns of `rows`, which a policy must not read."""
        return (self._scorable if self.is_fitted else self.synthetic_rows)[list(rows.columns)]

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
        """Spend the privacy budget on the training rows. A loaded explainer needs only the model.

        Parameters
        ----------
        model : estimator or callable
            A fitted scikit-learn, XGBoost, LightGBM, CatBoost or PyTorch model, an ONNX Runtime
            session, or a function from a frame to probabilities or classes.
        X : DataFrame or array of shape (n_rows, n_features), optional
            The training rows. A loaded explainer does not read them.
        y : array-like of shape (n_rows,), optional
            Their true classes, used only to name the classes of a model that numbers them.
        decision : Decision, optional
            A threshold, a favourable class, or names for the model's outputs.
        categorical : list of str, optional
            Columns that hold categories, although neither their dtype nor the model says so.
        person : array-like of shape (n_rows,), optional
            The person that each row belongs to. Each person's first row is used, and the
            guarantee covers whole persons.
        per_row : bool, default=False
            Accept a guarantee for single rows, although `X` has an ID column that repeats.

        Returns
        -------
        self
            The fitted explainer.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import PrivateNice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = PrivateNice(epsilon=5).fit(lambda rows: rows.income >= 50, X)
        >>> round(explainer.privacy.epsilon)
        5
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
                raise InputError(
                    "person must have one value for each training row, with none missing."
                )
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
            always_text = [n for n in rows if is_list_of_text(public.get(str(n), ()))]
            stability.check_text(rows.drop(columns=always_text), units, what)
            stability.check_kinds(model.schema, rows, declared, units, what)
            kinds = stability.number_kinds(model.schema, rows)
            model.schema = stability.with_number_kinds(model.schema, kinds, declared)
        self.check_settings(model.schema, rows)
        self._fit_rows(model, rows[first], self.unit if person is None else "person")
        self.report_hidden(logging.getLogger("counterleak").warning)
        return self

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        return self._fit_rows(model, rows, self.unit)

    def check_settings(self, schema: Schema, rows: pd.DataFrame) -> None:
        """Refuse settings that do not suit the columns, before anything is spent."""
        self._name_positions(schema)
        check_public(schema, self.public)
        profile, values = Profile.with_values(self._with_wanted_class(schema), rows)
        CompiledConstraints(self.constraints, profile, values[:0], rows.dtypes.tolist())

    def _fit_saved(self, saved: PrivateState, model: Any, decision: Decision | None) -> Self:
        if not isinstance(model, Model):
            rule = decision or saved.decision
            classes, outputs = rule.classes or saved.classes, rule.outputs or saved.decision.outputs
            rule = rule.model_copy(update={"classes": classes, "outputs": outputs})
            kinds = {str(each.name): each.kind for each in saved.columns} | self.constraints.kinds
            estimator, public = adapted(model), self.public.categories

            def wrapped(rows: pd.DataFrame) -> Model:
                return wrap(estimator, rows, kinds, rule, categories=public, synthetic=True)

            model = wrapped(self.scorable_rows(learnt_categories(estimator), wrapped))
        return self._fit_rows(model, pd.DataFrame(), self.unit)

    def _fit_rows(self, model: Model, rows: pd.DataFrame, unit: Unit) -> Self:
        """Fit on `rows`, which hold one row for each privacy unit."""
        self._name_positions(model.schema)
        if self.saved is None:
            self._spend(model, rows, unit)
        _check_columns(self.learnt.columns, model.schema)
        names = list(model.schema.columns)
        lists = {name: each.values() for name, each in model.spellings.items()}

        def check(some: pd.DataFrame) -> None:
            if (model.with_reference_rows(some[names]).predict(some[names]).classes < 0).all():
                raise InputError("It gives no probabilities.")

        synthetic = self.scorable_rows(lists, check)[names]
        declared = {*self.public.bounds, *(n for group in self.constraints.one_hot for n in group)}
        if numbers := [
            each.name
            for each in self.learnt.hidden
            if each.kind != "categorical" and str(each.name) not in declared
        ]:
            synthetic = balanced(synthetic, numbers, model.with_reference_rows(synthetic))
        self._scorable = synthetic
        # A model keeps a few rows in which to test unusual values. They must be synthetic too.
        return super().fit_checked(model.with_reference_rows(synthetic), synthetic, None)

    def _enforced_constraints(self) -> Constraints:
        stated = self.constraints
        frozen = dict.fromkeys((*stated.frozen, *map(str, self.hidden_columns)))
        return stated.model_copy(update={"frozen": tuple(frozen)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that holds only the parameters and the private outputs of the fit.

        Parameters
        ----------
        path : str or path-like
            The file to write. `counterleak.explainers.load` reads it.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import PrivateNice
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = PrivateNice(epsilon=5).fit(lambda rows: rows.income >= 50, X)
        >>> explainer.save("private.json")
        """
        self.content().write(Path(path))

    def content(self) -> SavedFile:
        """Return what `save` writes."""
        learnt, network = self.learnt, None
        if self.is_fitted:
            # A saved table may have been given another model or decision rule since its fit.
            model = self._model
            update = {"decision": model.rule, "classes": model.schema.classes}
            learnt = learnt.model_copy(update=update)
        if odd := [
            column.name
            for column, marginal in zip(learnt.columns, learnt.table.marginals, strict=True)
            if not all(isinstance(each, str | int | float) for each in marginal.categories)
        ]:
            raise InputError(
                f"The categories of {listed(odd)} cannot be saved; make them text or numbers."
            )
        if self.is_fitted and isinstance(model := self._model, PrivateModel):
            weights = Weights.of(model.layers)
            network = SavedModel(table=model.table, spends=model.spends, network=weights)
        return SavedFile(
            format=1,
            explainer=self.spec,
            seed=self.seed,
            unit=self._unit,
            constraints=self.constraints,
            public=self.public,
            learnt=learnt,
            model=network,
        )

    def _discard_fit(self, changed: Self) -> None:
        if self.saved is None or changed.saved is not self.saved:
            if self.has_learnt:
                self._count_earlier(self.learnt.spends, self._unit)
            vars(self).pop("_learnt", None)
            self._unit = changed.unit
        elif (changed.epsilon, changed.unit) != (self.epsilon, self.unit):
            raise InputError(
                "A saved explainer keeps its epsilon and unit; also set saved=None to fit anew."
            )
        super()._discard_fit(changed)

    def _spend(self, model: Model, rows: pd.DataFrame, unit: Unit) -> None:
        """Learn the synthetic table. A fit that fails still counts what it has spent."""
        schema, budget = model.schema, Budget(self.table_share * rho_for(self.epsilon))
        try:
            table = synthesise(budget, schema, rows, self.public, True, self.constraints.codes)
            described = zip(schema.columns, schema.kinds, table.marginals, strict=True)
            columns = tuple(Column.of(rows[name], kind, each) for name, kind, each in described)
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
            f"{listed(sorted({str(name) for name, _ in odd}))}; give the model it was fitted with, "
            "or fit with --refit."
        )


def _one_hot(group: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Leave one column of the group set in each row. The columns were drawn separately."""
    on = (group == 1).to_numpy()
    shares = on.mean(axis=0) + 1e-9
    # Choose a column that is set. If none is, draw one in proportion to the shares.
    chosen = (1e3 * on + np.log(shares) - np.log(-np.log(rng.random(on.shape)))).argmax(axis=1)
    # Shares that fall well short of 1 mean that a first category was dropped.
    chosen[~on.any(axis=1) & (shares.sum() < 0.9)] = -1
    cells = chosen[:, None] == np.arange(on.shape[1])
    return pd.DataFrame(cells, columns=group.columns).astype(group.dtypes)
