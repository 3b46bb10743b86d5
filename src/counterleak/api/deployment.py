"""A model with its fitted explainer, ready to answer people, and the budget that this spends."""

import copy
import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from counterleak.api.cleaning import Spellings, respell, usual_spellings
from counterleak.api.data import Table
from counterleak.api.features import account, column_notes
from counterleak.api.inputs import ModelSource
from counterleak.api.training import fit_stand_in, is_private, stand_in_schema
from counterleak.config import Config
from counterleak.core.errors import InputError
from counterleak.core.randomness import stream
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer, saving
from counterleak.explainers.private import PrivateExplainer
from counterleak.models.model import Model
from counterleak.models.signature import label_positions, schema_for
from counterleak.privacy import ledger
from counterleak.privacy.accounting import total
from counterleak.report import wording


def warn(message: str) -> None:
    """The default notice. Unless logging is set up otherwise, it goes to standard error."""
    logging.getLogger("counterleak").warning(message)


class Deployment:
    """Checks the model against the rows at once. Fits nothing until it is asked to."""

    def __init__(
        self,
        source: ModelSource,
        train: Table,
        config: Config,
        seed: int,
        progress: Progress,
        private: bool,
    ) -> None:
        self._source, self._config, self._seed, self._progress = source, config, seed, progress
        self._given, self._persons = None, train.persons
        # One row can decide which spelling is the commonest, and so respell many others. A private
        # fit therefore takes only the spellings that are the model's own.
        merges = not is_private(source.stand_in) if source.stand_in else not private
        self.spellings: Spellings
        if source.stand_in is None:
            self._given, self.spellings = source.bind(train, config, merges)
        else:
            self.spellings = usual_spellings(train.rows) if merges else {}
        given, train = train, replace(train, rows=respell(train.rows, self.spellings))
        if self._given is not None:
            self.schema = self._given.schema
        elif source.saved is not None:
            self.schema = schema_for(
                train.rows, config.kinds, source.saved.explainer.learnt.classes, config.decision
            )
        else:
            self.schema = stand_in_schema(train, config)
        self.rows = self.schema.select(train.rows, train.what)
        # What the user should be told of the columns.
        self.notes = column_notes(*account(given, source, self.schema.columns, merges=merges))
        self._labels = None
        if train.labels is not None:
            self._labels = label_positions(train.labels, self.schema.classes, train.what)
        self._first = np.ones(len(self.rows), bool)
        if train.persons is not None:
            self._first = ~pd.Index(train.person_names()).duplicated()

    def fitted(
        self, explainer: Explainer, saved: saving.Saved | None = None
    ) -> tuple[Model, Explainer]:
        """`saved` may hold a private model, which is then not trained again."""
        model = self._model(saved or self._source.saved)
        rows, labels = self.rows, self._labels
        if isinstance(explainer, PrivateExplainer):
            rows, labels = rows[self._first], None
        return model, copy.copy(explainer).fit_checked(model, rows, labels)

    def kept(
        self, explainer: PrivateExplainer, path: Path, notify: Notify
    ) -> tuple[Model, PrivateExplainer]:
        """Spend the budget, record that, and save what it bought."""
        ledger.Ledger.read(path.parent)
        model, fitted = self.fitted(self._with_unit(explainer))
        assert isinstance(fitted, PrivateExplainer)
        # The ledger goes first: a crash between the two must not leave a fit uncounted.
        privacy, columns = fitted.privacy, self.schema.columns
        fits = ledger.record(path.parent, fitted.spec, columns, privacy.ledger).about(columns)
        fitted.save(path)
        notify(f"Saved {fitted.spec} to {path}. {wording.guarantee(privacy)}")
        if len(fits) > 1:
            epsilon, delta = total([spend for fit in fits for spend in fit.spends])
            notify(
                f"{path.parent / ledger.NAME} now lists {len(fits)} fits on such rows, and "
                f"together they cost epsilon {epsilon:.2f} at delta {delta:g}."
            )
        return model, fitted

    def reused(
        self, explainer: PrivateExplainer, folder: Path, refit: bool, notify: Notify
    ) -> tuple[Model, PrivateExplainer]:
        """Fit once for these features, and from then on load the result."""
        names = hashlib.sha256(repr(sorted(map(str, self.schema.columns))).encode()).hexdigest()
        path, explainer = (
            folder / f"counterleak-{explainer.name}-{names[:8]}.json",
            self._with_unit(explainer),
        )
        if refit or not path.exists():
            return self.kept(explainer, path, notify)
        saved = saving.read(path)
        theirs, wants_model = saved.explainer, is_private(self._source.stand_in)
        if (theirs.epsilon, theirs.unit) != (
            explainer.epsilon,
            explainer.unit,
        ) or wants_model > saved.has_model:
            raise InputError(
                f"{path} has other settings (epsilon {theirs.epsilon:g} per {theirs.unit}); "
                "use those, or add --refit to spend the budget again."
            )
        model, fitted = self.fitted(
            replace(explainer, saved=theirs.saved), saved if wants_model else None
        )
        assert isinstance(fitted, PrivateExplainer)
        notify(f"Reused {path}, at no further cost. {wording.guarantee(fitted.privacy)}")
        return model, fitted

    def _with_unit(self, explainer: PrivateExplainer) -> PrivateExplainer:
        return explainer if self._persons is None else replace(explainer, unit="person")

    def _model(self, saved: saving.Saved | None) -> Model:
        spec, config = self._source.stand_in, self._config
        if self._given is not None:
            return self._given
        if saved is not None and saved.has_model and is_private(spec):
            return saved.model(self.schema, config.decision)
        assert spec is not None
        assert self._labels is not None
        used = self._first | (not is_private(spec))
        self._progress(f"Fitting a stand-in {spec} on {used.sum():,} rows")
        rng = stream(self._seed, "model")
        return fit_stand_in(spec, self.schema, config, self.rows[used], self._labels[used], rng)
