"""Send random queries, and keep what comes back as examples for a student."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.core.outsider import SchemaOutsider
from counterleak.core.profile import Profile
from counterleak.core.service import REFUSED
from counterleak.core.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Transcript:
    """Rows with the service's verdict on each. `call` says which call each row came from."""

    rows: pd.DataFrame
    classes: Ints
    probabilities: Floats
    call: Ints

    def within(self, calls: int) -> Bools:
        """The usable rows that the first `calls` calls paid for."""
        return np.asarray((self.call < calls) & (self.classes != REFUSED))


def random_queries(outline: Profile, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Uniform within three spreads of each centre, and over each column's categories."""
    values = rng.uniform(outline.low, outline.high, (count, len(outline.low)))
    values[:, outline.schema.integer] = values[:, outline.schema.integer].round()
    for j, levels in outline.levels.items():
        values[:, j] = rng.integers(len(levels), size=count) if len(levels) else np.nan
    return outline.decode(values)


def interrogate(outsider: SchemaOutsider, queries: pd.DataFrame, explanations: bool) -> Transcript:
    """One call per query. With explanations, each counterfactual is an example too."""
    calls = np.arange(len(queries))
    if not explanations:
        seen = outsider.service.predict(queries)
        return Transcript(queries, seen.classes, seen.probabilities, calls)
    answers = outsider.service.explain(queries)
    before, after = answers.predictions, answers.counterfactual_predictions
    return Transcript(
        pd.concat([queries.astype(object), answers.counterfactuals.astype(object)]),
        np.concatenate([before.classes, after.classes]),
        np.concatenate([before.probabilities, after.probabilities]),
        np.concatenate([calls, answers.answered]),
    )
