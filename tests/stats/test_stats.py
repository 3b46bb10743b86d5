import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from counterleak.stats.intervals import proportion, repeated_share
from counterleak.stats.permutation import permute, rank_weights
from counterleak.stats.roc import Roc, auc_gain


def halves(count):
    return np.arange(2 * count) < count


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 20))
def test_roc_figures_match_scikit_learn_with_ties(seed, count, distinct):
    scores = np.random.default_rng(seed).integers(distinct, size=2 * count).astype(float)
    roc = Roc(scores, halves(count))
    assert roc.auc().value == pytest.approx(metrics.roc_auc_score(halves(count), scores))
    assert roc.pr_auc().value == pytest.approx(
        metrics.average_precision_score(halves(count), scores)
    )
    for estimate in (roc.auc(), roc.pr_auc(), roc.tpr_at(0.01), roc.tpr_at(0.1)):
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1


def test_tied_scores_are_worth_a_guess():
    roc = Roc(np.zeros(200), halves(100))
    assert roc.auc().value == 0.5
    assert roc.tpr_at(0.01).value == pytest.approx(0.01)


def test_a_perfect_attack_still_has_an_interval():
    auc = Roc(halves(50).astype(float), halves(50)).auc()
    assert auc.value == 1
    assert 0.9 < auc.low < 0.99


@pytest.mark.parametrize(("count", "shift"), [(100, 0), (100, 2), (1000, 0), (1000, 2)])
@pytest.mark.slow
def test_intervals_cover_the_truth(count, shift):
    rng = np.random.default_rng(0)
    truths = stats.norm.cdf(shift / 2**0.5), stats.norm.sf(stats.norm.isf(0.01) - shift)
    covered = []
    for _ in range(1600):
        roc = Roc(rng.normal(size=2 * count) + shift * halves(count), halves(count))
        estimates = roc.auc(), roc.tpr_at(0.01)
        covered.append(
            [e.low <= truth <= e.high for e, truth in zip(estimates, truths, strict=True)]
        )
    auc, tpr = np.mean(covered, axis=0)
    assert 0.92 <= auc <= 0.98
    assert tpr >= 0.93


def test_proportion_is_wilsons():
    expected = stats.binomtest(7, 50).proportion_ci(method="wilson")
    estimate = proportion(7 / 50, 50)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


def test_balanced_share_weighs_a_rare_class_equally_and_widens_the_interval():
    strata = np.array([0] * 990 + [1] * 10)
    hits = np.tile(strata == 0, (5, 1))
    assert repeated_share(hits, strata, np.array([990, 10])).value == pytest.approx(0.99)
    balanced = repeated_share(hits, strata, np.ones(2))
    assert balanced.value == 0.5
    assert balanced.high > 0.6


@pytest.mark.slow
def test_false_alarms_stay_at_the_level_with_many_tied_attacks():
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(200):
        scores = rng.integers(0, 3, (4, 80)).astype(float)
        weights = np.hstack([rank_weights(each, rng.integers(2, size=80)) for each in scores])
        alarms += permute(weights, halves(40), rng).p_value() <= 0.05
    assert 1 <= alarms <= 21


@pytest.mark.slow
def test_a_leak_in_the_tail_alone_is_found():
    rng = np.random.default_rng(0)
    scores = np.tile(rng.random(1000), 2)
    scores[:20], scores[20:40] = 2, -1
    assert abs(Roc(scores, halves(1000)).auc().value - 0.5) < 0.02
    assert permute(rank_weights(scores, np.zeros(2000, int)), halves(1000), rng).p_value() < 0.01


def test_sparse_weights_give_the_hypergeometric_tail():
    weights = np.zeros((3000, 1))
    weights[:14] = weights[-2:] = 1
    p_value = permute(weights, np.arange(3000) < 2000, np.random.default_rng(0)).p_value()
    assert p_value == pytest.approx(stats.hypergeom.sf(13, 3000, 16, 2000), abs=0.01)


def test_constant_scores_are_never_significant():
    weights = rank_weights(np.ones(100), np.zeros(100, int))
    assert permute(weights, halves(50), np.random.default_rng(0)).p_value() == 1


@pytest.mark.slow
def test_labels_are_permuted_within_blocks():
    rng, blocks = np.random.default_rng(0), np.arange(600) % 2
    is_member = rng.random(600) < np.where(blocks, 0.9, 0.4)
    weights = (blocks + rng.random(600))[:, None]
    assert permute(weights, is_member, rng).p_value() < 0.001
    assert permute(weights, is_member, rng, blocks).p_value() > 0.001
    assert permute(weights + 0.3 * is_member[:, None], is_member, rng, blocks).p_value() < 0.001


@pytest.mark.parametrize("epsilon", [0.5, 2.0])
def test_the_bound_on_epsilon_is_below_the_truth_and_near_it(epsilon):
    rng, is_member = np.random.default_rng(0), np.arange(2000) < 1000
    bounds = [
        Roc(is_member + rng.laplace(0, 1 / epsilon, 2000), is_member).epsilon(0.95)
        for _ in range(100)
    ]
    assert 0.5 * epsilon < np.median(bounds) < np.quantile(bounds, 0.95) < epsilon


@pytest.mark.slow
def test_the_interval_for_a_gain_in_auc_covers():
    rng, is_member = np.random.default_rng(0), np.arange(400) < 200
    covered = 0
    for _ in range(1500):
        shared, own = rng.normal(size=(2, 400))
        gain = auc_gain(is_member + (shared + own) / 2**0.5, shared, is_member)
        covered += gain.low <= special.ndtr(2**-0.5) - 0.5 <= gain.high
    assert 0.92 <= covered / 1500 <= 0.98
