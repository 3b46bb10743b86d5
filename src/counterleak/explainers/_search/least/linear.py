"""The least change for a linear model with one goal, which is a knapsack problem.

Each number offers equal steps in the direction that helps. A category, or a number that is missing
or has to move, offers a choice among a few values. Branch and bound solves that exactly. Rules
between columns and a cap on changes are left to the caller.
"""

from dataclasses import replace

import numpy as np

from counterleak.core.parallel import checkpoint
from counterleak.core.types import Bools, Floats
from counterleak.explainers._search.least.moves import Moves, multiples
from counterleak.models.structure.forms import LinearModel


def search_linear(
    model: LinearModel, moves: Moves, direction: Floats, least: float
) -> tuple[Floats, Bools]:
    """Return a folded row for each query, and whether `direction @ scores > least` there."""
    from counterleak.search.knapsack import cheapest

    slopes, columns = model.weights @ direction, np.arange(len(model.weights))
    is_amount, signs = moves.compiled.is_amount, np.where(slopes > 0, 1.0, -1.0)
    # An amount that may not stay starts from the nearest value that it may have.
    forced = moves.has_size & ~moves.may_stay
    moves = replace(moves, own=np.where(forced, moves.own.clip(moves.low, moves.high), moves.own))
    best, terms = np.where(slopes > 0, moves.high, moves.low), model.terms(moves.own) @ direction

    # The choices of a column are to stay, and then its codes or its best value.
    targets, gains, costs = [], [], []
    for j in columns.tolist():
        if j in moves.allowed:
            is_open = moves.allowed[j]
            values = np.tile(np.arange(is_open.shape[1], dtype=float), (len(is_open), 1))
            after = np.broadcast_to(
                (model.categories[j] @ direction)[: values.shape[1]], values.shape
            )
        else:
            values, after = best[:, j, None], best[:, j, None] * slopes[j]
            is_open = is_amount[j] & ~moves.has_size[:, j, None] & ~np.isnan(values)
        stays = moves.may_stay[:, j] | (forced[:, j] & ~np.isnan(moves.own[:, j]))
        targets.append(np.column_stack([moves.own[:, j], values]))
        gains.append(np.column_stack([np.zeros(len(values)), after - terms[:, j, None]]))
        price = np.where(is_open, moves.compiled.weights[j], np.inf)
        costs.append(np.column_stack([np.where(stays, 0.0, np.inf), price]))
    firsts = np.cumsum([0, *(each.shape[1] for each in targets)])
    target, gain, cost = (np.hstack(each) for each in (targets, gains, costs))

    nearest = np.where(slopes > 0, *moves.next_values()[::-1])
    counts = np.nan_to_num(np.rint(np.abs(best - nearest) / moves.steps) + 1) * (slopes != 0)
    first_steps = np.nan_to_num(np.abs(nearest - moves.own))
    missing = least - (model.base @ direction + terms.sum(axis=1))
    chosen, taken = np.zeros((2, *moves.own.shape), np.int64)
    found, per_unit = np.zeros(len(missing), bool), (np.abs(slopes), moves.compiled.prices)
    gain, counts = np.nan_to_num(gain), np.ascontiguousarray(counts, np.int64)
    for n, needed in enumerate(missing.tolist()):
        checkpoint()
        amounts = *per_unit, first_steps[n].copy(), moves.steps, counts[n]
        choices = firsts, gain[n].copy(), cost[n].copy()
        found[n] = np.isfinite(cheapest(choices, amounts, needed, chosen[n], taken[n]))
    stepped = nearest + signs * (taken - 1) * moves.steps
    stepped = multiples(stepped - moves.steps / 2, moves.steps, True) + 0.0
    return np.where(taken > 0, stepped, np.take_along_axis(target, chosen, axis=1)), found
