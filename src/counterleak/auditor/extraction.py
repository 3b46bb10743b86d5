"""The extraction check: score the outsider's copies on holdout rows that it never saw."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from counterleak.core.features import featurise
from counterleak.core.outsider import Outsider, SchemaOutsider
from counterleak.core.randomness import stream
from counterleak.core.results.extraction import CurvePoint, Extraction
from counterleak.core.results.figures import Calls
from counterleak.core.service import REFUSED, Meter
from counterleak.extraction import ATTACKS, copy_model
from counterleak.stats.intervals import repeated_share

BUDGETS = (50, 100, 200, 500, 1_000)
REPEATS = 5


def check_extraction(
    outsider: Outsider, evaluation: pd.DataFrame, budgets: Sequence[int], seed: int
) -> Extraction:
    meter, outline = Meter(outsider.service), outsider.profile.outline()
    rng = stream(seed, "extraction")
    copies = copy_model(SchemaOutsider(meter, outline), ATTACKS, budgets, REPEATS, rng)

    truth = outsider.service.predict(evaluation).classes
    features = featurise(outline, outline.encode(evaluation[truth != REFUSED]))
    truth = truth[truth != REFUSED]
    hits = defaultdict(list)
    for copy in copies:
        guessed = copy.network.probabilities(features).argmax(axis=1)
        hits[copy.attack, copy.explanations, copy.calls].append(guessed == truth)

    curves = [
        CurvePoint(
            attack=attack,
            outsider="schema",
            explanations=explanations,
            calls=calls,
            agreement=repeated_share(np.array(repeats), np.zeros_like(truth)),
            balanced_agreement=repeated_share(np.array(repeats), truth),
        )
        for (attack, explanations, calls), repeats in sorted(hits.items())
        if len(repeats) == REPEATS
    ]
    counts = np.unique(truth, return_counts=True)[1]
    return Extraction(
        majority_floor=float(counts.max() / counts.sum()),
        balanced_floor=1 / len(counts),
        repeats=REPEATS,
        evaluation_rows=len(truth),
        calls=Calls(meter.predict_calls, meter.explain_calls),
        refused=meter.refused / (meter.predict_calls + meter.explain_calls),
        curves=tuple(curves),
    )
