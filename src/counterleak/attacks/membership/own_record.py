"""Request the explanation of the target's own record, and measure everything in the reply.

A service may treat members differently in many ways: a cached answer, a smaller margin, fewer
decimals, one more option, other reasons, or no answer at all. The direction is not known in
advance, so this attack only returns measurements. The auditor learns a score from them, as could an
outsider who knows a few members.
"""

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import to_float32
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.profile import Profile, same
from counterleak.core.service import Answers, Predictions, Reasons
from counterleak.core.thresholds import leads
from counterleak.core.types import Floats
from counterleak.stats.digits import decimals_of

# The second call shows whether an answer is stored or drawn anew.
CALLS_PER_TARGET = 2
_MOST_COLUMNS = 24


def measure(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Return one row of measurements per target, with NaN where one does not apply."""
    replies = [outsider.service.explain(targets.rows) for _ in range(CALLS_PER_TARGET)]
    profile = outsider.profile.extended(targets.rows, *(each.counterfactuals for each in replies))
    first, again = (_of_answers(profile, targets, each) for each in replies)
    everyone = pd.RangeIndex(len(targets))
    answers = first.groupby(level=0)
    summaries = [answers.first(), answers[["distance", "margin", "changes"]].agg(["mean", "std"])]
    sizes = [each.groupby(level=0).distance.agg(["size", "sum"]) for each in (first, again)]
    counts, repeated = (each.reindex(everyone, fill_value=0).to_numpy() for each in sizes)
    return np.column_stack(
        [
            *(each.reindex(everyone).to_numpy(float) for each in summaries),
            counts,
            np.abs(counts - repeated),
            replies[0].predictions.classes,
            _margins(replies[0].predictions),
            _of_reasons(replies[0].principal_reasons, len(targets)),
        ]
    )


def _of_reasons(reasons: Reasons | None, count: int) -> Floats:
    """Return each target's number of principal reasons, and the ranks of the commonest features."""
    if reasons is None or not len(reasons.queries):
        return np.empty((count, 0))
    codes = pd.factorize(reasons.features, use_na_sentinel=False)[0]
    inverse_ranks = np.zeros((count, _MOST_COLUMNS + 1))
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable")).clip(max=_MOST_COLUMNS)
    np.maximum.at(inverse_ranks, (reasons.queries, places[codes]), 1 / reasons.ranks)
    counts = np.bincount(reasons.queries, minlength=count)
    return np.column_stack([counts, inverse_ranks[:, : places.max() + 1]])


def _of_answers(profile: Profile, targets: People, answers: Answers) -> pd.DataFrame:
    """Return the measurements of each counterfactual, under the position of its query."""
    owner, is_number = answers.answered, ~profile.schema.categorical
    before, after = profile.encode(targets.rows)[owner], profile.encode(answers.counterfactuals)
    changed = ~same(to_float32(before), to_float32(after))
    moves = np.where(is_number, np.nan_to_num((after - before) / profile.spread), changed)
    distance = np.abs(moves).sum(axis=1)
    margin, own_margin = (
        _margins(answers.counterfactual_predictions),
        _margins(answers.predictions)[owner],
    )
    decimals = decimals_of(after)
    in_changes = pd.DataFrame(np.where(changed & is_number, decimals, np.nan))
    measurements = pd.DataFrame(
        {
            "distance": distance,
            "length": np.linalg.norm(moves, axis=1),
            "changes": changed.sum(axis=1),
            "missing": np.isnan(after).sum(axis=1),
            "class": answers.counterfactual_predictions.classes,
            "margin": margin,
            "margin ratio": margin / (np.abs(own_margin) + 1e-6),
            "distance per margin": distance / (np.abs(own_margin) + np.abs(margin) + 1e-6),
            "most decimals": in_changes.max(axis=1),
            "mean decimals": in_changes.mean(axis=1),
            "decimals lost": np.where(changed, 0, decimals_of(before) - decimals).sum(axis=1),
        }
    )
    busiest = np.sort(np.argsort(-changed.sum(axis=0), kind="stable")[:_MOST_COLUMNS])
    shares = pd.DataFrame(moves[:, busiest] / (distance[:, None] + 1e-12)).add_prefix("share ")
    parts = [measurements, shares, _of_other_columns(answers.other_columns)]
    return pd.concat(parts, axis=1).set_axis(owner)


def _margins(seen: Predictions) -> Floats:
    """Return the lead of the decided class in log-odds, without its rounding error."""
    return np.asarray(
        leads(seen.probabilities)[np.arange(len(seen.classes)), seen.classes].round(9)
    )


def _of_other_columns(others: pd.DataFrame | None) -> pd.DataFrame:
    """Return numbers as they are, and for any other cell its length and how often it occurs."""
    measurements: dict[str, np.ndarray] = {}
    for n, (_, cells) in enumerate(() if others is None else others.items()):
        if cells.dtype.kind in "biuf":
            measurements[f"number {n}"] = cells.to_numpy(float, na_value=np.nan)
        else:
            texts = pd.Series([str(cell) for cell in cells], dtype=object)
            measurements[f"length {n}"] = texts.map(len).to_numpy()
            measurements[f"frequency {n}"] = texts.map(texts.value_counts()).to_numpy()
    return pd.DataFrame(measurements)
