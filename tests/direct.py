"""The 19 deterministic no-box scores straight from their formulas: one library call per attack."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde
from sklearn.neighbors import NearestNeighbors

FLOOR = 1e-20


def nearest(rows, targets, k, norm):
    return NearestNeighbors(n_neighbors=k, p=norm).fit(rows).kneighbors(targets)


def density(rows):
    fitted = gaussian_kde(rows.T, "silverman")
    return lambda points: fitted(points.T) + FLOOR


def gen_lra(targets, released, reference, k):
    before = density(reference)
    return [
        np.log(density(np.vstack([reference, target]))(released[near])).sum()
        - np.log(before(released[near])).sum()
        for target, near in zip(targets, nearest(released, targets, k, 2)[1], strict=True)
    ]


def direct_scores(targets, released, reference):
    scores = {}
    for norm in (1, 2):
        scores[f"dcr_l{norm}"] = -nearest(released, targets, 1, norm)[0][:, 0]
        scores[f"dcr_diff_l{norm}"] = (
            nearest(reference, targets, 1, norm)[0] - nearest(released, targets, 1, norm)[0]
        )[:, 0]
        for k in (5, 10, 15, 20):
            found = nearest(np.vstack([released, reference]), targets, k, norm)[1]
            ours = (found < len(released)).sum(axis=1)
            scores[f"dpi_l{norm}_k{k}"] = ours / np.maximum(k - ours, 1)
    squares = cdist(targets, released, "sqeuclidean")
    scores["mc"] = (squares < np.median(squares.min(axis=1))).mean(axis=1)
    scores["domias"] = np.log(density(released)(targets) / density(reference)(targets))
    for k in (1, 5, 10, 20, 50):
        scores[f"gen_lra_k{k}"] = np.array(gen_lra(targets, released, reference, k))
    return scores
