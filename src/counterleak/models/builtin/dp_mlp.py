"""The built-in `dp-mlp`, a network with differentially private input scales and weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.encoding import Layout
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.specs import Specified
from counterleak.core.types import Floats, Ints
from counterleak.models.builtin.network import NetworkClassifier
from counterleak.models.model import Model, NetworkWeights
from counterleak.nets.layers import Layers
from counterleak.privacy.accounting import check_epsilon, rho_for, sgd_spend
from counterleak.privacy.budget import Budget
from counterleak.privacy.results import Spend
from counterleak.privacy.synthesis import Public, synthesise
from counterleak.privacy.table import SyntheticTable

_HIDDEN = (32,)
_STEPS = 300
_RATE = 2e-2
_MOST_BATCH = 1_024
# The share of the budget that finds each column's scale or categories.
_SCALES_SHARE = 0.4
_SYNTHETIC_ROWS = 5_000


class PrivateModel(Model):
    """A network built only from differentially private outputs, so it is safe to save and share."""

    def __init__(
        self,
        schema: Schema,
        table: SyntheticTable,
        layers: Layers,
        spends: tuple[Spend, ...],
        rule: Decision,
    ) -> None:
        self.table, self.layers, self.spends = table, layers, spends
        rows = table.draw(schema.columns, _SYNTHETIC_ROWS)
        profile = Profile.of(schema, rows)
        network = NetworkClassifier(Layout(profile), layers)
        network_weights = NetworkWeights(
            lambda queries: network.layout.features(_encoded(table, profile, queries)), layers
        )
        super().__init__(
            schema,
            lambda queries: (network(_encoded(table, profile, queries)), None),
            rows,
            rule,
            network_weights=network_weights,
        )


@dataclass(frozen=True)
class DpMlp(Specified):
    """The settings of `dp-mlp`. `epsilon` is its whole privacy budget."""

    name = "dp-mlp"

    epsilon: float = 1.0

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon)

    def fit(
        self,
        schema: Schema,
        rows: pd.DataFrame,
        labels: Ints,
        rule: Decision,
        public: Public,
        rng: np.random.Generator,
    ) -> PrivateModel:
        """Train with DP-SGD, without early stopping, since validation would cost privacy too."""
        from counterleak.privacy.dp_sgd import fit_privately

        budget = Budget(_SCALES_SHARE * rho_for(self.epsilon), "model: ")
        table = synthesise(budget, schema, rows, public, linked=False)
        layout = Layout(Profile.of(schema, table.draw(schema.columns, _SYNTHETIC_ROWS)))
        values, classes = _encoded(table, layout.profile, rows), np.eye(len(schema.classes))
        batch = min(_MOST_BATCH, table.about_rows / 10)
        spend = sgd_spend(
            "model: DP-SGD", budget.spends, self.epsilon, batch / table.about_rows, _STEPS
        )

        def examples(positions: Ints) -> tuple[Floats, Floats]:
            return layout.dense(values[positions]), classes[labels[positions]]

        layers = Layers.initial((layout.size, *_HIDDEN, len(classes)), "tanh", rng)
        layers.weights[-1][:] *= 0.1
        layers = fit_privately(layers, len(rows), examples, spend, batch, _RATE)
        return PrivateModel(schema, table, layers, (*budget.spends, spend), rule)


def _encoded(table: SyntheticTable, profile: Profile, rows: pd.DataFrame) -> Floats:
    """Encode rows, without the columns that the noise has hidden, which have no scale."""
    return np.where(table.hidden, np.nan, profile.encode(rows))
