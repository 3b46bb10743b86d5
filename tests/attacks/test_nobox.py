import numpy as np
import pandas as pd
import pytest
from direct import direct_scores
from hypothesis import given
from hypothesis import strategies as st
from people import features, make_people
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from counterleak import InputError, nobox_scores


def piles(columns=6, reference=120, seed=0):
    """The first half of the targets are nearly copied in the release."""
    rng = np.random.default_rng(seed)
    targets, released, others = (rng.normal(size=(n, columns)) for n in (80, 300, reference))
    released[:40] = targets[:40] + rng.normal(0, 0.01, (40, columns))
    return targets, released, others


def auc(scores):
    return roc_auc_score(np.arange(len(scores)) < len(scores) / 2, scores)


@pytest.mark.slow
def test_targets_are_ranked_as_synth_mia_ranks_them(shared_data):
    folder = shared_data.parent / "expected" / "nobox_scores"
    rows = [
        pd.read_csv(folder / f"{n}.csv").to_numpy() for n in ("targets", "released", "reference")
    ]
    expected = pd.read_csv(folder / "scores.csv").drop(columns="member")
    found = nobox_scores(*rows, attacks=list(expected))
    assert expected.shape[1] == 19
    assert np.array_equal(rankdata(found, axis=0), rankdata(expected, axis=0))


@pytest.mark.parametrize("scale", [1e-4, 1, 300, np.geomspace(1e-3, 1e3, 6)])
def test_the_scores_equal_their_formulas_in_any_units(scale):
    rows = [each * scale for each in piles()]
    expected = direct_scores(*rows)
    found = nobox_scores(*rows, attacks=list(expected))
    for name, scores in expected.items():
        np.testing.assert_allclose(found[name], scores, rtol=1e-5, atol=1e-8, err_msg=name)


def test_mc_counts_beyond_the_neighbours_that_were_searched():
    targets, released, reference = piles()
    released[100:250] = targets[70] + np.random.default_rng(1).normal(0, 1e-4, (150, 6))
    found = nobox_scores(targets, released, reference, attacks="mc").mc
    assert found[70] == 0.5
    assert np.array_equal(found, direct_scores(targets, released, reference)["mc"])


@pytest.mark.slow
def test_all_scores_come_under_the_targets_index_and_repeat():
    targets, released, reference = (pd.DataFrame(each) for each in piles())
    found = nobox_scores(
        targets.set_axis(targets.index + 7), released[released.columns[::-1]], reference
    )
    assert (found.shape, found.index[0]) == ((80, 23), 7)
    assert auc(found.ensemble_mean) > 0.75
    assert auc(found.ensemble_vote) > 0.6
    alone = nobox_scores(targets, released, reference, attacks=["logan", "classifier"])
    assert np.array_equal(alone, found[["logan", "classifier"]])


@pytest.mark.slow
def test_the_learners_see_the_reference_rows():
    rng = np.random.default_rng(0)
    targets = rng.normal(size=(200, 4)) + 2 * (np.arange(200) >= 100)[:, None]
    released = np.vstack([rng.normal(size=(300, 4)), rng.normal(2, 1, (300, 4))])
    found = nobox_scores(targets, released, rng.normal(2, 1, (300, 4)), attacks="logan,classifier")
    assert min(auc(found.logan), auc(found.classifier)) > 0.85


def one_hot(rows):
    return np.hstack([rows, np.eye(3)[np.digitize(rows[:, 0], [-0.5, 0.5])]])


def with_gaps(rows):
    return np.where(rows > 1.5, np.nan, rows)


AWKWARD = {
    "one-hot": [one_hot(each) for each in piles()],
    "constant": [np.column_stack([each, np.full(len(each), 7.0)]) for each in piles()],
    "duplicated columns": [np.hstack([each, each]) for each in piles()],
    "duplicated rows": [piles()[0], *(each.repeat(3, axis=0) for each in piles()[1:])],
    "missing": [with_gaps(each) for each in piles()],
    "wide": piles(columns=60, reference=25),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.slow
def test_awkward_data_still_shows_the_copies(kind, form):
    found = nobox_scores(*map(form, AWKWARD[kind]))
    assert np.isfinite(found).all(axis=None)
    assert auc(found.dcr_l2) > 0.95
    assert min(auc(found.domias), auc(found.gen_lra_k1), auc(found.ensemble_mean)) > 0.6


def test_frames_may_hold_text_and_units_do_not_matter():
    targets, released, reference = (features(make_people(n, n)) for n in (100, 400, 200))
    rows = [targets, pd.concat([targets[:50], released]), reference]
    found = nobox_scores(*rows, attacks="dcr_l1,domias")
    assert auc(found.dcr_l1) == 1
    in_cents = nobox_scores(
        *(each.assign(income=100 * each.income) for each in rows), attacks=found.columns
    )
    np.testing.assert_allclose(in_cents, found, atol=1e-7)


def test_mc_and_dpi_do_not_saturate():
    targets, released, reference = piles(reference=15)
    released[:60] = targets[:60]
    found = nobox_scores(targets, released, reference, attacks=["mc", "dpi_l2_k5"])
    assert list(found.mc > 0) == [True] * 60 + [False] * 20
    assert found.dpi_l2_k5.value_counts().max() < 25


@given(st.lists(st.integers(1, 6), min_size=4, max_size=4), st.integers(0, 99))
@pytest.mark.slow
def test_any_tiny_table_gives_finite_scores(sizes, seed):
    rng = np.random.default_rng(seed)
    rows = [rng.choice([0, 1, np.nan], (count, sizes[0])) for count in sizes[1:]]
    assert np.isfinite(nobox_scores(*rows, attacks=DETERMINISTIC)).all(axis=None)


DETERMINISTIC = ["dcr_diff_l1", "dpi_l2_k20", "mc", "domias", "gen_lra_k50"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attacks": ["dcr"]}, "no-box attack 'dcr'"),
        ({"released": np.empty((0, 6))}, "no row in the released"),
        ({"reference": np.ones((9, 5))}, "5 columns in the reference"),
        ({"targets": np.full((3, 6), np.inf)}, "infinity"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = dict(zip(("targets", "released", "reference"), piles(), strict=True))
    with pytest.raises(InputError, match=message):
        nobox_scores(**arguments | change)
