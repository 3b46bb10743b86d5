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
