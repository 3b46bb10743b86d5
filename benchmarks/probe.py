"""Measure the audit's power where the service or the explainer hinders the probe.

python benchmarks/probe.py DATA_DIR
"""

import numpy as np
from common import AUDIT_SIZE, TINY, cases, load, make_model, make_parser, print_header, print_row
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import counterleak
from counterleak.explainers import DiceKdTree


def disguised(nearest, spreads, blend):
    """Return an explainer that adds noise to the nearest row, or blends it with the query."""
    rng, numbers = np.random.default_rng(0), spreads.index

    def explain(queries):
        rows = nearest.explain(queries).counterfactuals
        if blend:
            shift = rng.uniform(0.1, 0.5, (len(rows), 1)) * (
                queries.loc[rows.index, numbers] - rows[numbers]
            )
        else:
            shift = rng.normal(0, 0.1, (len(rows), len(numbers))) * spreads.to_numpy()
        return rows.assign(**(rows[numbers] + shift))

    return explain


def headline(*arguments, **options):
    options |= AUDIT_SIZE
    found = counterleak.audit(*arguments, checks="membership", **options).findings.membership
    best = found.headline
    return f"{found.verdict}, {best.auc.value:.2f}, {best.tpr_at_1pct_fpr.value:.2f}"


def main():
    folder = make_parser(__doc__).parse_args().data
    print_header(["table", "`nice`, labels only", "nudged copies", "blended copies"])
    for name in cases(["heloc", "acs_income", "adult", "gmsc"]):
        table = load(folder, name)
        target = table.columns[-1]
        train, holdout = train_test_split(table, test_size=0.4, random_state=0)
        rows = train.drop(columns=target)
        model = make_model("logistic").fit(rows, train[target])
        nearest, spreads = DiceKdTree().fit(model, rows), rows.std(numeric_only=True)
        cells = [headline("mlp", table, target=target, policies="labels-only")]
        for blend in (False, True):
            explainer = disguised(nearest, spreads, blend)
            cells.append(headline(model, train, holdout, target=target, explainer=explainer))
        print_row(name, *cells)
    if TINY:
        return

    model = HistGradientBoostingClassifier(random_state=0).fit(rows, train[target])
    config = {"decision": {"class": 1, "threshold": 0.12, "favourable": 0}}
    print("lender:", headline(model, train, holdout, target=target, config=config))
    for seed in range(10, 15):
        print(f"mlp, seed {seed}:", headline("mlp", table, target=target, seed=seed))
    print("40 rows:", headline(None, train, holdout, target=target, released=train[:40]))


if __name__ == "__main__":
    main()
