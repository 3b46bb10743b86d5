"""Tables 1 and 2: how good the answers to random queries are. All rows are standardised."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from counterleak.core.service import Service
from counterleak.core.types import Floats
from counterleak.reproductions.sheet import Sheet


def record_quality(
    sheet: Sheet,
    services: Mapping[str, Service],
    queries: pd.DataFrame,
    test: pd.DataFrame,
    errors: Callable[[Floats], Floats],
) -> None:
    """Over all the answers that a service gives, valid or not."""

    def realism(name: str, values: Floats) -> None:
        error = float(errors(values).mean())
        sheet.add("table2", {"realism": error / values.shape[1], "summed": error}, rows=name)

    realism("real rows", test.to_numpy())
    realism("queries", before := queries.to_numpy())
    for name, service in services.items():
        answers = service.explain(queries)
        after = answers.counterfactuals.to_numpy()
        asked = answers.predictions.take(answers.answered)
        rise = answers.counterfactual_predictions.probabilities - asked.probabilities
        if len(after):
            figures = {
                "prediction_gain": rise[np.arange(len(rise)), 1 - asked.classes].mean(),
                "actionability": np.abs(after - before[answers.answered]).sum(axis=1).mean(),
            }
            sheet.add("table1", figures, explainer=name)
            realism(name, after)
        for measure, rows in (("validity", queries), ("validity_on_real_rows", test)):
            sheet.add("table1", {measure: validity(service, rows)}, explainer=name)


def validity(service: Service, rows: pd.DataFrame) -> float:
    answers = service.explain(rows)
    before, after = answers.predictions.take(answers.answered), answers.counterfactual_predictions
    return float(np.sum(before.classes != after.classes) / len(rows))
