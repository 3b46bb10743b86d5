"""Fit a pipeline's model and explainer for real use, and record the budget that this spends."""

import copy
import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.builtin.dp_mlp import PrivateModel
from counterleak.models.model import Model
from counterleak.pipeline.pipeline import Pipeline
from counterleak.privacy import ledger
from counterleak.privacy.accounting import reserved, total
from counterleak.privacy.results import Spend
from counterleak.privacy.synthesis import check_public
from counterleak.report import wording

Method = TypeVar("Method", bound=Explainer)


@dataclass(frozen=True, eq=False, repr=False)
class Deployment:
    """
    Args:
        per_row: The user has said that the guarantee is for single rows, even if an ID repeats.
    """

    pipeline: Pipeline
    seed: int
    progress: Progress
    notify: Notify
    per_row: bool = False

    def __post_init__(self) -> None:
        if self.per_row and self.pipeline.train.persons is not None:
            raise InputError("Give either --person (person=) or --per-row (per_row=), not both.")
        self.pipeline.check_stable()

    def fitted(self, explainer: Explainer) -> tuple[Model, Explainer]:
        """Fit an explainer that spends nothing, though its stand-in model may."""
        if (network := self.pipeline.private_stand_in) is None:
            model = self.pipeline.model(self.seed, self.progress)
        else:
            self._check_spending(None)
            with self._spending(Path(), network.spec, None) as spends:
                model = self.pipeline.model(self.seed, self.progress)
                assert isinstance(model, PrivateModel)
                spends += model.spends
            self.notify(
                f"Training {network.spec} spent its budget, and will do so on every run; "
                "to spend it once, save it with counterleak fit."
            )
            self._tell_total(Path())
        return model, self._fit(explainer, model)

    def kept(
        self, explainer: PrivateExplainer, path: Path, refit: bool
    ) -> tuple[Model, PrivateExplainer]:
        """Spend the budget, record that, and save what it bought."""
        with _locked(path, wait=False):
            # Another fit may have finished in the meantime.
            check_replaceable(path, refit)
            return self._bought(explainer, path)

    def reused(
        self, explainer: PrivateExplainer, folder: Path, refit: bool
    ) -> tuple[Model, PrivateExplainer]:
        """Fit once for these features, and from then on load the result."""
        names = repr(sorted(map(str, self.pipeline.schema.columns)))
        digest = hashlib.sha256(names.encode()).hexdigest()
        path = folder / f"counterleak-{explainer.name}-{digest[:8]}.json"
        if refit or not path.exists():
            with _locked(path, wait=not refit):
                if refit or not path.exists():
                    return self._bought(explainer, path)
        saved, explainer = saving.read(path), self._with_unit(explainer)
        theirs, network = saved.explainer, self.pipeline.private_stand_in
        is_same = (theirs.epsilon, theirs.unit) == (explainer.epsilon, explainer.unit)
        if network is not None:
            is_same &= math.isclose(saved.model_epsilon, network.epsilon, rel_tol=0.02)
        if not is_same:
            raise InputError(
                f"{path} has other settings (epsilon {theirs.epsilon:g} per {theirs.unit}) or "
                "another stand-in; use those, or add --refit to spend the budget again."
            )
        self.pipeline.adopt_kinds({each.name: each.kind for each in theirs.learnt.columns})
        model = (
            self.pipeline.model(self.seed, self.progress)
            if network is None
            else saved.model(self.pipeline.schema, self.pipeline.config.decision)
        )
        fitted = self._fit(replace(explainer, saved=theirs.saved), model)
        self.notify(f"Reused {path}, at no further cost. {wording.guarantee(fitted.privacy)}")
        return model, fitted

    def _bought(self, explainer: PrivateExplainer, path: Path) -> tuple[Model, PrivateExplainer]:
        # A model that spends nothing comes first, so that its failure is not charged.
        is_free = self.pipeline.private_stand_in is None
        self._check_spending(explainer)
        model = self.pipeline.model(self.seed, self.progress) if is_free else None
        with self._spending(path.parent, explainer.spec, explainer) as spends:
            model = model or self.pipeline.model(self.seed, self.progress)
            fitted = self._fit(self._with_unit(explainer), model)
            spends += fitted.privacy.ledger
        fitted.save(path)
        self.notify(f"Saved {fitted.spec} to {path}. {wording.guarantee(fitted.privacy)}")
        self._tell_total(path.parent)
        return model, fitted

    def _check_spending(self, explainer: PrivateExplainer | None) -> None:
        pipeline = self.pipeline
        if not self.per_row and (explainer is None or explainer.unit == "row"):
            pipeline.check_unit()
        if explainer is None:
            check_public(pipeline.schema, pipeline.config.public)
        else:
            explainer.check_settings(pipeline.schema, pipeline.rows)

    @contextmanager
    def _spending(
        self, folder: Path, what: str, explainer: PrivateExplainer | None
    ) -> Iterator[list[Spend]]:
        """Charge the whole budget first, so that a fit that fails or is killed is counted too.

        The block adds the actual spends to the list, and they replace that charge.
        """
        spenders = [each for each in (self.pipeline.private_stand_in, explainer) if each]
        planned = tuple(reserved(each.epsilon) for each in spenders)
        entry = ledger.record(folder, what, self.pipeline.schema.columns, planned)
        spends: list[Spend] = []
        yield spends
        ledger.settle(folder, entry, tuple(spends))

    def _tell_total(self, folder: Path) -> None:
        fits = ledger.Ledger.read(folder).about(self.pipeline.schema.columns)
        if len(fits) > 1:
            epsilon, delta = total([spend for fit in fits for spend in fit.spends])
            self.notify(
                f"{folder / ledger.NAME} now lists {len(fits)} fits on such rows, and "
                f"together they cost epsilon {epsilon:.2f} at delta {delta:g}."
            )

    def _fit(self, explainer: Method, model: Model) -> Method:
        rows, labels = self.pipeline.rows, self.pipeline.labels
        if isinstance(explainer, PrivateExplainer):
            rows, labels = rows[self.pipeline.train.first_rows], None
        return copy.copy(explainer).fit_checked(model, rows, labels)

    def _with_unit(self, explainer: PrivateExplainer) -> PrivateExplainer:
        by_person = self.pipeline.train.persons is not None
        return replace(explainer, unit="person") if by_person else explainer


def check_replaceable(path: Path, refit: bool) -> None:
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
