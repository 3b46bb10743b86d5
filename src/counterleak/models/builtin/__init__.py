"""Built-in classifiers, which are fitted as a stand-in when the user gives no model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from counterleak.core.decision import Decision
from counterleak.core.encoding import Layout, ranked_codes
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Floats, Ints
from counterleak.models.builtin.network import DEEP, SHALLOW, NetworkClassifier, fit_network
from counterleak.models.model import Model, NetworkWeights, Source
from counterleak.nets.layers import Layers

# From encoded rows to the probabilities of the classes 0, 1, ..., which all occur in the labels.
Fitted = Callable[[Floats], Floats]
Learner = Callable[[Profile, Floats, Ints, np.random.Generator], Fitted]


def fit_builtin(
    name: str,
    schema: Schema,
    rows: pd.DataFrame,
    labels: Ints,
    rule: Decision,
    rng: np.random.Generator,
) -> Model:
    """Fit the classifier that `LEARNERS` lists under `name`, and return it as a `Model`."""
    profile, values = Profile.with_values(schema, rows)
    present, compact = np.unique(labels, return_inverse=True)
    fitted = LEARNERS[name](profile, values, compact, rng)

    def score(queries: pd.DataFrame) -> tuple[Floats, None]:
        probabilities = np.zeros((len(queries), len(schema.classes)))
        probabilities[:, present] = fitted(profile.encode(queries))
        return probabilities, None

    network_weights = None
    if isinstance(fitted, NetworkClassifier) and len(present) == len(schema.classes):
        network_weights = NetworkWeights(
            lambda rows: fitted.layout.features(profile.encode(rows)), fitted.layers
        )
    model = Model(schema, score, rows, rule, network_weights=network_weights)
    if isinstance(fitted, _Trees):
        model.source = Source(fitted.estimator, lambda rows: fitted.prepare(profile.encode(rows)))
    return model


@dataclass(frozen=True, eq=False, repr=False)
class _Trees:
    """A fitted tree ensemble, and the function that makes its inputs from encoded rows."""

    estimator: Any
    prepare: Callable[[Floats], Any]

    def __call__(self, values: Floats) -> Floats:
        # Threads add up the trees in any order, and the last bit would then break ties differently.
        return np.asarray(self.estimator.predict_proba(self.prepare(values)).round(12))


def _logistic(profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator) -> Fitted:
    from sklearn.linear_model import LogisticRegression

    layout = Layout(profile)
    features = layout.features(values)
    parts = [sparse.csr_array(features.numbers), features.one_hot()]
    inputs = sparse.csr_matrix(sparse.hstack(parts, format="csr", dtype=float))
    with warnings.catch_warnings(action="ignore"):
        fitted = LogisticRegression(max_iter=500).fit(inputs, labels)
    return NetworkClassifier(layout, Layers.classifier([fitted.coef_.T], [fitted.intercept_]))


def _forest(profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator) -> Fitted:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(n_jobs=-1, random_state=int(rng.integers(2**31)))
    return _fit(forest, lambda values: values, values, labels)


def _boosting(profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator) -> Fitted:
    from sklearn.ensemble import HistGradientBoostingClassifier

    categorical = profile.schema.categorical
    empty = np.isnan(values).all(axis=0)

    def prepare(values: Floats) -> Floats:
        return np.where(empty, 0.0, np.where(categorical, ranked_codes(values), values))

    boosting = HistGradientBoostingClassifier(
        categorical_features=categorical,
        # Its validation split needs every class on both sides.
        early_stopping="auto" if np.bincount(labels).min() > 1 else False,
        random_state=int(rng.integers(2**31)),
    )
    return _fit(boosting, prepare, values, labels)


def _fit(estimator: Any, prepare: Callable[[Floats], Any], values: Floats, labels: Ints) -> Fitted:
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(prepare(values), labels)
    return _Trees(estimator, prepare)


LEARNERS: dict[str, Learner] = {
    "logistic": _logistic,
    "mlp": partial(fit_network, SHALLOW, "relu"),
    "deep": partial(fit_network, DEEP, "gelu"),
    "forest": _forest,
    "boosting": _boosting,
}
