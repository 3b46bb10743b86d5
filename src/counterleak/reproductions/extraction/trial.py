"""One run of the extraction paper's pipeline (section 6): split, fit, explain, attack."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd

from counterleak.attacks.extraction.published import random_queries
from counterleak.attacks.outsider import Copier
from counterleak.auditor.records import Records
from counterleak.auditor.splits import split
from counterleak.core.decision import Decision
from counterleak.core.profile import Profile
from counterleak.core.random import stream
from counterleak.core.service import Service
from counterleak.explainers import CounteRGan, CounteRGanNoisy
from counterleak.models.builtin import fit_builtin
from counterleak.nets.autoencoder import Autoencoder
from counterleak.reproductions.extraction.copying import record_copies
from counterleak.reproductions.extraction.generators import BareGan
from counterleak.reproductions.extraction.quality import record_quality, validity
from counterleak.reproductions.sheet import Sheet
from counterleak.reproductions.units import Unit
from counterleak.serving.local import LocalService

# Three readings of the paper's explainer. It prints the first one's objective, but its model allows
# the second. `checked` is the second as an audit has it: in range, and with valid answers only.
Form = Literal["black-box", "differentiable", "checked"]
FORMS: tuple[Form, ...] = get_args(Form)

_FEWER_STEPS = (10, 20, 50, 100, 200, 500, 1_000)
_RANDOM_ROWS = 1_000


@dataclass(frozen=True)
class Plan:
    form: Form
    steps: int = 2_000
    budgets: tuple[int, ...] = (50, 100, 200, 300, 500, 1_000)
    rows_per_class: int | None = None

    @classmethod
    def quick(cls, form: Form) -> Self:
        return cls(form, steps=200, budgets=(50, 200), rows_per_class=1_000)


class Trial:
    def __init__(self, unit: Unit[Plan]) -> None:
        self.plan, self.seed, dataset = unit.settings, unit.seed, unit.dataset.as_numbers()
        rng = stream(self.seed, "split")
        balanced = _balanced(dataset.people, self.plan.rows_per_class, rng)
        train, test = split(balanced, 0.8, rng)
        # The service takes standardised rows, so that -3 to 3 means the same in every column.
        scales = Profile.of(dataset.schema, train.rows)
        self.train, self.test = (
            replace(each, rows=each.rows.sub(scales.centre).div(scales.spread))
            for each in (train, test)
        )
        rows, labels, rng = self.train.rows, self.train.labels, stream(self.seed, "model")
        assert labels is not None
        self.model = fit_builtin("deep", dataset.schema, rows, labels, Decision(), rng)
        one = np.ones(rows.shape[1])
        self.outline = Profile(dataset.schema, {}, -one, one, 0 * one, one, one < 0).outline()

    def outsider(self, service: Service) -> Copier:
        """It knows that the columns are standardised, and nothing more."""
        return Copier(service, self.outline, np.empty((0, len(self.outline.centre))))

    def random_rows(self, purpose: str) -> pd.DataFrame:
        outsider, rng = self.outsider(LocalService(self.model, None)), stream(self.seed, purpose)
        return self.outline.decode(random_queries(outsider, _RANDOM_ROWS, rng))

    def generator(self, steps: int, noisy: bool = False) -> Service:
        learnt = self.model, self.train.rows, self.train.labels
        if self.plan.form == "checked":
            kind = CounteRGanNoisy if noisy else CounteRGan
            checked = kind(steps=steps, passes=1, seed=self.seed)
            return LocalService(self.model, checked.fit_checked(*learnt))
        noise = CounteRGanNoisy.noise if noisy else None
        bare = BareGan(self.plan.form, steps, noise=noise, seed=self.seed)
        return bare.fit_checked(*learnt).serve()

    def trained_less(self, like: Service) -> tuple[int, Service]:
        """The plain generator, stopped early, whose validity comes nearest to that of `like`."""
        rows = self.random_rows("matching")
        goal = validity(like, rows)
        rivals = ((n, self.generator(n)) for n in _FEWER_STEPS if n < self.plan.steps)
        return min(rivals, key=lambda rival: abs(validity(rival[1], rows) - goal))


def one_run(unit: Unit[Plan]) -> pd.DataFrame:
    trial, plan = Trial(unit), unit.settings
    sheet, noisy = Sheet(unit, form=plan.form), trial.generator(plan.steps, noisy=True)
    fewer, short = trial.trained_less(noisy)
    services = {"countergan": trial.generator(plan.steps), "noisy": noisy, "trained-less": short}
    profile, train = Profile.with_values(trial.model.schema, trial.train.rows)
    errors = Autoencoder(profile, train, stream(unit.seed, "realism")).errors
    record_quality(sheet, services, trial.random_rows("quality"), trial.test.rows, errors)
    for name, service in services.items():
        steps = fewer if service is short else plan.steps
        sheet.add("table1", {"steps": steps}, explainer=name)

    evaluation, truth = trial.test.rows.to_numpy(), trial.model.predict(trial.test.rows).classes
    outsiders = {name: trial.outsider(service) for name, service in services.items()}
    record_copies(sheet, outsiders, plan.budgets, evaluation, truth, unit.seed)
    figures = {
        "rows": len(trial.train) + len(trial.test),
        "accuracy": np.mean(truth == trial.test.labels),
        "majority_floor": np.bincount(truth).max() / len(truth),
        "larger_class": _class_sizes(unit.dataset.people).max() / len(unit.dataset.people),
    }
    sheet.add("models", figures)
    return sheet.to_frame()


def _class_sizes(people: Records) -> np.ndarray:
    assert people.labels is not None
    return np.bincount(people.labels)


def _balanced(people: Records, most: int | None, rng: np.random.Generator) -> Records:
    """Otherwise a constant guess would agree with the model on nearly every row of two tables."""
    count = min(_class_sizes(people).min(), most or len(people))
    drawn = [rng.permutation(np.flatnonzero(people.labels == each))[:count] for each in (0, 1)]
    return people.take(np.concatenate(drawn))
