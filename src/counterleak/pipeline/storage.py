"""Fit private models and explainers for real use, save them, and record the budget they spend."""

import copy
import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.types import Notify, Progress
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import SAVEABLE, PrivateExplainer
from counterleak.explainers.private.hidden import FillerError
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.model import Model
from counterleak.pipeline import conversion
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
        """Save the explainer to `path`. Without `refit`, it gets any table that is there."""
        with _replacing(path) as saved:
            if saved is None or refit:
                return self._fit_and_save(explainer, path)
            fitted = self._reuse(explainer, saved, path)
            if not conversion.changes(saved.content, fitted.content()):
                raise InputError(
                    f"{path} is fitted already; use it, or add --refit to spend the budget again."
                )
            _write_converted(fitted, saved, path, self.notify)
            return fitted

    def load_or_save(
        self, explainer: PrivateExplainer, folder: Path, refit: bool
    ) -> tuple[PrivateExplainer, Path]:
        """Use the table that `folder` has for these features, or else fit one and save it.

        Returns the fitted explainer and the file that holds its table.
        """
        names = repr(sorted(map(str, self.training.schema.columns)))
        digest = hashlib.sha256(names.encode()).hexdigest()[:8]
        # Methods that need nothing but a table share one. A method's own file comes first.
        sharing = [name for name, kind in SAVEABLE.items() if kind.table_share == 1]
        methods = [explainer.name, *(sharing if explainer.table_share == 1 else ())]
        paths = [folder / f"counterleak-{name}-{digest}.json" for name in methods]
        if refit or not any(map(Path.exists, paths)):
            with _locked(paths[0], wait=not refit, name=f"counterleak-{digest}"):
                if refit or not any(map(Path.exists, paths)):
                    return self._fit_and_save(explainer, paths[0]), paths[0]
        path = next(filter(Path.exists, paths))
        fitted = self._reuse(explainer, saving.read(path), path)
        self.notify(f"Reused {path}, at no further cost. {fitted.privacy.describe()}")
        return fitted, path

    def _reuse(
        self, explainer: PrivateExplainer, saved: saving.Saved, path: Path
    ) -> PrivateExplainer:
        """Fit the explainer on the saved table, which spends nothing."""
        training, network = self.training, self.training.private_stand_in
        explainer = conversion.with_table(explainer, saved, path)
        if network and not math.isclose(saved.model_epsilon, network.epsilon, rel_tol=0.02):
            raise InputError(
                f"{path} has another stand-in than {network.spec}; "
                "use that one, or add --refit to spend the budget again."
            )
        training.adopt_kinds({each.name: each.kind for each in explainer.learnt.columns})
        model = training.saved_model(saved) if network else self._model()
        return training.fit_private(explainer, model)

    def _model(self) -> Model:
        return self.training.model(self.seed, self.progress)

    def _fit_and_save(self, explainer: PrivateExplainer, path: Path) -> PrivateExplainer:
        self._check_spending(explainer)
        # A model that spends nothing comes first, so that its failure is not charged.
        model = None if self.training.private_stand_in else self._model()
        fitted = copy.copy(explainer)
        try:
            with self._spending(path.parent, explainer.spec, explainer) as spends:
                fitted.fit_checked(model or self._model(), self.training.unit_rows, None)
                spends += fitted.privacy.ledger
        except FillerError:
            # The table is paid for, and works once the config says what the model accepts.
            if model and fitted.table_share == 1 and not path.exists():
                fitted.save(path)
            raise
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


def saved_spec(path: Path) -> str | None:
    """Return the spec of the explainer that is saved at `path`, or None if there is no file."""
    return saving.read(path).explainer.spec if path.exists() else None


def save_converted(
    explainer: PrivateExplainer, source: saving.Saved, path: Path, notify: Notify
) -> None:
    """Save an explainer that has the table of `source`, but never over another table."""
    with _replacing(path) as saved:
        if saved is not None:
            there, ours = saved.content, source.content
            if (there.learnt.table, there.model) != (ours.learnt.table, ours.model):
                raise InputError(
                    f"{path} holds another private fit, which would be lost; "
                    "choose another name for --save."
                )
        _write_converted(explainer, source, path, notify)


def _write_converted(
    explainer: PrivateExplainer, source: saving.Saved, path: Path, notify: Notify
) -> None:
    old, new = source.content, explainer.content()
    if old.model is not None:
        # The private model was paid for too, so it stays, whichever model is explained now.
        learnt = new.learnt.model_copy(update={"classes": old.learnt.classes})
        new = new.model_copy(update={"model": old.model, "learnt": learnt})
    new.write(path)
    changed = ", ".join(conversion.changes(old, new)) or "nothing"
    notify(
        f"Saved {explainer.spec} to {path} with the synthetic table of the earlier fit, at no "
        f"further cost (changed: {changed}). {new.privacy.describe()}"
    )


@contextmanager
def _replacing(path: Path) -> Iterator[saving.Saved | None]:
    """Lock `path` and yield the explainer there. Refuse any other file, such as the table."""
    if path.exists():
        saving.read(path)
    with _locked(path, wait=False):
        # Another fit may have finished in the meantime.
        yield saving.read(path) if path.exists() else None


@contextmanager
def _locked(path: Path, wait: bool, name: str | None = None) -> Iterator[None]:
    """Let one fit at a time write to `path`, or to any file whose lock has the same `name`."""
    lock = FileLock(path.with_name(f".{name or path.name}.lock"))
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
