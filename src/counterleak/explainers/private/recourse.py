"""Private advice that survives retraining, from the model and the private synthetic table alone.

The least change that turns a decision exploits the model's noise, and the next retraining removes
it. So a smooth student chooses the changes, and the model confirms them with a margin.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from counterleak.core.parallel import chunks
from counterleak.core.profile import same
from counterleak.core.service import REFUSED
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._recourse.fallback import MAX_EXAMPLES, copy_examples
from counterleak.explainers._recourse.features import describe_features
from counterleak.explainers._recourse.noise import is_smooth, retraining_loss, retraining_noise
from counterleak.explainers._recourse.scores import Scale
from counterleak.explainers._recourse.search import Search
from counterleak.explainers._recourse.student import Student
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.explainers.settings import check_count

MAX_K = 10
# Privacy noise puts about this many rows beyond each end of a column, times the square root of the
# number of features, over epsilon. Their share is taken to lie within the two limits.
_NOISY_ROWS, _LEAST_DOUBT, _MOST_DOUBT = 60, 0.002, 0.05
# A student of two classes skips the rows where they share less probability than this.
_LEAST_WEIGHT = 0.02
_CELLS_PER_BATCH = 25_000


@dataclass(eq=False)
class Recourse(PrivateExplainer):
    """Give differentially private advice that is likely to hold after the model is retrained.

    An answer changes few features, each in a direction that helps people in general, to round
    values. It depends only on the person, the model and the private synthetic table. `fit` spends
    the budget once, and the guarantee then holds for any number of explanations.

    Parameters
    ----------
    k : int, default=1
        The most answers per query, up to 10. Each one does without the main change of every
        earlier one, and changes entirely different features where that is possible.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import Recourse
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = Recourse(epsilon=5).fit(lambda rows: rows.income >= 50, X)
    >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
    >>> bool(result.counterfactuals.income.iloc[0] >= 50)
    True
    """

    name = "recourse"

    k: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k, MAX_K)

    def _learn(self, training: Training) -> None:
        scored = training.predictions.classes != REFUSED
        self._values, predictions = training.values[scored], training.predictions.take(scored)
        self._scale = Scale.of(training.model, predictions)
        self._logits, self._classes = self._scale.logits(predictions), predictions.classes
        noisy = _NOISY_ROWS * training.values.shape[1] ** 0.5 / self.epsilon
        doubt = np.clip(noisy / (self.learnt.table.about_rows + 1), _LEAST_DOUBT, _MOST_DOUBT)
        self._features = describe_features(training.values, training.compiled, doubt)
        self._is_smooth = is_smooth(training, self._features)
        self._slots = np.array([each.slots(self._values) for each in self._features], np.int16)
        # By the class that is left and the class that is wanted. Each is made when first needed.
        self._searches: dict[tuple[int, int], Search] = {}

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        found, owners = [queries.values[:0]], [np.empty(0, np.intp)]
        if not self._features or not len(self._values):
            return found[0], owners[0]
        # Each query aims at the wanted class that it is nearest to, and on a tie the most common.
        shares = np.bincount(self._classes, minlength=self._logits.shape[1]) / len(self._classes)
        nearness = self._scale.logits(queries.predictions) + np.log(shares + 1e-30) / 2
        goals = np.where(queries.wanted, nearness, -np.inf).argmax(axis=1)
        pairs = np.column_stack([queries.predictions.classes, goals])
        for own, goal in np.unique(pairs, axis=0).tolist():
            members = np.flatnonzero((pairs == (own, goal)).all(axis=1))
            for part in chunks(len(members), _CELLS_PER_BATCH // max(len(self._features), 12)):
                rows, owner = self._alternatives(queries.take(members[part]), own, goal)
                found.append(rows)
                owners.append(members[part][owner])
        return np.vstack(found), np.concatenate(owners)

    def _alternatives(self, queries: Queries, own: int, goal: int) -> tuple[Floats, Ints]:
        """Return up to `k` answers for each query, with different features."""
        search, found, owners = self._search(own, goal), [], []
        used, main = np.zeros((2, *queries.values.shape), bool)
        asked = np.arange(len(queries))
        copy = partial(copy_examples, search, examples=self._examples(goal))
        attempts: list[tuple[Callable[[Queries, Bools], tuple[Floats, Ints]], Bools]]
        for turn in range(self.k):
            if not search.student.is_faithful:
                attempts = [(copy, used), (search.best, main)]
            elif turn:
                attempts = [(search.best, used), (search.best, main)]
            else:
                attempts = [
                    (search.best, used),
                    (partial(search.best, extremes=True), used),
                    (copy, used),
                ]
            rows, owner = queries.values[:0], asked[:0]
            for attempt, barred in attempts:
                if len(left := np.setdiff1d(asked, owner)):
                    more, whose = attempt(queries.take(left), barred[left])
                    rows, owner = np.vstack([rows, more]), np.append(owner, left[whose])
            found.append(rows)
            owners.append(owner)
            if turn + 1 == self.k or not len(asked := np.sort(owner)):
                break
            used[owner] |= ~same(rows, queries.values[owner])
            main[owner] |= self._main_changes(search.student, queries.values[owner], rows)
        return np.vstack(found), np.concatenate(owners)

    def _main_changes(self, student: Student, before: Floats, after: Floats) -> Bools:
        """Mark the columns of the change that gains the most in each row."""
        leaders = np.array([each.columns[0] for each in self._features])
        changed = self._compiled.changes(before, after)[:, leaders]
        gains = np.where(changed, student.effects(after) - student.effects(before), -np.inf)
        return np.asarray(self._compiled.leaders == leaders[gains.argmax(axis=1), None])

    def _search(self, own: int, goal: int) -> Search:
        if (own, goal) not in self._searches:
            weights = softmax(self._logits, axis=1)[:, [own, goal]].sum(axis=1)
            kept = weights >= min(_LEAST_WEIGHT, weights.max())
            margins, weights = self._logits[kept, goal] - self._logits[kept, own], weights[kept]
            slots = self._slots[:, kept].astype(np.intp)
            student = Student.fit(self._features, slots, expit(margins), weights)
            if own not in self._classes:
                # The synthetic table has lost this rare class, so the student has never seen it.
                student = replace(student, fidelity=0.0)
            # Only errors near the boundary matter.
            errors = abs(margins - student.logits(self._values[kept]))
            error = np.average(errors, weights=weights * expit(margins) * expit(-margins) + 1e-300)
            share = weights @ expit(margins) / len(self._values)
            noise = retraining_noise(error, self._is_smooth, share * self.learnt.table.about_rows)
            loss = retraining_loss(error, self._is_smooth)
            self._searches[own, goal] = Search(student, self._scale, noise, loss)
        return self._searches[own, goal]

    def _examples(self, goal: int) -> Floats:
        """Return synthetic rows of the class `goal`, or else those that come nearest to it."""
        if not len(rows := np.flatnonzero(self._classes == goal)):
            rows = np.argsort(self._logits.max(axis=1) - self._logits[:, goal], kind="stable")
        return np.asarray(self._values[rows[:MAX_EXAMPLES]])
