"""One seed of the membership paper's pipeline (section 4.2): split, fit, explain, draw targets."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.membership.game import Game
from counterleak.auditor.release import Release
from counterleak.auditor.splits import MIN_TARGETS, draw_targets, split
from counterleak.core.decision import Decision
from counterleak.core.errors import InputError
from counterleak.core.random import stream
from counterleak.core.service import Service
from counterleak.models.builtin import fit_builtin
from counterleak.models.model import Model
from counterleak.reproductions.membership.methods import METHODS, Method
from counterleak.reproductions.units import Unit
from counterleak.serving.local import LocalService

# `filtered` is the paper's: it drops each non-member and reference row with a twin in training.
Sampling = Literal["filtered", "fair"]
SAMPLINGS: tuple[Sampling, ...] = ("filtered", "fair")

TARGETS = 1_000
_MOST_RELEASED = 10_000
# A smaller release has no density to speak of. An ablation leaves its row out.
LEAST_RELEASED = 20
_REFERENCE = 500
# Beside a release's features: the model's probability of the class that it decides for the query.
CONFIDENCE = "_confidence"


class Trial:
    def __init__(self, unit: Unit[Method]) -> None:
        self.method, self.seed, self._made = unit.settings, unit.seed, unit.earlier
        dataset = unit.dataset.as_numbers() if self.method.codes_categories else unit.dataset
        self.schema, rng = dataset.schema, stream(self.seed, "split")
        self.train, rest = split(dataset.people, 0.6, rng)
        self.test, self.explained = split(rest, 0.5, rng)
        asked = min(len(self.explained), _MOST_RELEASED) // self.method.per_query
        self.queries = self.explained.rows[:asked]

    def model(self, rows: People, rng: np.random.Generator | None = None) -> Model:
        assert rows.labels is not None
        rng = rng or stream(self.seed, "model")
        return fit_builtin("mlp", self.schema, rows.rows, rows.labels, Decision(), rng)

    def service(self, rows: People, rng: np.random.Generator | None = None) -> Service:
        """A model and its explainer, both fitted on `rows`."""
        model, explainer = self.model(rows, rng), self.method.explainer(self.schema, self.seed)
        return LocalService(model, explainer.fit_checked(model, rows.rows, rows.labels))

    @cached_property
    def release(self) -> Release:
        """What `counterfactuals` made, which is in random order because the queries are."""
        assert self._made is not None
        return self.paired(self._made.drop(columns=CONFIDENCE))

    def paired(self, found: pd.DataFrame) -> Release:
        """`found` is indexed by query."""
        asked = self.queries.iloc[found.index.to_numpy()]
        return Release(found.reset_index(drop=True), asked.reset_index(drop=True))

    @cached_property
    def _unlike_training(self) -> np.ndarray:
        return np.flatnonzero(~has_duplicate(self.schema, self.test.rows, self.train.rows))

    def game(self, sampling: Sampling, release: Release, targets: int = TARGETS) -> Game:
        """Both samplings draw the same members, and as many others as filtering leaves room for."""
        kept = self._unlike_training
        if len(kept) < MIN_TARGETS:
            raise InputError(
                f"Only {len(kept)} test rows differ from every training row, which is too few for "
                "the paper's sampling; give the whole table."
            )
        pool = self.test.take(kept if sampling == "filtered" else np.arange(len(kept)))
        cut = len(pool) - min(_REFERENCE, len(pool) // 2)
        sample = draw_targets(
            self.train, pool.between(0, cut), targets // 2, stream(self.seed, "targets")
        )
        reference = pool.between(cut).anonymous
        return Game(self.schema, sample, reference, release, None, None, self.seed, jobs=1)


def counterfactuals(unit: Unit[Method]) -> pd.DataFrame:
    """The release, indexed by query."""
    trial = Trial(unit)
    answers = trial.service(trial.train).explain(trial.queries)
    if len(answers.answered) < LEAST_RELEASED and unit.settings in METHODS:
        raise InputError(
            f"{unit.settings.name} found only {len(answers.answered)} counterfactuals in "
            f"{unit.dataset.name}; check that its features predict its class."
        )
    confidence = answers.predictions.probabilities.max(axis=1)[answers.answered]
    return answers.counterfactuals.assign(**{CONFIDENCE: confidence})


def untouched(release: Release) -> Release:
    """A release that cannot leak: the queries themselves, which no fit has seen."""
    assert release.queries is not None
    return replace(release, rows=release.queries)
