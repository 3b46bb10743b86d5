"""Turn a model, the path of one or the name of a stand-in into the model to use."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from counterleak.config import Config
from counterleak.explainers.private.saving import Saved
from counterleak.models.adapters import Adapter, adapted
from counterleak.models.builtin import LEARNERS
from counterleak.models.builtin.dp_mlp import DpMlp
from counterleak.models.inspection import (
    encoded_columns,
    learnt_categories,
    needed_columns,
    recorded_columns,
    text_columns,
)
from counterleak.models.loading import import_estimator, is_importable, load_estimator
from counterleak.models.model import Model
from counterleak.models.wrapping import prepared, wrap
from counterleak.pipeline import provenance
from counterleak.pipeline.provenance import Input
from counterleak.tables.categories import Spellings, respell, training_spellings
from counterleak.tables.readers import TextColumns
from counterleak.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class ModelSource:
    """The user's classifier, or the name of the stand-in to fit in its place."""

    estimator: Any
    stand_in: str | None
    inputs: tuple[Input, ...] = ()
    # A saved explainer that brings its own private model.
    saved: Saved | None = None

    @property
    def name(self) -> str:
        kind = type(self.estimator).__name__
        return self.stand_in or str(getattr(self.estimator, "__name__", kind))

    @property
    def is_private(self) -> bool:
        return is_private(self.stand_in)

    @cached_property
    def _adapted(self) -> Any:
        return adapted(self.estimator)

    @property
    def recorded_columns(self) -> list[Hashable]:
        return recorded_columns(self._adapted)

    @property
    def is_adapted(self) -> bool:
        return isinstance(self._adapted, Adapter)

    @property
    def width(self) -> int | None:
        """The number of columns that the model reads, if it says."""
        return getattr(self._adapted, "n_features_in_", None)

    @cached_property
    def categories(self) -> dict[Hashable, list[Any]]:
        """The categories that the model's encoders list, by column."""
        return learnt_categories(self._adapted)

    @cached_property
    def text_columns(self) -> TextColumns:
        """The columns whose categories the model knows as text, even if they are all digits."""
        return {
            name: {each for each in self.categories.get(name, ()) if isinstance(each, str)}
            for name in text_columns(self._adapted)
        }

    def bind(
        self,
        train: Table,
        config: Config,
        private: bool = False,
        synthetic: bool = False,
        public: Spellings | None = None,
    ) -> tuple[Model, Spellings]:
        """Wrap the user's model over the columns that it needs, and find how it spells categories.

        For a `private` fit, only the model's own spellings and the `public` ones are used.
        """
        estimator = prepared(self._adapted, train.rows)
        spellings = dict(public or {})
        spellings |= encoded_columns(estimator, respell(train.rows, spellings))
        train = replace(train, rows=respell(train.rows, spellings))
        train = train.only(needed_columns(estimator, train.rows) or train.rows.columns)
        final = training_spellings(train.rows, spellings, private)
        model = wrap(
            estimator,
            respell(train.rows, final),
            config.kinds,
            config.decision,
            train.labels,
            categories=config.public.categories,
            private=private and not synthetic,
            synthetic=synthetic,
        )
        model.spellings = final
        return model, final


def is_private(stand_in: str | None) -> bool:
    """Tell whether a stand-in is trained with differential privacy."""
    return stand_in is not None and stand_in.startswith(DpMlp.name)


def is_stand_in(name: str) -> bool:
    """Tell whether `name` is that of a built-in model."""
    return name in LEARNERS or name.partition(":")[0] == DpMlp.name


def open_model(model: Any, trust_pickle: bool) -> ModelSource:
    """Load a model from a file or a module, or take an object or the name of a stand-in."""
    model = "mlp" if model is None else model
    if isinstance(model, str) and is_stand_in(model):
        return ModelSource(None, model)
    if not isinstance(model, str | os.PathLike):
        return ModelSource(model, None)
    if is_importable(str(model)):
        return ModelSource(import_estimator(str(model), trust_pickle), None)
    inputs = (provenance.of_file("model", Path(model)),)
    return ModelSource(load_estimator(Path(model), trust_pickle), None, inputs)
