"""Read a model as a tree ensemble or a linear model, and check the result against the model.

The estimator may sit behind steps that treat each column separately, a search over parameters, a
tuned threshold, and one calibration of its score.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.parallel import checkpoint
from counterleak.core.profile import Profile
from counterleak.core.service import REFUSED
from counterleak.core.types import Floats
from counterleak.models.model import Model, Source
from counterleak.models.structure.forms import TIE, LinearModel, Link, Structure
from counterleak.models.structure.libraries import UnreadableError, from_logits, read_trees
from counterleak.models.structure.trees import (
    Inputs,
    level_counts,
    over_encoded_rows,
    vary_each_column,
)
from counterleak.nets.layers import Layers

_CHECKED_ROWS = 256
# Some libraries add up their trees in single precision.
_TOLERANCE = 2e-5
_WIDEST_SCORE = 64.0


def read_structure(model: Model, profile: Profile, values: Floats) -> Structure | None:
    """Return the model over the encoded rows of `profile`, or None if it has neither form.

    The result is checked against the model on a sample of the encoded rows `values`, and on rows
    that mix their cells.
    """
    checkpoint()
    try:
        with warnings.catch_warnings(action="ignore"):
            structure = _read(model, profile)
            return structure if _agrees(structure, model, profile, values) else None
    except MemoryError:
        raise
    except Exception:
        # The user's steps refused a trial row, or the estimator is not laid out as expected.
        return None


@dataclass
class _Parts:
    """An estimator taken apart."""

    last: Any
    steps: list[Any] = field(default_factory=list)
    calibrated: Any = None
    thresholded: Any = None


def _take_apart(estimator: Any) -> _Parts:
    parts = _Parts(estimator)
    while True:
        last, name = parts.last, type(parts.last).__name__
        if name == "FrozenEstimator":
            parts.last = last.estimator
        elif hasattr(last, "steps"):
            *before, parts.last = [step for _, step in last.steps]
            parts.steps += [step for step in before if hasattr(step, "transform")]
        elif hasattr(last, "best_estimator_"):
            parts.last = last.best_estimator_
        elif name in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
            parts.thresholded, parts.last = last, getattr(last, "estimator_", last.estimator)
        elif len(getattr(last, "calibrated_classifiers_", ())) == 1 and not parts.calibrated:
            parts.calibrated = last.calibrated_classifiers_[0]
            parts.last = parts.calibrated.estimator
        else:
            return parts


def last_step(source: Source) -> tuple[Any, Callable[[pd.DataFrame], Any]]:
    """Return the estimator's last step, and the function from rows to what that step is given."""
    parts = _take_apart(source.estimator)

    def table(rows: pd.DataFrame) -> Any:
        return reduce(lambda table, step: step.transform(table), parts.steps, source.inputs(rows))

    return parts.last, table


def _read(model: Model, profile: Profile) -> Structure:
    rule, classes = model.rule, model.schema.classes
    structure: Structure
    if (source := model.source) is None:
        structure = _linear(_single_layer(model, profile), profile)
    else:
        parts, given = _take_apart(source.estimator), last_step(source)[1]

        def table(values: Floats) -> Any:
            return given(profile.decode(values))

        if hasattr(parts.last, "coef_"):
            structure = _linear(lambda rows: parts.last.decision_function(table(rows)), profile)
        else:
            trees, matrix = read_trees(parts.last)
            structure = over_encoded_rows(trees, lambda rows: matrix(table(rows)), profile)
        if parts.calibrated:
            structure = replace(structure, link=partial(_calibrated, parts, structure.link))
        if (own := parts.thresholded) is not None and rule.threshold is None:
            threshold = own.best_threshold_ if hasattr(own, "best_threshold_") else own.threshold
            positive = int(getattr(own, "pos_label", None) != own.classes_[0])
            rule = Decision(class_=classes[positive], threshold=float(threshold))
    if len(classes) > 2:
        return structure
    return replace(structure, boundary=_boundary(structure.link, rule, classes))


def _single_layer(model: Model, profile: Profile) -> Inputs:
    """Return the scores of a built-in linear model, which is a network without a hidden layer."""
    weights = model.network_weights
    if not weights or not isinstance(layers := weights.network, Layers) or len(layers.weights) > 1:
        raise UnreadableError

    def scores(values: Floats) -> Floats:
        logits = np.asarray(layers(weights.inputs(profile.decode(values))), float)
        return np.diff(logits) if logits.shape[1] == 2 else logits

    return scores


def _linear(scores: Inputs, profile: Profile) -> LinearModel:
    """Measure what each column adds to the scores, from trial rows that differ in that column."""
    trials = vary_each_column(lambda rows: np.reshape(scores(rows), (len(rows), -1)), profile)
    plain = trials[0][1][0]
    weights, missing = np.zeros((2, len(trials), len(plain)))
    categories, base = {}, plain.astype(float)
    for j, (cells, found) in enumerate(trials):
        terms = found - plain
        if j in profile.levels:
            categories[j] = terms[: max(len(terms) - 1, 1)]
        else:
            weights[j] = terms[-2] / (cells[-2] - cells[0])
            line = np.outer(cells[:-1] - cells[0], weights[j])
            if not np.allclose(terms[:-1], line, rtol=_TOLERANCE, atol=_TOLERANCE):
                raise UnreadableError
        missing[j] = terms[-1] + np.nan_to_num(cells[0]) * weights[j]
        base -= np.nan_to_num(cells[0]) * weights[j]
    return LinearModel(base, from_logits, level_counts(profile), weights, missing, categories)


def _calibrated(parts: _Parts, link: Link, scores: Floats) -> Floats:
    """Apply scikit-learn's calibration, which reads a decision function if there is one."""
    if scores.shape[1] > 1:
        raise UnreadableError
    has_margin = hasattr(parts.last, "decision_function")
    (calibrator,) = parts.calibrated.calibrators
    second = calibrator.predict(scores[:, 0] if has_margin else link(scores)[:, 1])
    return np.asarray(second if second.ndim == 2 else np.column_stack([1 - second, second]))


def _boundary(link: Callable[[Floats], Floats], rule: Decision, classes: tuple[str, ...]) -> float:
    """Find the greatest score at which the first of two classes is decided."""
    low, high = -_WIDEST_SCORE, _WIDEST_SCORE
    for _ in range(8):
        scores = np.linspace(low, high, 129)
        first = np.count_nonzero(rule.apply(link(scores[:, None]), classes) == 0)
        if first in (0, len(scores)):
            return np.inf if first else -np.inf
        low, high = scores[first - 1 : first + 1]
    # A forest's votes often tie exactly, and the rounding of their sum must not decide the class.
    tie = round(float(low), 9)
    return tie - TIE if low < tie else tie + TIE


def _agrees(structure: Structure, model: Model, profile: Profile, values: Floats) -> bool:
    sample = values[:: 1 + len(values) // _CHECKED_ROWS]
    # Mixed rows expose a step that combines columns, and distant ones a step that clips them.
    mixed = np.random.default_rng(0).permuted(sample, axis=0)
    far = np.where(profile.schema.categorical, 0.0, 2 * profile.span) + mixed[:16]
    rows = np.vstack([sample, mixed, far])
    truth = model.predict_encoded(profile, rows := rows[structure.covers(rows)])
    scored = truth.classes != REFUSED
    scores, truth = structure.scores(rows[scored]), truth.take(scored)
    # A calibration may rise in steps, so the scores may be off by the tolerance too.
    below, above = (structure.link(scores + shift) for shift in (-_TOLERANCE, _TOLERANCE))
    error = np.abs(truth.probabilities - (below + above) / 2) - np.abs(above - below) / 2
    if not len(scores) or not (error <= _TOLERANCE).all():
        return False
    if scores.shape[1] > 1:
        decided = model.rule.apply(truth.probabilities, model.schema.classes)
        return bool((decided == truth.classes).all())
    lead = scores[:, 0] - structure.boundary
    return bool((((lead > 0) == truth.classes) | (np.abs(lead) < _TOLERANCE)).all())
