"""Find what tells training rows from holdout rows, and condition on it.

A later holdout, or cleaning that was done in training only, lets attacks tell the two sides apart
with no leak at all. The tests here use many more rows than the attacks do, so they see such a
difference first. People are then compared only with those of the same propensity to be a training
row (Rosenbaum and Rubin, 1983).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.auditor.duplicates import is_repeated
from counterleak.auditor.records import Records
from counterleak.core.encoding import Layout
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints
from counterleak.stats.controls import CONTROL_LEVEL, Control, passes_unless_significant
from counterleak.stats.cross_fitting import FOLDS, cross_fitted_logits

# With more people the tests would object to shifts far too small for any attack to notice.
MOST_COMPARED = 10_000
_MOST_NAMED = 5
_LEAST_EXPECTED = 10
# Shares of a column's ranks: the bins of the tests, and the knots of the propensity's curves.
_KNOTS = np.array([0, 0.01, 0.03, *np.arange(1, 10) / 10, 0.95, 0.97, 0.99, 1])
_MOST_CATEGORIES = 12
_MOST_MODELLED = 20
# People whose log-odds of being a training row differ by less than this count as alike.
_STRATUM_WIDTH = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Covariates:
    """What is known of each person without the model: their values, and summaries of those."""

    names: list[str]
    # The leading ones that are columns of the table, or its target.
    columns: int
    is_category: Bools
    # One line per person. A number is given as its rank, from 0 to 1.
    values: Floats
    is_training: Bools
    persons: Ints
    labels: Ints | None

    @classmethod
    def of(cls, schema: Schema, train: Records, holdout: Records, rng: np.random.Generator) -> Self:
        people = train.one_row_each().beside(holdout.one_row_each())
        is_training = np.arange(len(people)) < train.headcount
        profile, values = Profile.with_values(schema, people.rows)
        names, is_category = list(map(str, schema.columns)), list(schema.categorical)
        summaries = _summaries(profile, values)
        if people.labels is not None:
            folds = rng.integers(FOLDS, size=len(people))
            fit = _label_fit(profile, values, people.labels, is_training, folds)
            summaries["how the target depends on the features"] = fit
            names, is_category = [*names, "the target"], [*is_category, True]
            values = np.column_stack([values, people.labels])
        table = pd.DataFrame(np.column_stack([values, *summaries.values()]))
        categories = np.array([*is_category, *[False] * len(summaries)])
        ranks = np.where(categories, table, table.rank(pct=True) - 0.5 / len(table))
        known = [*names, *summaries]
        return cls(known, len(names), categories, ranks, is_training, people.persons, people.labels)

    def compare(self, chosen: Ints) -> tuple[Control, tuple[str, ...]]:
        """Test the `chosen` people, with one error rate for all, and name what differs most."""
        adjusted = np.minimum(self._p_values(chosen) * len(self.names), 1.0)
        order = [j for j in np.argsort(adjusted, kind="stable") if adjusted[j] <= CONTROL_LEVEL]
        named = [j for j in order if j < self.columns] or order
        control = passes_unless_significant(float(adjusted.min()))
        return control, tuple(self.names[j] for j in named[:_MOST_NAMED])

    def strata(self, rng: np.random.Generator) -> Ints:
        """Return each person's stratum of the propensity to be a training row."""
        from sklearn.linear_model import LogisticRegression

        fitted = self.sample(rng)
        p_values = self._p_values(fitted)
        modelled = [j for j in np.argsort(p_values, kind="stable") if p_values[j] < 0.05]
        # Trees find interactions. They get coarse bins, so as to find no single values.
        coarse = np.column_stack(
            [self._bins(j) for j in np.argsort(p_values)[: 3 * _MOST_MODELLED]]
        )
        trees = cross_fitted_logits(coarse, self.is_training, rng.integers(FOLDS, size=len(coarse)))

        def design(rows: Ints | slice) -> Floats:
            curves = [self._curve(j, rows) for j in modelled[:_MOST_MODELLED]]
            if self.labels is not None:
                is_commonest = self.labels[rows, None] == np.bincount(self.labels + 1).argmax() - 1
                curves += [each * is_commonest for each in curves[:3]]
            return np.column_stack([trees[rows], *curves])

        model = LogisticRegression(solver="newton-cholesky")
        model.fit(design(fitted), self.is_training[fitted])
        logits = [model.decision_function(design(part)) for part in chunks(len(trees), 50_000)]
        return np.asarray(pd.factorize(np.round(np.concatenate(logits) / _STRATUM_WIDTH))[0])

    def sample(self, rng: np.random.Generator) -> Ints:
        """Return the positions of up to `MOST_COMPARED` people from each side."""
        sides = (np.flatnonzero(self.is_training == side) for side in (True, False))
        return np.concatenate([rng.permutation(each)[:MOST_COMPARED] for each in sides])

    def balanced(self, strata: Ints, rng: np.random.Generator) -> Ints:
        """Return the positions of a sample that has as many of either side in each stratum."""
        chosen = self.sample(rng)
        people = pd.DataFrame({"stratum": strata[chosen], "side": self.is_training[chosen]})
        people["place"] = people.groupby(["stratum", "side"]).cumcount()
        return chosen[people.duplicated(["stratum", "place"], keep=False)]

    def _p_values(self, chosen: Ints) -> Floats:
        side, p_values = self.is_training[chosen], []
        for j, is_category in enumerate(self.is_category):
            cells = np.nan_to_num(self.values[chosen, j], nan=-2)
            if is_category or not np.ptp(cells):
                p_values.append(_same_shares(cells, side))
            else:
                # A test for a shift, and one for any change of shape or of missingness.
                shift = stats.mannwhitneyu(cells[side], cells[~side]).pvalue
                p_values.append(2 * min(shift, _same_shares(self._bins(j, chosen), side)))
        return np.array(p_values)

    def _bins(self, j: int, rows: Ints | slice = slice(None)) -> Floats:
        cells = self.values[rows, j]
        bins = (
            cells.clip(max=_MOST_CATEGORIES) if self.is_category[j] else _KNOTS.searchsorted(cells)
        )
        return np.where(np.isnan(cells), -2.0, bins)

    def _curve(self, j: int, rows: Ints | slice) -> Floats:
        """Return the terms of a piecewise linear curve, or of one effect for each category."""
        cells = self.values[rows, j]
        if self.is_category[j]:
            return np.asarray(
                self._bins(j, rows)[:, None] == np.arange(-2, _MOST_CATEGORIES + 1), float
            )
        hats = [np.interp(cells, _KNOTS, peak) for peak in np.eye(len(_KNOTS))]
        return np.asarray(np.nan_to_num(np.column_stack([*hats, np.isnan(cells)])))


def overlap(strata: Ints, is_training: Bools) -> float:
    """Return the share of either side that has a counterpart on the other, from 0 to 1."""
    shares = [
        np.bincount(strata[side], minlength=strata.max() + 1) / side.sum()
        for side in (is_training, ~is_training)
    ]
    return float(np.minimum(*shares).sum())


def duplicates_differ(schema: Schema, train: Records, holdout: Records) -> bool:
    """Return whether rows with a duplicate are on one side more often than its share.

    That is the mark of oversampling, or of duplicates that were dropped from one side only.
    """
    both = train.one_row_each().joined(holdout.one_row_each())
    repeated, side = is_repeated(schema, both.rows), np.arange(len(both)) < train.headcount
    table = [[int((a & b).sum()) for a in (repeated, ~repeated)] for b in (side, ~side)]
    return bool(stats.fisher_exact(table).pvalue <= CONTROL_LEVEL / 10)


def _summaries(profile: Profile, values: Floats) -> dict[str, Floats]:
    """Return measures of whole rows, which cleaning and resampling change more than any column."""
    farthest, unique = np.zeros((2, len(values)))
    for j, cells in enumerate(values.T):
        if j not in profile.levels:
            farthest = np.fmax(farthest, np.abs(cells - profile.centre[j]) / profile.spread[j])
        codes = pd.factorize(cells, use_na_sentinel=False)[0]
        unique += np.bincount(codes)[codes] == 1
    return {"its outliers": farthest, "how often values repeat": unique}


def _label_fit(
    profile: Profile, values: Floats, labels: Ints, is_training: Bools, folds: Ints
) -> Floats:
    """Return how well a ridge classifier, fitted on other training rows, predicts each label.

    If labels follow other rules in the holdout, any model is surer of the training rows.
    """
    layout, fit = Layout(profile, _MOST_CATEGORIES), np.zeros(len(values))
    truth = labels[:, None] == np.arange(labels.max() + 1)

    def design(rows: Ints) -> Floats:
        return np.column_stack([layout.dense(values[rows]).clip(-4, 4), np.ones(len(rows))])

    for fold in range(FOLDS):
        fitted = np.flatnonzero(is_training & (folds != fold))
        fitted = fitted[:: 1 + len(fitted) // (MOST_COMPARED + 1)]
        inputs = design(fitted)
        gram = inputs.T @ inputs + 10 * np.eye(inputs.shape[1])
        weights = np.linalg.solve(gram, inputs.T @ truth[fitted])
        scored = np.flatnonzero(folds == fold)
        for rows in (scored[part] for part in chunks(len(scored), 4_000_000 // layout.size)):
            fit[rows] = (design(rows) @ weights * truth[rows]).sum(axis=1)
    return fit


def _same_shares(codes: Floats, side: Bools) -> float:
    """Return the p-value of Pearson's test, without the values that are too rare for it."""
    counts = stats.contingency.crosstab(side, codes).count
    common = counts.sum(axis=0) * min(side.mean(), 1 - side.mean()) >= _LEAST_EXPECTED
    return float(stats.chi2_contingency(counts[:, common]).pvalue) if common.sum() > 1 else 1.0
