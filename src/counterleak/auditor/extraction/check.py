"""The extraction check: score the outsiders' surrogates on holdout rows that they never saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from itertools import groupby, pairwise, product

import numpy as np
import pandas as pd

from counterleak.attacks.extraction import Attack
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.auditor.check import Audit, Check, at_most
from counterleak.auditor.extraction.results import Cost, CurvePoint, Extraction
from counterleak.auditor.options import Options
from counterleak.auditor.results import LimitCheck
from counterleak.auditor.splits import HoldoutSplit
from counterleak.auditor.target import AuditTarget
from counterleak.config import Knowledge, Limits
from counterleak.core.encoding import MAX_CATEGORIES
from counterleak.core.parallel import map_jobs
from counterleak.core.profile import Profile
from counterleak.core.random import stream
from counterleak.core.service import REFUSED, Calls, Meter, Service
from counterleak.core.types import Bools
from counterleak.models.model import Model
from counterleak.serving.policies import most_calls
from counterleak.stats.intervals import LEVEL, Estimate, repeated_share

BUDGETS = (50, 100, 200, 500, 1_000)
REPEATS = 5
OUTSIDER_ROWS = 100
GOALS = (0.8, 0.9, 0.95)
# More rows of one class would hardly narrow the intervals.
_ROWS_PER_CLASS = 1_000
_OUTSIDERS: tuple[Knowledge, ...] = ("schema", "rows")


class ExtractionCheck(Check):
    """How cheaply an outsider can train a surrogate of the model, with explanations and without."""

    name = "extraction"
    result_type = Extraction

    def run(self, audit: Audit) -> Extraction:
        model, service, options = audit.audited.model, audit.service, audit.options
        assert model is not None
        assert service is not None
        audit.progress("Extracting the model, with and without explanations")
        allowed = most_calls(audit.audited.policies)
        return check_extraction(model, service, audit.holdout, _budgets(options), allowed, options)

    def most_calls(self, audited: AuditTarget, holdout: HoldoutSplit, options: Options) -> int:
        # Each attack runs with explanations and without.
        runs = 2 * len(_OUTSIDERS) * len(options.extraction) * REPEATS
        return len(holdout.evaluation) + runs * max(_budgets(options))

    def is_limited(self, limits: Limits) -> bool:
        return limits.calls is not None

    def compare(self, result: Extraction, limits: Limits) -> Iterator[LimitCheck]:
        """Compare the better of the outsider's surrogates, with explanations or without."""
        name, limit, calls = "max_balanced_agreement", limits.max_balanced_agreement, limits.calls
        found = [
            astuple(point.balanced_agreement)
            for point in result.best
            if point.calls == calls and point.outsider in ("schema", limits.outsider)
        ]
        if limit is not None and found and result.is_informative:
            best = Estimate(*np.max(found, axis=0).tolist())
            yield LimitCheck(name, limit, best, at_most(limit, best), calls)
        elif limit is not None:
            yield LimitCheck(name, limit, None, "undecided", calls)


def _budgets(options: Options) -> list[int]:
    return sorted({*BUDGETS, options.limits.calls or BUDGETS[0]})


class EvaluationSet:
    """Holdout rows of every class that the model decides, and what it decides for them."""

    def __init__(self, model: Model, outline: Profile, rows: pd.DataFrame) -> None:
        decided = pd.Series(model.predict(rows).classes)
        self.counts = np.unique(decided[decided != REFUSED], return_counts=True)[1]
        chosen = (
            (decided.groupby(decided).cumcount() < _ROWS_PER_CLASS) & (decided != REFUSED)
        ).to_numpy()
        self.values, self.truth = outline.encode(rows[chosen]), decided.to_numpy()[chosen]


def outline_of(model: Model, reference: pd.DataFrame) -> Profile:
    """Return what a published schema would say, with categories in alphabetical order."""
    outline = Profile.of(model.schema, reference).outline()
    levels = {
        j: pd.Index([*sorted(each[:MAX_CATEGORIES], key=str), *each[MAX_CATEGORIES:]], dtype=object)
        for j, each in outline.levels.items()
    }
    return replace(outline, levels=levels)


def check_extraction(
    model: Model,
    service: Service,
    holdout_split: HoldoutSplit,
    budgets: Sequence[int],
    allowed_calls: int | None,
    options: Options,
) -> Extraction:
    """Run the attacks. One that is cut off at `allowed_calls` keeps the surrogate that it has."""
    attacks, seed = options.extraction, options.seed
    allowed = {calls: min(calls, allowed_calls or calls) for calls in budgets}
    outline = outline_of(model, holdout_split.reference.rows)
    evaluation, real = (
        EvaluationSet(model, outline, holdout_split.evaluation.rows),
        outline.encode(holdout_split.reference.rows[:OUTSIDER_ROWS]),
    )

    def run(task: tuple[Knowledge, Attack]) -> tuple[list[tuple[CurvePoint, float]], Calls, float]:
        (knows, attack), meter = task, Meter(service)
        outsider = ExtractionOutsider(meter, outline, real if knows == "rows" else real[:0])
        hits = defaultdict(list)
        # One stream for all attacks, so that the published ones are compared on the same queries.
        for copy in attack.copy(
            outsider, sorted(set(allowed.values())), REPEATS, stream(seed, f"extraction {knows}")
        ):
            hits[copy.explanations, copy.calls].append(
                copy.decide(evaluation.values) == evaluation.truth
            )
        points = [
            _point(
                evaluation,
                np.array(repeats),
                2 * len(attacks),
                attack.spec,
                knows,
                explanations,
                calls,
            )
            for explanations, calls in product((False, True), budgets)
            if len(repeats := hits[explanations, allowed[calls]]) == REPEATS
        ]
        spent = Calls(meter.predict_calls, meter.explain_calls)
        return points, spent, meter.refused / (spent.predict + spent.explain)

    results = map_jobs(run, list(product(_OUTSIDERS, attacks)), options.jobs)
    found, spent, refused = zip(*results, strict=True)
    points = [each for curve in found for each in curve]
    best = tuple(_best(points))
    return Extraction(
        majority_floor=float(evaluation.counts.max() / evaluation.counts.sum()),
        balanced_floor=1 / len(evaluation.counts),
        repeats=REPEATS,
        evaluation_rows=len(evaluation.truth),
        calls=Calls(sum(each.predict for each in spent), sum(each.explain for each in spent)),
        outsider_rows=len(real),
        refused=min(refused[: len(attacks)]),
        curves=tuple(point for point, _ in points),
        best=best,
        costs=tuple(
            Cost(knows, goal, *(_calls_needed(best, knows, each, goal) for each in (True, False)))
            for knows, goal in product(_OUTSIDERS, GOALS)
        ),
    )


def _point(
    evaluation: EvaluationSet,
    hits: Bools,
    rivals: int,
    attack: str,
    knows: Knowledge,
    explanations: bool,
    calls: int,
) -> tuple[CurvePoint, float]:
    """Return the point, and a lower bound that holds together with those of its rivals."""
    shares, equal = hits.astype(float), np.ones(len(evaluation.counts))
    agreement, balanced = (
        repeated_share(shares, evaluation.truth, each) for each in (evaluation.counts * 1.0, equal)
    )
    joint = repeated_share(shares, evaluation.truth, equal, 1 - (1 - LEVEL) / rivals)
    return CurvePoint(attack, knows, explanations, calls, agreement, balanced), joint.low


def _best(points: Sequence[tuple[CurvePoint, float]]) -> Iterator[CurvePoint]:
    def scenario(pair: tuple[CurvePoint, float]) -> tuple[int, bool, int]:
        return _OUTSIDERS.index(pair[0].outsider), pair[0].explanations, pair[0].calls

    for _, group in groupby(sorted(points, key=scenario), scenario):
        rivals, lows = zip(*group, strict=True)
        winner = max(rivals, key=lambda point: point.balanced_agreement.value)
        high = max(point.balanced_agreement.high for point in rivals)
        yield replace(
            winner, balanced_agreement=replace(winner.balanced_agreement, low=max(lows), high=high)
        )


def _calls_needed(
    best: Sequence[CurvePoint], knows: Knowledge, explanations: bool, goal: float
) -> int | None:
    curve = [
        (point.calls, point.balanced_agreement.value)
        for point in best
        if (point.outsider, point.explanations) == (knows, explanations)
    ]
    if curve and curve[0][1] >= goal:
        return curve[0][0]
    for (fewer, below), (more, above) in pairwise(curve):
        if above >= goal:
            calls = fewer * (more / fewer) ** ((goal - below) / (above - below))
            return max(int(round(calls, -1)), fewer + 1)
    return None
