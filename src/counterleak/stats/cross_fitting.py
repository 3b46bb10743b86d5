"""Score rows with a classifier that never saw their own labels."""

import numpy as np
from scipy import stats

from counterleak.core.types import Bools, Floats, Ints

FOLDS = 2
_MOST_FITTED = 10_000


def cross_fitted_logits(features: Floats, labels: Bools, folds: Ints) -> Floats:
    """Return each row's log-odds of a true label, from boosted trees fitted on the other fold."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    features = np.where(np.isfinite(features), features, np.nan)
    logits = np.zeros(len(features))
    for fold in range(FOLDS):
        fitted, scored = np.flatnonzero(folds != fold), folds == fold
        fitted = fitted[:: 1 + len(fitted) // (_MOST_FITTED + 1)]
        known = features[fitted]
        varies = np.fmax.reduce(known, initial=-np.inf) > np.fmin.reduce(known, initial=np.inf)
        varies |= np.isnan(known).any(axis=0) & ~np.isnan(known).all(axis=0)
        if varies.any() and scored.any() and 0 < labels[fitted].mean() < 1:
            trees = HistGradientBoostingClassifier(
                max_iter=30, max_depth=3, min_samples_leaf=8, early_stopping=False, random_state=0
            )
            trees.fit(known[:, varies], labels[fitted])
            logits[scored] = trees.decision_function(features[scored][:, varies])
    return logits


def cross_fitted_ranks(features: Floats, labels: Bools, folds: Ints) -> Floats:
    """Return those scores as ranks from 0 to 1 within each fold, whose classifiers differ."""
    scores = cross_fitted_logits(features, labels, folds)
    for fold in (folds == each for each in range(FOLDS)):
        scores[fold] = (stats.rankdata(scores[fold]) - 0.5) / fold.sum()
    return scores
