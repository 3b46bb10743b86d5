"""Fit private models and explainers for real use, save them, and record the budget they spend."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from counterleak.core.errors import InputError, listed
from counterleak.core.files import accessing
from counterleak.core.types import Notify, Progress
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.model import Model
from counterleak.pipeline.preparation import PreparedTraining
from counterleak.privacy import ledger
from counterleak.privacy.accounting import reserved, total
from counterleak.privacy.results import Spend
from counterleak.privacy.synthesis import check_public


@dataclass(frozen=True, eq=False, repr=False)
class PrivateFits:
    """The fits on one training table that spend privacy budget."""

    training: PreparedTraining
    seed: int
    progress: Progress
    notify: Notify
    # The user has said that the guarantee is for single rows, even if an ID repeats.
    per_row: bool

    def model(self) -> Model:
        """Return the model. If it is a private stand-in, record what its training spends."""
        if (network := self.training.private_stand_in) is None:
            return self._model()
        self._check_spending(None)
        with self._spending(Path(), network.spec, None) as spends:
            model = self._model()
            assert isinstance(model, PrivateModel)
            spends += model.spends
        self.notify(
            f"Training {network.spec} spent its budget, and will do so on every run; "
            "to spend it once, save it with counterleak fit."
        )
        self._tell_total(Path())
        return model

    def save(self, explainer: PrivateExplainer, path: Path, refit: bool) -> PrivateExplainer:
        """Fit the explainer and save it to `path`, unless another fit is writing there."""
        with _locked(path, wait=False):
            # Another fit may have finished in the meantime.
            check_replaceable(path, refit)
            return self._fit_and_save(explainer, path)

    def load_or_save(
        self, explainer: PrivateExplainer, folder: Path, refit: bool
    ) -> PrivateExplainer:
        """Load the explainer that `folder` has for these features, or else fit and save it."""
        training = self.training
        names = repr(sorted(map(str, training.schema.columns)))
        digest = hashlib.sha256(names.encode()).hexdigest()
        path = folder / f"counterleak-{explainer.name}-{digest[:8]}.json"
        if refit or not path.exists():
            with _locked(path, wait=not refit):
                if refit or not path.exists():
                    return self._fit_and_save(explainer, path)
        saved = saving.read(path)
        stored, network = saved.explainer, training.private_stand_in
        is_same = (stored.epsilon, stored.unit) == (explainer.epsilon, explainer.unit)
        if network is not None:
            is_same &= math.isclose(saved.model_epsilon, network.epsilon, rel_tol=0.02)
        if not is_same:
            raise InputError(
                f"{path} has other settings (epsilon {stored.epsilon:g} per {stored.unit}) or "
                "another stand-in; use those, or add --refit to spend the budget again."
            )
        training.adopt_kinds({each.name: each.kind for each in stored.learnt.columns})
        model = training.saved_model(saved) if network else self._model()
        fitted = training.fit_private(replace(explainer, saved=stored.saved), model)
        self.notify(f"Reused {path}, at no further cost. {fitted.privacy.describe()}")
        return fitted

    def _model(self) -> Model:
        return self.training.model(self.seed, self.progress)

    def _fit_and_save(self, explainer: PrivateExplainer, path: Path) -> PrivateExplainer:
        self._check_spending(explainer)
        # A model that spends nothing comes first, so that its failure is not charged.
        model = None if self.training.private_stand_in else self._model()
        with self._spending(path.parent, explainer.spec, explainer) as spends:
            fitted = self.training.fit_private(explainer, model or self._model())
            spends += fitted.privacy.ledger
        fitted.save(path)
        self.notify(f"Saved {fitted.spec} to {path}. {fitted.privacy.describe()}")
        self._tell_total(path.parent)
        return fitted

    def _check_spending(self, explainer: PrivateExplainer | None) -> None:
        training = self.training
        if not self.per_row and (explainer is None or explainer.unit == "row"):
            training.check_unit()
        if explainer is None:
            check_public(training.schema, training.config.public)
        else:
            explainer.check_settings(training.schema, training.rows)

    @contextmanager
    def _spending(
        self, folder: Path, what: str, explainer: PrivateExplainer | None
    ) -> Iterator[list[Spend]]:
        """Charge the whole budget first, so that a fit that fails or is killed is counted too.

        The block adds the actual spends to the list, and they replace that charge.
        """
        spenders = [each for each in (self.training.private_stand_in, explainer) if each]
        planned = tuple(reserved(each.epsilon) for each in spenders)
        entry = ledger.record(folder, what, self.training.schema.columns, planned)
        spends: list[Spend] = []
        yield spends
        ledger.settle(folder, entry, tuple(spends))

    def _tell_total(self, folder: Path) -> None:
        fits = ledger.Ledger.read(folder).about(self.training.schema.columns)
        if len(fits) > 1:
            epsilon, delta = total([spend for fit in fits for spend in fit.spends])
            self.notify(
                f"{folder / ledger.NAME} now lists {len(fits)} fits on such rows, and "
                f"together they cost epsilon {epsilon:.2f} at delta {delta:g}."
            )


def tell_hidden(explainer: PrivateExplainer, notify: Notify) -> None:
    """Name the columns that answers cannot change, because the noise has hidden them."""
    if names := explainer.hidden_columns:
        notify(
            f"Answers leave {listed(names)} unchanged, because too few rows share a value or a "
            "range there to stand out from the noise. To use such a column, declare its public "
            "categories or bounds in the config, and fit with --refit."
        )


def check_replaceable(path: Path, refit: bool) -> None:
    """Refuse to write over any file but a saved explainer, and over that without `refit`."""
    if path.exists():
        # Whatever else is there, such as the table itself, is never replaced.
        saving.read(path)
        if not refit:
            raise InputError(
                f"{path} is fitted already; use it, or add --refit to spend the budget again."
            )


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    """Let one fit at a time write to `path`."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with accessing(path.parent, "write to"):
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise InputError(
                f"Another fit is writing {path}; use its result once it ends, or save elsewhere."
            ) from None
    try:
        yield
    finally:
        lock.release()
