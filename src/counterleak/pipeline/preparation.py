"""Turn a loaded training table into a schema, rows that the model can read, and the model."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.random import stream
from counterleak.core.schema import Kind, Schema, class_name
from counterleak.core.specs import parse_spec
from counterleak.core.types import Ints, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.explainers.private.saving import Saved
from counterleak.models.builtin import fit_builtin
from counterleak.models.builtin.dp_mlp import DpMlp
from counterleak.models.cloning import Learner
from counterleak.models.model import Model
from counterleak.models.signature import classes_in, label_positions, schema_for
from counterleak.pipeline.model_source import ModelSource, is_private
from counterleak.pipeline.training import sorted_columns
from counterleak.tables import stability
from counterleak.tables.categories import Spellings, respell, spellings_of, training_spellings
from counterleak.tables.column_types import is_borderline, kinds_of
from counterleak.tables.table import Table, merged_labels

# A private fit publishes the names of the classes. A rarer label must be declared to be one.
_LEAST_PER_CLASS = 10


class PreparedTraining:
    """The training rows, checked against the model. Nothing is fitted by the constructor.

    Parameters
    ----------
    private : bool
        Whether the rows are for a private fit. Each cell is then prepared without a look at any
        other row.
    synthetic : bool
        Whether the rows are a saved explainer's synthetic table.
    known : Spellings
        Spellings of categories that anyone may know, besides those in the config.
    """

    def __init__(
        self,
        source: ModelSource,
        train: Table,
        config: Config,
        *,
        private: bool,
        synthetic: bool,
        known: Spellings,
    ) -> None:
        self.private = private
        if self.private and not synthetic and train.index is None:
            train = replace(train, rows=stability.widened(train.rows))
        self.source, self.config, self._loaded = source, config, train
        self._synthetic = synthetic
        self.given: Model | None = None
        public = {**known, **spellings_of(config.text_categories)} if self.private else {}
        if source.stand_in is None:
            bound = train
            if self.private and train.persons is not None:
                labels = None if train.labels is None else self._labels_of_units()
                bound = replace(train.take(train.first_rows), labels=labels)
            self.given, self.spellings = source.bind(bound, config, self.private, synthetic, public)
            schema = self.given.schema
        else:
            self.spellings = training_spellings(train.rows, public, self.private)
            schema = self._stand_in_schema()
        self.schema = schema
        self.train = self.prepared(train)
        self.rows = schema.select(self.train.rows, train.what)
        if self.private:
            self.adopt_kinds(stability.number_kinds(schema, self.rows))
        self.labels = None
        if self.train.labels is not None:
            self.labels = label_positions(self.train.labels, schema.classes, train.what)

    def adopt_kinds(self, kinds: Mapping[Any, Kind]) -> None:
        """Take from `kinds` which numbers are whole, unless the config says."""
        self.schema = stability.with_number_kinds(self.schema, kinds, self.config.kinds)
        if self.given is not None:
            self.given.schema = self.schema

    def prepared(self, table: Table) -> Table:
        """Return the features and labels of any table, spelt as the model has them."""
        table = table.spelt_like(self._loaded, self.schema.columns, self.spellings, self.private)
        if self.private and table.raw_labels is not None:
            classes = spellings_of({0: self.schema.classes})
            table = replace(table, labels=respell(table.raw_labels.to_frame(0), classes)[0])
        return table

    def check_stable(self) -> None:
        """Refuse to publish a schema that one row, or one person, decides."""
        if not self.private or self._synthetic:
            return
        train, config = self._loaded, self.config
        always_text = {*self.source.text_columns, *config.text_categories}
        columns = dict(train.judged.items()) | dict(train.only(self.schema.columns).rows.items())
        self._check_classes()
        if self.source.stand_in and train.raw_labels is not None:
            columns[train.raw_labels.name or "the target"] = train.raw_labels
        unsettled = {name: each for name, each in columns.items() if name not in always_text}
        stability.check_text(pd.DataFrame(unsettled), train.units, train.what)
        stability.check_kinds(self.schema, self.rows, config.kinds, train.units, train.what)
        for name, column in train.judged[train.first_rows].items():
            if is_borderline(name, column):
                raise stability.unstable(
                    f"whether column {name!r} of {train.what} is a feature",
                    "declare its kind in the config, or set feature = false there",
                )

    def check_unit(self) -> None:
        """Ask which unit is meant, if an ID repeats and no column says whose each row is."""
        train = self._loaded
        if train.persons is None:
            stability.check_unit(train.all_columns, train.levels, self.schema.columns)

    @property
    def private_stand_in(self) -> DpMlp | None:
        """The private model that `model` would train, which spends budget."""
        if self.source.saved is not None or not self.source.is_private:
            return None
        return _dp_mlp(self.source.stand_in)

    def model(self, seed: int, progress: Progress, positions: Ints | None = None) -> Model:
        """Return the given or saved model, or fit a stand-in on the rows at `positions`."""
        if self.given is not None:
            return self.given
        if self.source.saved is not None:
            return self.saved_model(self.source.saved)
        assert self.labels is not None
        used = np.arange(len(self.rows)) if positions is None else positions
        if self.private_stand_in:
            used = used[~pd.Index(self._loaded.units[used]).duplicated()]
        progress(f"Fitting a stand-in {self.source.stand_in} on {len(used):,} rows")
        model = self.learner(self.rows.iloc[used], self.labels[used], stream(seed, "model"))
        model.spellings = self.spellings
        return model

    def saved_model(self, saved: Saved) -> Model:
        """Return the private model that was saved with an explainer."""
        model = saved.model(self.schema, self.config.decision)
        model.spellings = self.spellings
        return model

    @property
    def learner(self) -> Learner:
        """A function that fits the stand-in on any rows, and holds none itself."""
        assert self.source.stand_in is not None
        return partial(_fit_stand_in, self.source.stand_in, self.schema, self.config)

    def fit(self, explainer: Explainer, model: Model) -> Explainer:
        """Return a copy of an explainer that is not private, fitted on all the rows."""
        return copy.copy(explainer).fit_checked(model, self.rows, self.labels)

    def fit_private(self, explainer: PrivateExplainer, model: Model) -> PrivateExplainer:
        """Return a copy of a private explainer, fitted on one row for each privacy unit."""
        return copy.copy(explainer).fit_checked(model, self.unit_rows, None)

    @property
    def unit_rows(self) -> pd.DataFrame:
        """One row for each privacy unit."""
        return self.rows[self.train.first_rows]

    def _stand_in_schema(self) -> Schema:
        train, config = self._loaded, self.config
        if self.source.saved is None and train.labels is None:
            raise InputError(
                "Fitting a stand-in model needs labels; give a target column or y_train."
            )
        rows = respell(train.rows[sorted_columns(train.rows.columns)], self.spellings)
        kinds = kinds_of(rows, config.kinds, train.what)
        return schema_for(rows, kinds, self._stand_in_classes(), config.decision)

    def _stand_in_classes(self) -> tuple[str, ...]:
        train, declared = self._loaded, self.config.decision.classes
        if self.source.saved is not None:
            return self.source.saved.explainer.learnt.classes
        if self.private and declared:
            return tuple(sorted(set(map(class_name, declared))))
        labels = self._labels_of_units() if self.private else train.labels
        assert labels is not None
        # A report names the classes, so a rare label is left out, unless too few rows would remain.
        counts = labels.value_counts()
        units = train.units[train.first_rows] if self.private else train.units
        holders = pd.Series(units).groupby(labels.to_numpy(), sort=False).nunique()
        least = _LEAST_PER_CLASS if self.private else 2
        common = counts[counts.index.isin(holders.index[holders >= least])]
        is_enough = len(common) > 1 and common.sum() > 0.95 * len(labels)
        return classes_in(common.index.to_series() if is_enough else labels)

    def _labels_of_units(self, without: Hashable | None = None) -> pd.Series:
        """Return one label per unit, with spellings merged, as if the row `without` were absent."""
        assert self._loaded.raw_labels is not None
        labels = self._loaded.raw_labels[self._loaded.first_rows]
        return merged_labels(labels if without is None else labels.drop(index=without))

    def _check_classes(self) -> None:
        """Refuse labels from which one unit would decide which classes there are."""
        train, is_stand_in = self._loaded, self.source.stand_in is not None
        if self.source.saved is not None or train.raw_labels is None:
            return
        assert self.labels is not None
        if self.config.decision.classes:
            if is_stand_in and (unknown := self.labels < 0).any():
                raise InputError(
                    f"The label in row {unknown.argmax() + 1:,} of {train.what} is none of the "
                    "classes under [decision] in the config; correct it, or remove that row."
                )
            return
        labels, remedy = self._labels_of_units(), "list the classes under [decision] in the config"
        rare = labels.groupby(labels.to_numpy()).transform("size") < _LEAST_PER_CLASS
        if is_stand_in and rare.any():
            raise InputError(
                f"The label in row {labels.index[rare][0] + 1:,} of {train.what} belongs to fewer "
                f"than {_LEAST_PER_CLASS} rows or people, and a private fit would publish it; "
                f"correct it, or {remedy}."
            )
        # A tie between spellings goes to the one that comes first, so that row matters most.
        found = set(classes_in(labels))
        for row, label in train.raw_labels[train.first_rows].drop_duplicates().items():
            if class_name(label) in self.schema.classes:
                others = set(classes_in(self._labels_of_units(without=row)))
                if others - found or (is_stand_in and others != found):
                    raise stability.unstable("how a class is spelt", remedy)


def _dp_mlp(spec: str | None) -> DpMlp:
    return parse_spec(spec, {DpMlp.name: DpMlp}, "built-in model")


def _fit_stand_in(
    spec: str,
    schema: Schema,
    config: Config,
    rows: pd.DataFrame,
    labels: Ints,
    rng: np.random.Generator,
) -> Model:
    """Fit a built-in model, without the rows whose label is none of the classes."""
    rows, labels = rows[labels >= 0], labels[labels >= 0]
    if len(np.unique(labels)) < 2:
        raise InputError("Only one class is left in the training rows; the others are too rare.")
    if is_private(spec):
        return _dp_mlp(spec).fit(schema, rows, labels, config.decision, config.public, rng)
    return fit_builtin(spec, schema, rows, labels, config.decision, rng)
