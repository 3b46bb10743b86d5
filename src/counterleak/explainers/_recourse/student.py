"""Fit a smooth additive model to the model's predictions, to learn what helps in general.

The student is a generalised additive model, fitted by backfitting (Hastie and Tibshirani, 1986).
Each number's shape is monotone, unless the model clearly rewards a middle range or both ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, ndtri

from counterleak.core.types import Floats, Ints
from counterleak.explainers._recourse.features import Amount, Feature

_SWEEPS = 7
# Penalties on steps between neighbouring targets and on size, as shares of the total curvature.
_SMOOTHING, _RIDGE = 0.002, 2e-4
_MAX_STEP = 2.0
_LEAST_FIDELITY = 0.25
# A shape stays free if a monotone one misses this share of its variance, and of the whole model's.
_BEND_OF_SHAPE, _BEND_OF_MODEL = 0.4, 0.03
# An amount with a long tail, such as an income, usually grows by the first factor at most. Where
# nothing else works, it may grow by the second, or by any if it has a major share in the model.
_USUAL_GROWTH, _MOST_GROWTH, _MAJOR = 1.5, 2.0, 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Student:
    """The logit of one class against another, as a sum of one shape for each feature."""

    features: Sequence[Feature]
    # For each feature, the logit that each of its slots adds.
    shapes: Sequence[Floats]
    # The same, before the shapes of numbers were made monotone.
    free_shapes: Sequence[Floats]
    intercept: float
    # The share of the variance of the model's probabilities that the student explains.
    fidelity: float
    # Each feature's share of the variance of the student's logits.
    importances: Floats

    @classmethod
    def fit(
        cls, features: Sequence[Feature], slots: Ints, chances: Floats, weights: Floats
    ) -> Self:
        """Fit to `chances`, given the slot of each feature (first axis) and row (second axis)."""
        weights = weights / weights.sum()
        mean = float(np.clip(weights @ chances, 1e-4, 1 - 1e-4))
        intercept, curvature = float(np.log(mean / (1 - mean))), mean * (1 - mean)
        shapes = [np.zeros(each.slot_count) for each in features]
        penalties = [curvature * _penalty(each) for each in features]
        masses = [np.zeros(each.slot_count) for each in features]
        logits = np.full(len(chances), intercept)
        for _ in range(_SWEEPS):
            for shape, mass, penalty, slot in zip(shapes, masses, penalties, slots, strict=True):
                fitted = expit(logits)
                slope = np.bincount(slot, weights * (chances - fitted), len(shape))
                mass[:] = np.bincount(slot, weights * fitted * (1 - fitted), len(shape))
                step = np.linalg.solve(np.diag(mass) + penalty, slope - penalty @ shape)
                step = step.clip(-_MAX_STEP, _MAX_STEP)
                shape += step
                logits += step[slot]
        error = weights @ (chances - expit(logits)) ** 2
        fidelity = 1 - error / max(weights @ (chances - mean) ** 2, 1e-12)
        variances = np.array(list(map(_variance, shapes, masses)))
        total = variances.sum() + 1e-300
        free_shapes = [each.copy() for each in shapes]
        for feature, shape, mass in zip(features, shapes, masses, strict=True):
            if isinstance(feature, Amount):
                shape[:-2] = _simplified(shape[:-2], mass[:-2] + 1e-12, total)
        return cls(features, shapes, free_shapes, intercept, float(fidelity), variances / total)

    @property
    def is_faithful(self) -> bool:
        """Whether the model is additive enough to have directions that help in general."""
        return self.fidelity >= _LEAST_FIDELITY

    def ceilings(self, position: int, before: Floats, extremes: bool) -> Floats:
        """Return the highest option of the feature at `position` that is fair for each row."""
        if not isinstance(feature := self.features[position], Amount):
            return np.full(len(before), np.inf)
        most = np.inf if self.importances[position] > _MAJOR else _MOST_GROWTH
        return feature.ceilings(before, most if extremes else _USUAL_GROWTH)

    def logits(self, values: Floats) -> Floats:
        return np.asarray(self.intercept + self.effects(values).sum(axis=1))

    def effects(self, values: Floats) -> Floats:
        """Return what each feature (second axis) adds to each row's logit."""
        effects = np.zeros((len(values), len(self.features)))
        for f, feature in enumerate(self.features):
            effects[:, f] = self.shapes[f][feature.slots(values)]
            if isinstance(feature, Amount):
                between = self.effects_of_options(f, feature.amounts(values))
                np.copyto(effects[:, f], between, where=~np.isnan(between))
        return effects

    def gains(self, before: Floats, options: Floats) -> Floats:
        """Return the gain of each option, given with the shape (rows, features, options).

        An option gains nothing unless the free shape confirms half of it. That keeps advice out
        of a tail that turns the other way, such as having no credit line at all.
        """

        def gains_by(student: Student) -> Floats:
            after = [student.effects_of_options(f, options[:, f]) for f in range(options.shape[1])]
            return np.stack(after, axis=1) - student.effects(before)[:, :, None]

        gains, free = gains_by(self), gains_by(replace(self, shapes=self.free_shapes))
        return np.where(free > gains / 2, gains, 0)

    def effects_of_options(self, position: int, options: Floats) -> Floats:
        """Return what the feature at `position` adds with each option, or NaN for NaN."""
        feature, shape = self.features[position], self.shapes[position]
        if isinstance(feature, Amount):
            effects: Floats = np.interp(options, feature.targets, shape[:-2])
        else:
            effects = shape[np.nan_to_num(options).astype(np.intp)]
        return np.where(np.isnan(options), np.nan, effects)


def _penalty(feature: Feature) -> Floats:
    penalty = _RIDGE * np.eye(feature.slot_count)
    if isinstance(feature, Amount):
        # Targets that are far apart in rank, such as the counts 0 and 1, may differ more.
        gaps = np.maximum(np.diff(ndtri(feature.ranks)), 0.02)
        steps = np.diff(np.eye(feature.slot_count)[:-2], axis=0)
        return np.asarray(penalty + _SMOOTHING * steps.T @ (steps * (0.1 / gaps)[:, None]))
    return penalty


def _variance(shape: Floats, mass: Floats) -> float:
    return float(mass @ (shape - np.average(shape, weights=mass + 1e-300)) ** 2)


def _simplified(shape: Floats, mass: Floats, total: float) -> Floats:
    """Return the nearest monotone shape, or `shape` itself if its bend is an important effect."""
    fits = [isotonic_regression(shape, weights=mass, increasing=up).x for up in (True, False)]
    misses = [float(mass @ (shape - each) ** 2) for each in fits]
    if min(misses) > max(_BEND_OF_SHAPE * _variance(shape, mass), _BEND_OF_MODEL * total):
        return shape
    return np.asarray(fits[np.argmin(misses)])
