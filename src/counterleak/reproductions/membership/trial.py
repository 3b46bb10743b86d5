"""One seed of the membership paper's pipeline (section 4.2): split, fit, explain, draw targets.

Two of the paper's four explainers differ from those of an audit, and are defined here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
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
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.core.types import Floats, Ints
from counterleak.explainers import EXPLAINERS, DiceGradient, Explainer, Scfe
from counterleak.explainers.batch import Queries
from counterleak.models.builtin import fit_builtin
from counterleak.models.model import Model
from counterleak.reproductions.units import Task
from counterleak.serving.local import LocalService

# Finer than any column's own precision, so that in effect nothing is rounded.
_UNROUNDED = 9
_PROXIMITIES, _DIVERSITIES = (0.5, 1.0, 2.0), (0.1, 0.5, 1.0)


@dataclass(eq=False)
class PlainDice(DiceGradient):
    """DiCE with equation 7 alone. Sparsifying the answers would undo the effect of its weights."""

    keeps_to_common_values = False

    @property
    def _least_steps(self) -> int:
        return 40

    def _sparsify(self, queries: Queries, rows: Floats, owner: Ints) -> Floats:
        return rows


@dataclass(eq=False)
class PlainScfe(Scfe):
    """SCFE bounded by the full training range, as in the paper."""

    keeps_to_common_values = False


@dataclass(frozen=True)
class Method:
    """One of the paper's explainers, with its settings."""

    name: str
    # The rest are for `dice-gradient`.
    proximity: float = 0.1
    diversity: float = 1.0
    numbers_only: bool = False
    per_query: int = 1

    @property
    def codes_categories(self) -> bool:
        """The paper's SCFE, and so its model, take category codes for numbers."""
        return self.name == Scfe.name

    @property
    def is_interior(self) -> bool:
        """Whether this is not a corner of `DICE_GRID`. A quick run tries only the corners."""
        return self.proximity == _PROXIMITIES[1] or self.diversity == _DIVERSITIES[1]

    def explainer(self, schema: Schema, seed: int) -> Explainer:
        if self.codes_categories:
            return PlainScfe(decimals=dict.fromkeys(schema.columns, _UNROUNDED), seed=seed)
        if self.name != DiceGradient.name:
            return EXPLAINERS[self.name](seed=seed)
        categories = [
            c for c, is_one in zip(schema.columns, schema.categorical, strict=True) if is_one
        ]
        frozen = categories if self.numbers_only else None
        return PlainDice(self.per_query, self.proximity, self.diversity, frozen=frozen, seed=seed)


METHODS = tuple(map(Method, ("nice", "dice-gradient", "dice-kdtree", "scfe")))
# A lone counterfactual has nothing to differ from, so these give each query two.
DICE_GRID = tuple(
    Method(DiceGradient.name, *settings, per_query=2)
    for settings in product(_PROXIMITIES, _DIVERSITIES, (False, True))
)


# `filtered` is the paper's sampling, which drops non-members and reference rows that duplicate a
# training row.
Sampling = Literal["filtered", "fair"]
SAMPLINGS: tuple[Sampling, ...] = ("filtered", "fair")

TARGETS = 1_000
_MOST_RELEASED = 10_000
# A smaller release is too small for a density estimate, so an ablation leaves its row out.
LEAST_RELEASED = 20
_REFERENCE = 500
# Beside a release's features: the model's probability of the class that it decides for the query.
CONFIDENCE = "_confidence"


class Trial:
    def __init__(self, task: Task[Method]) -> None:
        self.method, self.seed, self._made = task.settings, task.seed, task.earlier
        dataset = task.dataset.as_numbers() if self.method.codes_categories else task.dataset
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
        """Return a service whose model and explainer are both fitted on `rows`."""
        model, explainer = self.model(rows, rng), self.method.explainer(self.schema, self.seed)
        return LocalService(model, explainer.fit_checked(model, rows.rows, rows.labels))

    @cached_property
    def release(self) -> Release:
        """The result of `counterfactuals`, which is in random order because the queries are."""
        assert self._made is not None
        return self.paired(self._made.drop(columns=CONFIDENCE))

    def paired(self, found: pd.DataFrame) -> Release:
        """Pair counterfactuals, which are indexed by query, with their queries."""
        asked = self.queries.iloc[found.index.to_numpy()]
        return Release(found.reset_index(drop=True), asked.reset_index(drop=True))

    @cached_property
    def _unlike_training(self) -> np.ndarray:
        return np.flatnonzero(~has_duplicate(self.schema, self.test.rows, self.train.rows))

    def game(self, sampling: Sampling, release: Release, targets: int = TARGETS) -> Game:
        """Draw the targets. Both samplings have the same members and equally many non-members."""
        kept = self._unlike_training
        if len(kept) < MIN_TARGETS:
            raise InputError(
                f"Only {len(kept)} test rows differ from every training row, which is too few for "
                "the paper's sampling; give the whole table."
            )
        non_members = self.test.take(kept if sampling == "filtered" else np.arange(len(kept)))
        cut = len(non_members) - min(_REFERENCE, len(non_members) // 2)
        sample = draw_targets(
            self.train, non_members.between(0, cut), targets // 2, stream(self.seed, "targets")
        )
        reference = non_members.between(cut).anonymous
        return Game(self.schema, sample, reference, release, None, None, self.seed, jobs=1)


def counterfactuals(task: Task[Method]) -> pd.DataFrame:
    """Return the counterfactuals to release, indexed by query."""
    trial = Trial(task)
    answers = trial.service(trial.train).explain(trial.queries)
    if len(answers.answered) < LEAST_RELEASED and task.settings in METHODS:
        raise InputError(
            f"{task.settings.name} found only {len(answers.answered)} counterfactuals in "
            f"{task.dataset.name}; check that its features predict its class."
        )
    confidence = answers.predictions.probabilities.max(axis=1)[answers.answered]
    return answers.counterfactuals.assign(**{CONFIDENCE: confidence})


def untouched(release: Release) -> Release:
    """Return a release that cannot leak: the queries themselves, which nothing was fitted on."""
    assert release.queries is not None
    return replace(release, rows=release.queries)
