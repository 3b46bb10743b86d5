"""One run of the extraction paper's pipeline (section 6): split, fit, explain and attack."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np
import pandas as pd

from counterleak.attacks.extraction.published import random_queries
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.auditor.records import Records
from counterleak.auditor.splits import split
from counterleak.core.decision import Decision
from counterleak.core.encoding import Layout
from counterleak.core.profile import Profile
from counterleak.core.random import stream
from counterleak.core.service import Answers, Predictions, Service
from counterleak.explainers import CounteRGan, CounteRGanNoisy
from counterleak.explainers.batch import Training
from counterleak.models.builtin import fit_builtin
from counterleak.models.model import Model
from counterleak.nets.autoencoder import Autoencoder
from counterleak.nets.layers import Layers
from counterleak.reproductions.extraction.measurements import (
    record_agreement,
    record_quality,
    validity,
)
from counterleak.reproductions.units import Sheet, Task
from counterleak.serving.local import LocalService

if TYPE_CHECKING:
    from counterleak.explainers._search.gan import GanTrainingSet

# The paper gives no batch size, so this is the one that CounteRGAN's authors use.
_BATCH = 256
# In standard deviations: further than a generator ever moves a row.
_UNBOUNDED = 1e6


@dataclass(eq=False)
class BareGan(CounteRGan):
    """CounteRGAN as published: one pass of the generator, whose output is the answer.

    The `countergan` explainer also keeps to the data's ranges, rounds, retries and drops invalid
    answers. Each of those steps tells an attacker something, and the paper mentions none of them.
    This class needs a binary model with only numeric features.
    """

    # As in `countergan-noisy`, or None for plain Adam.
    noise: float | None = None

    def _train(self, training_set: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.explainers._search.gan import train_generator

        far = np.full_like(training_set.high, _UNBOUNDED)
        free = training_set._replace(low=-far, high=far)
        return train_generator(free, self.steps, training.rng, self.noise, batch=_BATCH)

    def serve(self) -> "BareService":
        return BareService(self._model, self._space.layout, self._generators)


@dataclass(frozen=True, eq=False, repr=False)
class BareService:
    model: Model
    layout: Layout
    # The generator for each desired class.
    generators: Mapping[int, Layers]

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.model.predict(rows)

    def explain(self, rows: pd.DataFrame) -> Answers:
        before, values = self.predict(rows), rows.to_numpy(float, copy=True)
        for target, generator in self.generators.items():
            asking = before.classes != target
            values[asking] += self.layout.spread * generator(self.layout.dense(values[asking]))
        found = pd.DataFrame(values, columns=rows.columns)
        return Answers(before, found, self.predict(found))


# Three interpretations of the paper's explainer. The paper prints the `black-box` objective, but
# its model allows the `differentiable` one. `checked` is the latter as an audit runs it, within the
# data's ranges and with valid answers only.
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
    def __init__(self, task: Task[Plan]) -> None:
        self.plan, self.seed, dataset = task.settings, task.seed, task.dataset.as_numbers()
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

    def outsider(self, service: Service) -> ExtractionOutsider:
        """Return an outsider who knows only that the columns are standardised."""
        return ExtractionOutsider(service, self.outline, np.empty((0, len(self.outline.centre))))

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
        """Return the steps and the early-stopped generator nearest to `like` in validity."""
        rows = self.random_rows("matching")
        goal = validity(like, rows)
        candidates = ((n, self.generator(n)) for n in _FEWER_STEPS if n < self.plan.steps)
        return min(candidates, key=lambda candidate: abs(validity(candidate[1], rows) - goal))


def one_run(task: Task[Plan]) -> pd.DataFrame:
    trial, plan = Trial(task), task.settings
    sheet, noisy = Sheet(task, form=plan.form), trial.generator(plan.steps, noisy=True)
    fewer, short = trial.trained_less(noisy)
    services = {"countergan": trial.generator(plan.steps), "noisy": noisy, "trained-less": short}
    profile, train = Profile.with_values(trial.model.schema, trial.train.rows)
    errors = Autoencoder(profile, train, stream(task.seed, "realism")).errors
    record_quality(sheet, services, trial.random_rows("quality"), trial.test.rows, errors)
    for name, service in services.items():
        steps = fewer if service is short else plan.steps
        sheet.add("table1", {"steps": steps}, explainer=name)

    evaluation, truth = trial.test.rows.to_numpy(), trial.model.predict(trial.test.rows).classes
    outsiders = {name: trial.outsider(service) for name, service in services.items()}
    record_agreement(sheet, outsiders, plan.budgets, evaluation, truth, task.seed)
    figures = {
        "rows": len(trial.train) + len(trial.test),
        "accuracy": np.mean(truth == trial.test.labels),
        "majority_floor": np.bincount(truth).max() / len(truth),
        "larger_class": _class_sizes(task.dataset.people).max() / len(task.dataset.people),
    }
    sheet.add("models", figures)
    return sheet.to_frame()


def _class_sizes(people: Records) -> np.ndarray:
    assert people.labels is not None
    return np.bincount(people.labels)


def _balanced(people: Records, most: int | None, rng: np.random.Generator) -> Records:
    """Undersample to equal classes, since a constant guess nearly always agrees on skewed data."""
    count = min(_class_sizes(people).min(), most or len(people))
    drawn = [rng.permutation(np.flatnonzero(people.labels == each))[:count] for each in (0, 1)]
    return people.take(np.concatenate(drawn))
