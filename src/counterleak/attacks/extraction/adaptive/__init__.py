"""Our adaptive attack: ask about plausible people, and choose each batch by the answers so far.

Random queries lie where nobody does, and a class says little. This outsider makes up people from
the schema and the counterfactuals, regresses on the log-odds, and asks where its copy is in doubt.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from counterleak.attacks.extraction.adaptive.sampler import QuerySampler
from counterleak.attacks.extraction.adaptive.student import Student
from counterleak.attacks.extraction.attack import Attack, Copy
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.outsider import Copier
from counterleak.core.encoding import Layout
from counterleak.core.parallel import map_threads
from counterleak.core.types import Floats

_FIRST_BATCH = 15
# The made-up people that a batch is chosen from, at least.
_PEOPLE = 600


@dataclass(frozen=True)
class Adaptive(Attack):
    name = "adaptive"

    def copy(
        self, outsider: Copier, budgets: Sequence[int], repeats: int, rng: np.random.Generator
    ) -> Iterator[Copy]:
        """Each repeat is an outsider of its own. They only send their batches together."""
        sketch, layout = QuerySampler(outsider.outline, outsider.rows), Layout(outsider.outline)
        for explanations in (False, True):
            runs = [_Run(sketch, layout, own) for own in rng.spawn(repeats)]
            for start, stop in _rounds(budgets):
                batches = [run.queries(stop - start) for run in runs]
                heard = query_service(
                    outsider.service, outsider.outline, batches, explanations, start
                )
                usable = [each.within(stop) for each in heard]
                map_threads(
                    lambda pair: pair[0].learn(pair[1]), list(zip(runs, usable, strict=True))
                )
                for run in runs:
                    if stop in budgets and run.student is not None:
                        yield Copy(self.spec, explanations, stop, run.student.decide)


class _Run:
    def __init__(self, sketch: QuerySampler, layout: Layout, rng: np.random.Generator) -> None:
        self._sketch, self._layout, self._rng = sketch, layout, rng
        self._seen: QueryLog | None = None
        self.student: Student | None = None

    def queries(self, count: int) -> Floats:
        if self.student is None:
            return self._sketch.draw(count, None, self._rng)
        people = self._sketch.draw(max(_PEOPLE, 3 * count), self._seen, self._rng)
        return people[self.student.choose(people, count, self._rng)]

    def learn(self, new: QueryLog) -> None:
        if len(new):
            self._seen = new if self._seen is None else QueryLog.joined([self._seen, new])
            people = self._sketch.draw(_PEOPLE, self._seen, self._rng)
            self.student = Student(self._layout, self._seen, people, self.student, self._rng)


def _rounds(budgets: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Batches grow with the calls made so far, and end at every budget."""
    start = 0
    for budget in sorted(budgets):
        while start < budget:
            stop = min(budget, start + max(start if start > 100 else start // 2, _FIRST_BATCH))
            stop = budget if budget - stop < (stop - start) / 2 else stop
            yield start, stop
            start = stop
