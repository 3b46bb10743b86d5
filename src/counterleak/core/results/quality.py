"""How useful the explanations are."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quality:
    explainer: str
    # The held-out rows that were owed an explanation. The means are None if none got one.
    queries: int
    validity: float | None
    changed_features: float | None
    distance: float | None
    copies_of_training_rows: float | None
    # The share of the queries, real rows from outside training, that equal a training row.
    copies_by_chance: float | None = None
    prediction_gain: float | None = None
    actionability: float | None = None
    # An autoencoder's error, so lower is more realistic.
    realism: float | None = None
    realism_of_queries: float | None = None
    # None unless some query got several counterfactuals.
    diversity: float | None = None
