"""Measure a lender's principal reasons and notices: their coverage, agreement with SHAP and speed.

The lender has a LightGBM pipeline of 300 trees with two derived ratios, a cut-off of 0.12, and past
delinquencies that nobody can change. The peer is the package `shap`.
"""

import numpy as np
import pandas as pd
from common import TINY, can_run, cases, load, make_parser, print_header, print_row, sized, timed
from lightgbm import LGBMClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from counterleak import Decision
from counterleak.explainers import Nice, Recourse

NAMES = "util age late_30 debt income lines late_90 mortgages late_60 dependants default".split()  # noqa: SIM905
FROZEN = ["age", "late_30", "late_60", "late_90", "dependants"]
SOURCES = {"debt_ratio": {"debt", "income"}, "income_each": {"income", "dependants"}}
RULE = Decision(class_=1, threshold=0.12, favourable=0)
TRAINING, APPLICANTS, PEER_ROWS = sized((30_000, 10_000, 300), (600, 30, 5))


def lender_table(folder, seed):
    """Return Give Me Some Credit, shuffled, with monthly debt payments in place of their ratio."""
    if TINY:
        table = pd.DataFrame(np.random.default_rng(seed).poisson(2, (1_000, 11)), columns=NAMES)
        return table.assign(default=(table.util + table.late_90 > 6) * 1)
    table = load(folder, "gmsc_raw").set_axis(NAMES, axis=1).sample(frac=1, random_state=seed)
    return table.assign(debt=(table.debt * table.income.fillna(1)).round())


def with_ratios(rows):
    ratio, each = rows.debt / (rows.income + 1), rows.income / (rows.dependants + 1)
    return rows.assign(debt_ratio=ratio, income_each=each)


def is_rejected(model, rows):
    return model.predict_proba(rows)[:, 1] >= RULE.threshold


def share_named(result, inputs, risks):
    """Return the share of people for whom a reason is the input that adds the most risk."""
    named = result.principal_reasons.groupby(level=0).feature.agg(set)
    tops = zip(inputs.index, inputs.columns[risks.argmax(axis=1)], strict=True)
    return np.mean([bool(SOURCES.get(top, {top}) & named[query]) for query, top in tops])


def shap_values(booster, background, inputs):
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    peer = shap.TreeExplainer(booster, masker, feature_perturbation="interventional")
    return timed(peer.shap_values, inputs, check_additivity=False)


def measure_trees(train, labels, others):
    booster = LGBMClassifier(n_estimators=sized(300, 5), learning_rate=sized(0.03, 0.5), verbose=-1)
    model = make_pipeline(FunctionTransformer(with_ratios), booster).fit(train, labels)
    rejected = others[is_rejected(model, others)][:APPLICANTS]
    inputs, real = with_ratios(rejected), with_ratios(train[~is_rejected(model, train)][:100])
    own = booster.predict(inputs[: 10 * PEER_ROWS], pred_contrib=True)[:, :-1]
    has_peer = can_run("shap")
    against_real = shap_values(booster, real, inputs[:PEER_ROWS])[1] if has_peer else own
    figures = "with a reason", "path-dependent", "interventional", "reasons, s", "notices, s"
    print_header(["explainer"], ["rejected", *figures, "shap, s", "times as fast"])
    for kind in cases([Nice, Recourse]):
        explainer = kind(frozen=FROZEN).fit(model, train, decision=RULE)
        # The first call compiles the kernel, or loads it from the cache.
        explainer.clone().fit(model, train[:500], decision=RULE).explain(rejected[:1]).notices()
        result = explainer.explain(rejected)
        ranking, _ = timed(result.find_reasons)
        writing, notices = timed(result.notices)
        peer = np.nan
        if has_peer:
            background = explainer._profile.decode(explainer._ranker.background(0))
            seconds, _ = shap_values(booster, with_ratios(background), inputs[: PEER_ROWS // 3])
            peer = seconds * len(inputs) / (PEER_ROWS // 3)
        print_row(
            explainer.spec,
            f"{len(rejected):,}",
            f"{notices.str.contains('1. Your').sum():,}",
            f"{share_named(result, inputs[: len(own)], own):.1%}",
            f"{share_named(result, inputs[: len(against_real)], against_real):.1%}",
            f"{ranking:.2f}",
            f"{writing:.2f}",
            f"{peer:.0f}",
            f"{peer / (ranking + writing):.0f}",
        )


def measure_linear(train, labels, others):
    """Compare the contributions with weight * (value - mean), for both choices of the mean."""
    train, others = (rows.clip(upper=train.quantile(0.99), axis=1) for rows in (train, others))
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    model.fit(train, labels)
    explainer = Nice(frozen=list(train)).fit(model, train, decision=RULE)
    rejected = others[is_rejected(model, others)][: 3 * PEER_ROWS]
    reasons = explainer.explain(rejected).principal_reasons
    cells = rejected.index.get_indexer(reasons.index), train.columns.get_indexer(reasons.feature)
    means = {
        "the typical rows": explainer._profile.decode(explainer._ranker._typical[0]),
        "all approved training rows": train[~is_rejected(model, train)],
    }
    print_header(["mean of"], ["largest error", "mean contribution"])
    for name, rows in means.items():
        gaps = model[:-1].transform(rejected) - model[:-1].transform(rows).mean(axis=0)
        errors = np.abs(reasons.contribution + (gaps * model[-1].coef_)[cells])
        print_row(name, f"{errors.max():.1g}", f"{reasons.contribution.mean():.2f}")


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0, help="The seed of the split.")
    options = parser.parse_args()
    table = lender_table(options.data, options.seed)
    labels = table.pop("default")
    parts = table[:TRAINING], labels[:TRAINING], table[TRAINING:]
    measure_trees(*parts)
    print()
    measure_linear(*parts)


if __name__ == "__main__":
    main()
