"""The counterfactual of least cost under all constraints.

A linear model is solved exactly, and a tree ensemble by a search on its cuts. Any other model is
searched by calling it. With `prove`, a mixed-integer program then finds a cheaper answer or proves
that there is none.
"""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.parallel import checkpoint
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.least.linear import search_linear
from counterleak.explainers._search.least.moves import Grid, Moves, folded_structure, unfold
from counterleak.explainers._search.least.program import solve
from counterleak.explainers._search.least.trees import TreeSearch
from counterleak.explainers._search.least.trial import Best, search_by_trial
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers._search.relaxation import Relaxation
from counterleak.explainers._search.surrogate import sample_synthetic
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.results import Explanations
from counterleak.models.structure.forms import TIE, LinearModel, TreeEnsemble
from counterleak.models.structure.reading import read_structure
from counterleak.tables.queries import read_queries

_ANCHORS = 2_048
# A model that adds up in single precision may reject a row on its boundary. It then gets a margin.
_MARGINS = (0.0, 3e-5)


@dataclass(eq=False)
class Optimal(Explainer):
    """Find the counterfactual of least cost for each query.

    The answer is exact for a linear model, and nearly always the least for a tree ensemble. For
    any other model it is the best of a local search. Changed values stay within the range and the
    categories that many training rows share. The least change lies on the decision boundary, so it
    reveals the model, and often does not survive retraining.

    Parameters
    ----------
    prove : bool, default=False
        Whether a solver checks each answer, for a linear model or a tree ensemble. The result's
        `proved` then says which answers are proved least, and which failures impossible.
    time_limit : float, default=10
        The most seconds that the solver spends on one query.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from counterleak.explainers import Optimal
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> model = DecisionTreeClassifier().fit(X, X.income >= 50)
    >>> result = Optimal(prove=True).fit(model, X).explain(pd.DataFrame({"income": [30]}))
    >>> result.counterfactuals.income.tolist(), result.proved.tolist()
    ([50], [True])
    """

    name = "optimal"

    prove: bool = False
    time_limit: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.prove, bool | np.bool_):
            raise InputError(f"prove must be true or false, not {self.prove!r}.")
        if not isinstance(self.time_limit, Real) or not self.time_limit > 0:
            raise InputError(f"time_limit must be above 0 seconds, not {self.time_limit!r}.")
        # While `explain` proves a batch: whether each encoded query was proved, by its bytes.
        self._proofs: dict[bytes, bool] | None = None

    def _learn(self, training: Training) -> None:
        model, profile, compiled = training.model, training.profile, training.compiled
        space = Relaxation(profile, compiled, extrapolates=False)
        space.restrict(training.values)
        self._grid = Grid.of(compiled, space.common, training.values)
        anchors = space.confine(sample_synthetic(training, space, _ANCHORS, blend=True))
        self._anchors = NeighbourIndex(profile, compiled, anchors, training.predict(anchors))
        structure = read_structure(model, profile, training.values)
        # Among more than two classes, a threshold on one probability is not linear in the scores.
        if len(profile.schema.classes) > 2 and model.rule.threshold is not None:
            structure = None
        self._structure = structure and folded_structure(structure, compiled.groups)
        self._search: TreeSearch | LinearModel | None = None
        if isinstance(self._structure, TreeEnsemble):
            self._search = TreeSearch(self._structure, self._grid, compiled, training.values)
        elif self._structure:
            self._search = self._structure
        elif self.prove:
            raise InputError(
                "prove needs a linear model or a tree ensemble whose preprocessing treats each "
                "column separately, and with a threshold only two classes; remove prove."
            )

    def explain(self, X: Any) -> Explanations:
        """Find the cheapest counterfactual for each query. The model confirms every one.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_features)
            The queries, as for `Explainer.explain`.

        Returns
        -------
        Explanations
            The counterfactuals, the reason for each query that got none, and with `prove`
            whether each of those is proved.

        Examples
        --------
        >>> import pandas as pd
        >>> from counterleak.explainers import Optimal
        >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
        >>> explainer = Optimal().fit(lambda rows: rows.income >= 50, X)
        >>> explainer.explain(pd.DataFrame({"income": [30]})).counterfactuals
           income
        0      50
        """
        if not self.prove:
            return super().explain(X)
        # A copy collects the proofs, so that calls from several threads do not mix theirs.
        proving, proofs = copy.copy(self), dict[bytes, bool]()
        proving._proofs = proofs
        result = Explainer.explain(proving, X)
        _, values = self._profile.covering(read_queries(X, self._profile, self._model.spellings)[1])
        proved = [proofs.get(row.tobytes(), False) for row in values]
        return replace(result, proved=pd.Series(proved, result.queries.index, bool, "proved"))

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        search, settled = self._search, np.zeros(len(queries), bool)
        moves = Moves.of(self._grid, queries.feasible_set, isinstance(search, LinearModel))
        # On the boundary, the fast predictor's single precision can disagree with the model.
        best = Best(replace(queries, predictor=self._model) if search else queries)
        covered = self._structure.covers(moves.own) if self._structure else settled
        if isinstance(search, LinearModel):
            settled = self._search_linear(search, moves, best, covered)
        elif search:
            settled = self._search_trees(search, moves, best, covered)
        search_by_trial(self._anchors, moves, best, np.flatnonzero(~settled))
        for n in np.flatnonzero(covered).tolist() if self.prove else ():
            is_proved = self._solve(moves, best, n)
            if self._proofs is not None:
                self._proofs[queries.values[n].tobytes()] = is_proved
        found = np.flatnonzero(np.isfinite(best.costs))
        return best.rows[found], found

    def _goals(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each class, and when it is decided: where `direction @ scores > least`."""
        assert self._structure is not None
        if (count := len(self._structure.base)) == 1:
            for target, sign in enumerate((-1.0, 1.0)):
                yield target, np.array([[sign]]), np.array([sign * self._structure.boundary])
            return
        for target, own in enumerate(np.eye(count)):
            others = np.delete(np.arange(count), target)
            # Of tied classes, the first is decided.
            yield target, own - np.eye(count)[others], np.where(others < target, TIE, -TIE)

    def _search_linear(self, model: LinearModel, moves: Moves, best: Best, covered: Bools) -> Bools:
        """Solve the covered queries exactly, and return which ones that has settled."""
        # Each goal alone, without rules or a cap on changes, bounds the cost from below. The
        # solver is needed only where no such answer is valid.
        feasible_set, bound = best.queries.feasible_set, np.full(len(covered), np.inf)
        for target, directions, leasts in self._goals():
            if not len(some := np.flatnonzero(covered & best.queries.wanted[:, target])):
                continue
            dearest = np.zeros(len(some))
            for direction, least in zip(directions, leasts.tolist(), strict=True):
                rows, found = search_linear(model, moves.take(some), direction, least)
                rows, owner = feasible_set.stored(unfold(moves.compiled, rows[found])), some[found]
                best.offer(rows, owner)
                dearest[found] = np.maximum(dearest[found], feasible_set.take(owner).cost(rows))
                dearest[~found] = np.inf
            bound[some] = np.minimum(bound[some], dearest)
        settled = covered & (best.costs <= bound)
        for n in np.flatnonzero(covered & ~settled).tolist():
            settled[n] = self._solve(moves, best, n)
        return np.asarray(settled)

    def _search_trees(self, search: TreeSearch, moves: Moves, best: Best, covered: Bools) -> Bools:
        """Search the cuts. Return for which queries a search by trial would add nothing."""
        feasible_set, settled = best.queries.feasible_set, covered.copy()

        def attempt(moves: Moves, some: Ints, *goal: Floats) -> tuple[Floats, Ints]:
            rows, found = search.search(moves.take(some), *goal)
            rows, some = unfold(moves.compiled, rows[found]), some[found]
            rejected = ~best.offer(rows, some)
            return rows[rejected], some[rejected]

        for target, direction, least in self._goals():
            some: Ints = np.flatnonzero(covered & best.queries.wanted[:, target])
            for margin in _MARGINS:
                if not len(some) or not np.isfinite(least).all():
                    break
                rows, some = attempt(moves, some, direction, least + margin)
                # The search knows nothing of rules between columns. Where it breaks one, the row
                # is repaired, and it runs again within what the rules allow each column.
                broken = ~feasible_set.take(some).holds(rows)
                rows, owner, some = rows[broken], some[broken], some[~broken]
                if len(owner):
                    more, whose = attempt(moves.within_rules(), owner, direction, least + margin)
                    rows, owner = np.vstack([rows, more]), np.append(owner, whose)
                    best.offer(feasible_set.take(owner).project(rows), owner)
                    settled[owner] = False
            settled[some] = False
        return np.asarray(settled & np.isfinite(best.costs))

    def _solve(self, moves: Moves, best: Best, query: int) -> bool:
        """Let the solver improve one query's answer. Return whether it is then proved least."""
        assert self._search is not None
        owner, deadline = np.array([query]), time.monotonic() + self.time_limit
        one, queries, is_proved = moves.take(owner), best.queries.take(owner), True
        for target, direction, least in self._goals():
            if not queries.wanted[0, target] or np.isposinf(least).any():
                continue
            for margin in _MARGINS:
                checkpoint()
                seconds = max(deadline - time.monotonic(), 1e-3)
                goal = direction, least + margin
                row, is_solved = solve(self._search, one, *goal, best.costs[query], seconds)
                if row is None:
                    break
                rows = queries.feasible_set.project(unfold(moves.compiled, row[None]))
                if best.offer(rows, owner)[0]:
                    break
                is_solved = False
            is_proved &= is_solved
        return is_proved
