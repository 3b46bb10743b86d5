"""Compare `recourse` with `private-nice`: survival, distance, changes, answers and time.

python benchmarks/recourse.py DATA_DIR [tables] [lender] [audits]
"""

import numpy as np
from common import (
    TINY,
    cases,
    load,
    make_model,
    parse_parts,
    print_header,
    print_row,
    sized,
    timed,
)
from sklearn import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import counterleak
from counterleak import Decision
from counterleak.core.profile import Profile, same
from counterleak.explainers import PrivateNice, Recourse

# Each table's favourable class.
FAVOURABLE = {
    "heloc": "Good",
    "gmsc": 0,
    "adult": ">50K",
    "california_housing": 1,
    "acs_income": ">50K",
    "compas": 1,
}
TRAINING_ROWS, REJECTED, ACCEPTED = 8_000, sized(1_000, 20), sized(150, 10)
REFITS, EPSILON = sized(3, 1), sized(1, 20)


def make_classifier(name):
    if name == "mlp":
        return make_model("mlp")
    model = make_model("boosting")
    if name == "forest":
        model.steps[-1] = "forest", RandomForestClassifier(sized(100, 5), random_state=0)
    else:
        from lightgbm import LGBMClassifier

        model.steps[-1] = "lightgbm", LGBMClassifier(verbose=-1, n_jobs=1, random_state=0)
    return model


def fit_with_refits(model, rows, labels):
    """Return the fitted model, and its refits on 90% of the rows, each with another seed."""
    refits = []
    for seed in range(1, REFITS + 1):
        kept = np.random.default_rng(seed).permutation(len(rows))[: int(0.9 * len(rows))]
        refit = clone(model)
        refit[-1].set_params(random_state=seed)
        refits.append(refit.fit(rows.iloc[kept], labels.iloc[kept]))
    return model.fit(rows, labels), refits


def measure(explainer, model, refits, rows, queries):
    """Return the share answered, survival, distance, changed features and CPU seconds."""
    seconds, result = timed(explainer.explain, queries)
    found = result.counterfactuals
    profile = Profile.of(explainer.model.schema, rows).extended(queries, found)
    before, after = profile.encode(queries.loc[found.index]), profile.encode(found)
    return [
        len(found) / len(queries),
        np.mean([refit.predict(found) for refit in refits] == model.predict(found)),
        profile.distances(before, after).sum(axis=1).mean(),
        (~same(before, after)).sum(axis=1).mean(),
        seconds,
    ]


def tables(folder):
    labels = ["table", "model", "queries", "answered", "survival", "changes"]
    print_header(labels[:2], [*labels[2:], "distance ratio", "seconds", "reverse"])
    totals = []
    for name in cases(FAVOURABLE):
        table = load(folder, name).sample(frac=1, random_state=3)
        count = min(TRAINING_ROWS, int(0.75 * len(table)))
        rows, others = table.iloc[:count, :-1], table.iloc[count : count + 40_000, :-1]
        saved = None
        for kind in cases(["forest", "lightgbm", "mlp"]):
            model, refits = fit_with_refits(make_classifier(kind), rows, table.iloc[:count, -1])
            # Both methods, and all three models, use one synthetic table.
            saved = saved or PrivateNice(epsilon=EPSILON).fit(model, rows).learnt
            pair = [
                each(epsilon=EPSILON, saved=saved).fit(model) for each in (Recourse, PrivateNice)
            ]
            is_accepted = model.predict(others) == sized(FAVOURABLE[name], 1)
            rejected, accepted = others[~is_accepted][:REJECTED], others[is_accepted][:ACCEPTED]
            ours, theirs, back, their_back = (
                measure(explainer, model, refits, rows, queries)
                for queries in (rejected, accepted)
                for explainer in pair
            )
            ratios = ours[2] / theirs[2], back[2] / their_back[2]
            totals.append([ours[1], theirs[1], back[1], ours[3], theirs[3], *np.log(ratios)])
            print_row(
                name,
                kind,
                f"{len(rejected):,}",
                *(f"{ours[n]:.0%} ({theirs[n]:.0%})" for n in (0, 1)),
                f"{ours[3]:.1f} ({theirs[3]:.1f})",
                f"{ratios[0]:.2f}",
                f"{ours[4]:.1f}",
                f"{back[0] / their_back[0]:.0%}, {back[1]:.0%}, {ratios[1]:.2f}",
            )
    means = np.mean(totals, axis=0)
    print_row(
        "mean",
        *[""] * 3,
        f"{means[0]:.0%} ({means[1]:.0%})",
        f"{means[3]:.1f} ({means[4]:.1f})",
        f"{np.exp(means[5]):.2f}",
        "",
        f"{means[2]:.0%}, {np.exp(means[6]):.2f}",
    )


def with_ratios(rows):
    return rows.assign(
        debt=rows.DebtRatio * rows.MonthlyIncome,
        income_each=rows.MonthlyIncome / (rows.NumberOfDependents + 1),
        mortgages=rows.NumberRealEstateLoansOrLines / (rows.NumberOfOpenCreditLinesAndLoans + 1),
    )


def lender(folder):
    """Print the advice for 50 applicants that a LightGBM pipeline rejects at a cut-off of 0.12."""
    if TINY:
        return
    table = load(folder, "gmsc_raw").sample(frac=1, random_state=3)
    rows, labels, others = (
        table.iloc[:40_000, :-1],
        table.iloc[:40_000, -1],
        table.iloc[40_000:, :-1],
    )
    pipeline = make_pipeline(FunctionTransformer(with_ratios), make_classifier("lightgbm")[-1])
    model, refits = fit_with_refits(pipeline, rows, labels)
    queries = others[:5_000][model.predict_proba(others[:5_000])[:, 1] >= 0.12][:300]
    rule, saved = Decision(class_=1, threshold=0.12, favourable=0), None
    frozen = [*rows.filter(like="NumberOfTime"), "age", "NumberOfDependents"]
    print_header(
        ["method"], ["answered", "survival", "lower income or more debt", "income doubles"]
    )
    for kind in (PrivateNice, Recourse):
        explainer = kind(frozen=frozen, saved=saved).fit(model, rows, decision=rule)
        saved, found = explainer.learnt, explainer.explain(queries).counterfactuals
        before = queries.loc[found.index]
        debts = ["DebtRatio", "RevolvingUtilizationOfUnsecuredLines"]
        shares = (
            len(found) / len(queries),
            [refit.predict_proba(found)[:, 1] < 0.12 for refit in refits],
            (found.MonthlyIncome < before.MonthlyIncome)
            | (found[debts] > before[debts]).any(axis=1),
            found.MonthlyIncome > 2 * before.MonthlyIncome,
        )
        print_row(kind.name, *(f"{np.mean(each):.0%}" for each in shares))
    print()
    print_header(["risk", "new risk", "advice"])
    risks = [model.predict_proba(each)[:, 1] for each in (before, found)]
    for n in range(50):
        old, new = before.iloc[n], found.iloc[n].dropna()
        changes = [
            f"{key} {old[key]:.5g} to {new[key]:g}" for key in new.index if new[key] != old[key]
        ]
        print_row(f"{risks[0][n]:.2f}", f"{risks[1][n]:.2f}", "; ".join(changes))


def audits(folder):
    """Audit `recourse` for membership on three tables, and for extraction on one."""
    if TINY:
        return

    def audit(name, model, check, seed=2):
        table = load(folder, name).sample(9_000, random_state=seed)
        target = table.columns[-1]
        train, holdout = table[:6_000], table[6_000:]
        fitted = make_model(model).fit(train.drop(columns=target), train[target])
        options = {"target": target, "explainer": "recourse", "checks": check}
        return counterleak.audit(fitted, train, holdout, **options).findings

    verdicts = "none-found", "inconclusive", "leak"
    print_header(["table"], verdicts)
    for name in ("heloc", "adult", "gmsc"):
        audited = (audit(name, "logistic", "membership", seed) for seed in range(10, 14))
        print_row(name, *map([each.membership.verdict for each in audited].count, verdicts))
    print()
    print_header(["outsider"], ["balanced agreement", "calls with explanations", "without"])
    for cost in audit("heloc", "mlp", "extraction").extraction.costs:
        calls = cost.with_explanations, cost.without_explanations
        print_row(
            cost.outsider, f"{cost.balanced_agreement:.0%}", *(n or "not reached" for n in calls)
        )


def main():
    parts = {"tables": tables, "lender": lender, "audits": audits}
    folder, chosen = parse_parts(__doc__, parts)
    for name in chosen:
        parts[name](folder)


if __name__ == "__main__":
    main()
