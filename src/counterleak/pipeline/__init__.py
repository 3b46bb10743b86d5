"""The one way from a command's arguments to its tables, model, explainer and service.

`audit`, `compare`, `fit`, `explain` and `serve` all build a `Pipeline`, so an audit tests the same
rows, model and explainer that a deployment would use.
"""

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError
from counterleak.core.files import check_writable
from counterleak.core.random import secret_of
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.core.types import Ints, Notify, Progress
from counterleak.explainers import Explainer, Explanations
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.cloning import Learner, clone_learner
from counterleak.models.model import Model
from counterleak.pipeline import conversion
from counterleak.pipeline.arguments import ConfigSource, open_config, quiet
from counterleak.pipeline.explainer_source import ExplainerChoice, ExplainerSource, choose_explainer
from counterleak.pipeline.model_source import open_model
from counterleak.pipeline.preparation import PreparedTraining
from counterleak.pipeline.secret import with_secret
from counterleak.pipeline.storage import PrivateFits, save_converted
from counterleak.pipeline.training import (
    UNREAD,
    account,
    column_notes,
    load_training,
    text_columns_of,
)
from counterleak.serving.codec import JsonCodec
from counterleak.serving.policies import Policy, build_service, with_shaping
from counterleak.serving.policies.probabilities import apply_policies
from counterleak.tables.categories import Spellings, speller, spellings_of
from counterleak.tables.queries import load_queries
from counterleak.tables.table import Data, Table, TableSource, load_table

DEFAULT_EXPLAINER = "recourse"


class Pipeline:
    """A command's config, model and explainer, and the tables that they are fitted on.

    The constructor opens the config, the model and the explainer. The tables are read when they are
    first used, and privacy budget is spent only by `fit` and `save`.

    Parameters
    ----------
    model : estimator, function, path, str or None
        The user's model, or the name of a stand-in. None means the default stand-in.
    data : Data
        Where the tables are, and what their columns mean.
    config : Config, dict, path or None
        The settings. `self.config` has the explainers' own kinds and categories added.
    explainer : str, path or Explainer, optional
        The explainer. If it was saved with a private model, that replaces the default stand-in.
    candidates : sequence of str, path or Explainer
        Explainers to compare on one model, in place of `explainer`.
    from_file : Path, optional
        A saved explainer whose table, and whose settings where no others are given, are used.
    auditing : bool
        Whether to read the real training rows even where a saved explainer needs none.
    """

    # What `fit` leaves behind. The rows are those that the explainer answers from, which for a
    # private explainer are synthetic.
    model: Model
    explainer: Explainer
    # The file in the working folder that holds the table of a private explainer given by its spec.
    explainer_file: Path | None = None
    _rows: pd.DataFrame
    _policies: tuple[Policy, ...]

    def __init__(
        self,
        model: object,
        data: Data,
        config: ConfigSource,
        explainer: ExplainerSource | None = None,
        *,
        candidates: Sequence[ExplainerSource] = (),
        from_file: Path | None = None,
        auditing: bool = False,
        seed: int = 0,
        trust_pickle: bool = False,
        progress: Progress | None = None,
    ) -> None:
        self.data, self.seed, self.progress = data, seed, progress or quiet
        self.config = open_config(config, data.encoding)
        by_person = data.person is not None
        self.chosen: tuple[ExplainerChoice, ...]
        if from_file is None:
            given = candidates if explainer is None else [explainer]
            self.chosen = tuple(
                choose_explainer(one, self.config, seed, by_person) for one in given
            )
        else:
            self.chosen = (
                conversion.converted(from_file, explainer, self.config, seed, by_person),
            )
            # The config's rule is part of the converted explainer's now.
            self.config = self.config.model_copy(update={"decision": Decision()})
        for each in self.chosen:
            self.config = each.merged_config(self.config)
        self.source = open_model(model, trust_pickle)
        self._private: PrivateExplainer | None = None
        if explainer is not None or from_file is not None:
            self.source = self.chosen[0].model_source(self.source, is_default=model is None)
            self._private = None if auditing else self.chosen[0].private
        # Only a stand-in that has yet to be fitted needs real rows beside a saved explainer.
        self._state = self._private.saved if self._private else None
        self._is_synthetic = bool(self._state and (self.source.saved or not self.source.stand_in))
        if self._state and self._is_synthetic:
            rule = self.config.decision.model_copy(update={"classes": self._state.classes})
            self.config = self.config.model_copy(update={"decision": rule})

    @property
    def is_private(self) -> bool:
        """Whether the rows are prepared for a private explainer or a private stand-in."""
        return any(each.private for each in self.chosen) or self.source.is_private

    @cached_property
    def train(self) -> Table:
        """The training table as it was read, with only the columns that may be features."""
        if self._private and self._is_synthetic:
            return self.synthetic_table(self._private)
        if self.data.X_train is None:
            raise InputError(
                "Give the training rows (X_train), or else a saved explainer and its model."
            )
        return load_training(self.source, self.data, self.config)

    def synthetic_table(self, explainer: PrivateExplainer) -> Table:
        """Return a saved explainer's synthetic rows, in a form that the model can score."""

        def table(rows: pd.DataFrame) -> Table:
            return Table(rows, None, "the saved explainer", None)

        def check(rows: pd.DataFrame) -> None:
            if self.source.stand_in is None:
                self.source.bind(table(rows), self.config, private=True, synthetic=True)

        return table(explainer.scorable_rows(self.source.categories, check))

    @cached_property
    def tables(self) -> list[Table]:
        """The training table and, if one was given, the holdout, as they were read."""
        data = self.data
        if data.X_holdout is None:
            return [self.train]
        holdout = self.read(data.X_holdout, "the holdout", data.y_holdout, data.target)
        return [self.train, holdout.with_person_and_group(data.person, data.group)]

    def read(self, rows: object, what: str, labels: Any = None, target: str | None = None) -> Table:
        """Read another table, and give it the column names and dtypes of the training table."""
        text = text_columns_of(self.source, self.train)
        return load_table(rows, labels, target, what, text, self.train, self.data.encoding)

    @cached_property
    def training(self) -> PreparedTraining:
        """The training table, checked against the model and spelt as the model has it."""
        known: Spellings = {}
        if self._state and not self._is_synthetic:
            # The stand-in must spell categories as the saved explainer does.
            pairs = zip(self._state.columns, self._state.table.marginals, strict=True)
            known = spellings_of({column.name: m.categories for column, m in pairs if m.categories})
        return PreparedTraining(
            self.source,
            self.train,
            self.config,
            private=self.is_private,
            synthetic=self._is_synthetic,
            known=known,
        )

    @property
    def schema(self) -> Schema:
        return self.training.schema

    def describe_columns(
        self, features: Collection[Hashable], unused: str = UNREAD
    ) -> tuple[dict[str, str], tuple[str, ...]]:
        """Return why each other column is no feature, and notes on the `features`."""
        return account(self.train, self.source, features, unused, merges=not self.is_private)

    def fit_model(self, positions: Ints | None = None) -> Model:
        """Return the user's model, or fit the stand-in on the training rows at `positions`.

        Nothing is recorded in the ledger, so this is for audits.
        """
        return self.training.model(self.seed, self.progress, positions)

    def learner(self, model: Model) -> Learner:
        """Return a function that fits a clone of `model` on other rows."""
        if self.source.stand_in:
            return self.training.learner
        return clone_learner(self.source.estimator, model, self.training.rows.iloc[:0])

    def save(self, path: Path, notify: Notify, *, refit: bool, per_row: bool) -> PrivateExplainer:
        """Fit the private explainer, record its cost in the ledger, and write it to `path`."""
        explainer = conversion.check_saveable(self.chosen[0].explainer)
        check_writable(path.parent)
        fits = self._start_fitting(notify, per_row)
        self.progress(f"Fitting {explainer.spec}")
        fitted = fits.save(explainer, path, refit)
        fitted.report_hidden(notify)
        return fitted

    def save_converted(self, path: Path, notify: Notify, *, has_model: bool) -> PrivateExplainer:
        """Write the explainer that was given the table of `from_file`. Nothing is spent."""
        explainer, source = self._private, self.chosen[0].saved
        assert explainer is not None
        assert source is not None
        check_writable(path.parent)
        if self.source.is_private and not self.source.saved:
            raise InputError(
                f"Training {self.source.stand_in} would spend budget; leave out --fit or --from."
            )
        if has_model or self.source.saved:
            explainer = self.training.fit_private(explainer, self.fit_model())
        else:
            conversion.check_without_model(explainer)
        save_converted(explainer, source, path, notify)
        explainer.report_hidden(notify)
        return explainer

    def fit(
        self, policies: Sequence[Policy], notify: Notify, *, refit: bool, per_row: bool
    ) -> None:
        """Fit the model and the explainer, so that they can answer queries.

        A private explainer is fitted once, saved in the working folder, and reused from then on.
        """
        [chosen], private = self.chosen, self._private
        if chosen.explainer.is_fitted:
            raise InputError("This explainer is fitted already; give it unfitted, or saved.")
        if refit and chosen.saved:
            raise InputError("A saved explainer is used as it is; replace it with counterleak fit.")
        fits = self._start_fitting(notify, per_row)
        self._policies = with_secret(policies) if private else tuple(policies)
        if private is None:
            self.model = fits.model()
            self.explainer = self.training.fit(chosen.explainer, self.model)
        else:
            if private.saved:
                private = self.training.fit_private(private, fits.model())
            else:
                private, self.explainer_file = fits.load_or_save(private, Path(), refit)
            self.model, self.explainer = private.model, private
            private.report_hidden(notify)
        self._rows = self.explainer.policy_rows(self.training.rows)

    def _start_fitting(self, notify: Notify, per_row: bool) -> PrivateFits:
        if per_row and self.train.persons is not None:
            raise InputError("Give either --person (person=) or --per-row (per_row=), not both.")
        self.training.check_stable()
        for note in column_notes(*self.describe_columns(self.schema.columns)):
            notify(note)
        return PrivateFits(self.training, self.seed, self.progress, notify, per_row)

    def explain(
        self,
        given: TableSource,
        policies: Sequence[Policy],
        notify: Notify,
        *,
        refit: bool,
        per_row: bool,
    ) -> Explanations:
        """Fit as `fit` does, and explain the queries. A bad table of them costs no budget."""
        queries = self._load_queries(given, self.train)
        self.fit(policies, notify, refit=refit, per_row=per_row)
        if self._private and not self._is_synthetic and isinstance(given, str | os.PathLike):
            # No training row may decide whether a word such as "?" is a missing value.
            queries = self._load_queries(given, replace(self.train, rows=self._rows))
        shaped = with_shaping(self.explainer, self._policies, self.model, self._rows)
        self.progress(f"Explaining {len(queries):,} queries with {self.explainer.spec}")
        result = shaped.explain(queries)
        if not self._policies:
            return result
        return apply_policies(result, self._policies, secret_of(self._rows))

    def service(self) -> tuple[Service, JsonCodec]:
        """Return the fitted service under the policies, and the codec for its requests."""
        service = build_service(self.model, self.explainer, self._rows, self._policies)
        respell = speller(self._rows.loc[:, self.schema.categorical], self.model.spellings)
        codec = JsonCodec(self.schema, self._rows, respell)
        # Compiled code is loaded now, so that the first caller does not wait for it.
        _ = service.explain(codec.frame(codec.rows(self._rows[:64]))).principal_reasons
        return service, codec

    def serving_notes(self) -> list[str]:
        """Return what the owner of a server should know about its model and explainer."""
        notes = [f"{each.file} has the SHA-256 {each.sha256}." for each in self.chosen[0].inputs]
        if self.source.stand_in and not self.source.saved:
            notes.append(f"This serves the stand-in {self.source.stand_in}, not your model.")
        if self._private is None:
            notes.append(
                f"{self.explainer.name} has no privacy guarantee; audit it before you ship."
            )
        return notes

    def _load_queries(self, given: TableSource, train: Table) -> pd.DataFrame:
        text = text_columns_of(self.source, train)
        return load_queries(given, self.schema, train, text, self.data)
