"""CounteRGAN (Nemirovsky, Thiebaut, Xu and Gupta; equation 1 of the extraction paper).

A generator learns the residual that turns a row into one of the wanted class, against a
discriminator that knows that class's real rows. Answering is then a pass through the generator.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.errors import unknown
from counterleak.core.parallel import chunks
from counterleak.core.thresholds import recentred
from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.few_changes import (
    Moves,
    propose_within_limits,
    undo_least_useful,
)
from counterleak.explainers._search.relaxation import Relaxation
from counterleak.explainers._search.sparsify import shorten
from counterleak.explainers._search.surrogate import GradientSurrogate, balanced, trimmed
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.settings import check_count, check_weight
from counterleak.nets.layers import Layers

if TYPE_CHECKING:
    from counterleak.explainers._search.gan import GanTrainingSet

_ROWS = 4_096
# With no wanted class, generators for the most common classes are enough for every query.
_MOST_GENERATORS = 3
_CELLS = 4_000_000
_PLAIN_PASSES = 4
_LEAST_REAL = 20


@dataclass(eq=False)
class CounteRGan(Explainer):
    """Train a generator that moves a query into a wanted class.

    Parameters
    ----------
    form : {"differentiable", "black-box"}, default="differentiable"
        "differentiable" adds the classifier's loss to the generator's. "black-box" uses only
        the model's probabilities, to weight the discriminator's real rows.
    steps : int, default=500
        The number of training steps for each wanted class.
    proximity : float, default=0.1
        The weight in the loss of the change's L1 norm, in standard deviations.
    passes : int, default=12
        The most times that a query goes through the generator. Later passes take longer steps,
        and from the fifth they start with a perturbation. The published method has 1.

    Examples
    --------
    >>> from counterleak.explainers import CounteRGan
    >>> CounteRGan(steps=200).spec
    'countergan:steps=200'
    """

    name = "countergan"

    form: Literal["differentiable", "black-box"] = "differentiable"
    steps: int = 500
    proximity: float = 0.1
    passes: int = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form not in (forms := ("differentiable", "black-box")):
            raise unknown("form", self.form, forms)
        check_count("steps", self.steps, 100_000)
        check_weight("proximity", self.proximity)
        check_count("passes", self.passes, 100)

    def _learn(self, training: Training) -> None:
        from counterleak.explainers._search.gan import GanTrainingSet

        profile, values, rng = training.profile, training.values, training.rng
        decided, classifier = training.predictions.classes, None
        if self.form == "differentiable":
            surrogate = GradientSurrogate.of(training, traceable=True)
            assert isinstance(surrogate.network, Layers)
            *inner, last = surrogate.network.biases
            classifier = replace(surrogate.network, biases=(*inner, last + surrogate.shift))
            self._space = space = surrogate.space
        else:
            rows = training.compiled.without_codes(values[balanced(decided, _ROWS, rng)])
            usual = trimmed(profile, rows)
            self._space = space = Relaxation(usual, training.compiled, extrapolates=False)

        counts = np.bincount(decided + 1, minlength=len(profile.schema.classes) + 1)[1:]
        classes = np.argsort(-counts, kind="stable")[: max(np.count_nonzero(counts), 2)]
        if profile.schema.favourable is not None:
            classes = np.array([profile.schema.favourable])
        self._generators: dict[int, Layers] = {}
        for target in classes[:_MOST_GENERATORS]:
            weights = np.nan_to_num(recentred(training.predictions)[:, target]) + 1e-12
            if classifier is not None:
                # A class that is hardly ever decided borrows the rows that come closest.
                closest = np.argsort(-weights, kind="stable")[:_LEAST_REAL]
                weights = (decided == target).astype(float)
                weights[closest] = 1.0
            real = values[rng.choice(len(values), _ROWS, p=weights / weights.sum())]
            others = np.flatnonzero(decided != target)
            sources = values[rng.choice(others if len(others) else len(values), _ROWS)]
            feasible_set = FeasibleSet.of(training.compiled, profile, sources)
            box = space.box(feasible_set, feasible_set.project(sources))
            data = GanTrainingSet(
                sources=box.start,
                low=box.low,
                high=box.high,
                real=space.points(real),
                blocks=space.blocks,
                classifier=classifier,
                wanted=np.arange(len(counts)) == target,
                proximity=float(self.proximity),
                prices=training.compiled.relative_weights[space.layout.columns],
            )
            self._generators[int(target)] = self._train(data, int(target), training)
        # Restrict after training, because a generator learns poorly if it runs into the bounds.
        if self.keeps_to_common_values:
            space.restrict(values)
        self._moves = Moves.if_needed(training.compiled, space.grid)
        # Numbers are perturbed in pairs of opposite directions, the same for every query.
        perturbations = rng.uniform(-0.4, 0.4, (self.passes, space.layout.size))
        perturbations *= space.blocks < 0
        perturbations[1::2], perturbations[:_PLAIN_PASSES] = -perturbations[:-1:2], 0.0
        self._perturbations = perturbations.astype(np.float32)

    def _train(self, data: "GanTrainingSet", target: int, training: Training) -> Layers:
        """Train and return the generator for the class `target`."""
        from counterleak.explainers._search.gan import train_generator

        return train_generator(data, self.steps, training.rng)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        return propose_within_limits(self._from_generators, queries, self._moves, improve=shorten)

    def _from_generators(self, queries: Queries) -> tuple[Floats, Ints]:
        found, solved = queries.values.copy(), np.zeros(len(queries), bool)
        targets = np.array(list(self._generators), int)
        # Each query tries the generator of its likeliest wanted class first.
        odds = np.where(queries.wanted, queries.predictions.probabilities, -1.0)[:, targets]
        for choice in np.argsort(-odds, axis=1, kind="stable").T:
            for place, target in enumerate(targets.tolist()):
                rows = np.flatnonzero((choice == place) & (odds[:, place] >= 0) & ~solved)
                for part in chunks(len(rows), _CELLS // self._space.layout.size):
                    moved, done = self._generate(queries.take(rows[part]), target)
                    found[rows[part][done]], solved[rows[part][done]] = moved[done], True
        found, owner = found[solved], np.flatnonzero(solved)
        # A generator moves every number at least a little, however dear it is.
        is_priced = self._compiled.is_priced
        return undo_least_useful(queries.take(owner), found) if is_priced else found, owner

    def _generate(self, queries: Queries, target: int) -> tuple[Floats, Ints]:
        """Return the generator's row for each query, and the positions of the valid ones."""
        from counterleak.explainers._search.gan import INERTIA

        space, rows = self._space, queries.feasible_set.project(queries.values)
        pending = np.arange(len(queries))
        for turn, perturbation in enumerate(self._perturbations):
            feasible_set = queries.feasible_set.take(pending)
            box = space.box(feasible_set, rows[pending])
            start = (box.start + perturbation * (box.high - box.low)).clip(box.low, box.high)
            residual = np.float32(1.5 ** (turn % _PLAIN_PASSES)) * self._generators[target](start)
            numbers = (start + residual).clip(box.low, box.high)
            scores = np.where(box.high > 0, INERTIA * start + residual, -np.inf)
            points = np.where(space.blocks < 0, numbers, scores)
            rows[pending] = feasible_set.project(space.rows(points, box))
            if not len(pending := pending[~queries.accepts(rows[pending], pending)]):
                break
        return rows, np.setdiff1d(np.arange(len(queries)), pending)


@dataclass(eq=False)
class CounteRGanNoisy(CounteRGan):
    """Train CounteRGAN's generator with DP-Adam, as the extraction paper does.

    This gives no privacy guarantee. The discriminator reads the training rows without noise, so
    one row can influence every clipped gradient. `CounteRGanDp` has a guarantee.

    Parameters
    ----------
    noise : float, default=3.0
        The standard deviation of the noise added to the sum of gradients, each clipped to 1.

    Examples
    --------
    >>> from counterleak.explainers import CounteRGanNoisy
    >>> CounteRGanNoisy(noise=1.5).spec
    'countergan-noisy:noise=1.5'
    """

    name = "countergan-noisy"

    noise: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_weight("noise", self.noise)

    def _train(self, data: "GanTrainingSet", target: int, training: Training) -> Layers:
        from counterleak.explainers._search.gan import train_generator

        return train_generator(data, self.steps, training.rng, noise=float(self.noise))
