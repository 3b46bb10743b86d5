"""Measure how often each explainer answers, on every table, with an MLP and with boosted trees.

python benchmarks/validity.py DATA_DIR [--tables A,B] [--explainers SPEC ...] [--models A,B]
"""

import numpy as np
from common import (
    cases,
    commas,
    load,
    make_model,
    make_parser,
    print_header,
    print_row,
    sized,
    timed,
)

from counterleak import Config
from counterleak.explainers import EXPLAINERS
from counterleak.pipeline.explainer_source import choose_explainer

# Two features per table that a person cannot change, or the nearest thing to that.
PERSONAL = {
    "adult": ["age", "sex"],
    "acs_income": ["AGEP", "SEX"],
    "compas": ["age", "sex"],
    "heloc": ["MSinceOldestTradeOpen", "AverageMInFile"],
    "gmsc": ["age", "NumberOfDependents"],
    "gmsc_raw": ["age", "NumberOfDependents"],
    "credit_fraud": ["Time", "Amount"],
    "california_housing": ["HouseAge", "Population"],
}


def uniform(rows, count, rng):
    """Draw queries as the extraction paper does, within three standard deviations."""
    drawn = rows.sample(count, replace=True, random_state=rng).reset_index(drop=True)
    for name, column in rows.items():
        if column.dtype.kind in "if":
            cells = column.mean() + column.std() * rng.uniform(-3, 3, count)
            drawn[name] = cells.round().astype(int) if column.dtype.kind == "i" else cells
        else:
            drawn[name] = rng.choice(column.unique(), count)
    return drawn


def answered(model, queries, explainer):
    """Return the counterfactuals that the model itself confirms."""
    found = explainer.explain(queries).counterfactuals
    if not len(found):
        return found
    return found[model.predict(found) != model.predict(queries.loc[found.index])]


def distances(found, queries, rows):
    before, numbers = queries.loc[found.index], rows.select_dtypes("number")
    differs = (found != before) & ~(found.isna() & before.isna())
    changes = (found[numbers.columns] - before[numbers.columns]).abs() / (
        numbers.max() - numbers.min()
    )
    changes = changes.reindex(columns=rows.columns).fillna(differs.astype(float))
    return differs.sum(axis=1).mean(), changes.sum(axis=1).mean()


def has_row(model, rows, queries, frozen):
    """Say whether any training row has another prediction and the query's frozen values."""
    offered = rows[frozen].assign(other=model.predict(rows)).drop_duplicates()
    asked = queries[frozen].assign(own=model.predict(queries), query=queries.index)
    pairs = asked.merge(offered, on=frozen)
    return queries.index.isin(pairs["query"][pairs.own != pairs.other])


def measure(table, model_name, specs, options):
    data = load(options.data, table).sample(frac=1, random_state=options.seed)
    cut = int(0.6 * len(data))
    rows, labels, queries = data.iloc[:cut, :-1], data.iloc[:cut, -1], data.iloc[cut:, :-1]
    queries = queries[: options.queries]
    uniform_queries = uniform(rows, len(queries), np.random.default_rng(options.seed))
    model = make_model(model_name, options.seed).fit(rows, labels)
    frozen = Config.parse({"constraints": {"frozen": PERSONAL[table]}})
    for spec in specs:
        explainer = choose_explainer(spec, Config(), options.seed).explainer
        fitting, _ = timed(explainer.fit, model, rows, labels)
        explaining, found = timed(answered, model, queries, explainer)
        constrained = choose_explainer(spec, frozen, options.seed).explainer.fit(
            model, rows, labels
        )
        kept = answered(model, queries, constrained)
        assert kept[PERSONAL[table]].equals(queries.loc[kept.index, PERSONAL[table]])
        share = f"{kept.index.nunique() / len(queries):.1%}"
        if spec == "dice-kdtree":
            share += f" of {has_row(model, rows, queries, PERSONAL[table]).mean():.1%}"
        changed, distance = distances(found, queries, rows)
        valid = found.index.nunique() / len(queries)
        valid_uniform = answered(model, uniform_queries, explainer).index.nunique() / len(queries)
        print_row(
            table,
            model_name,
            spec,
            f"{valid:.1%}",
            share,
            f"{valid_uniform:.1%}",
            f"{changed:.2f}",
            f"{distance:.2f}",
            f"{fitting:.1f} + {explaining:.1f}",
        )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tables", type=commas, default=sized(list(PERSONAL), ["adult"]))
    parser.add_argument("--models", type=commas, default=cases(["mlp", "boosting"]))
    parser.add_argument("--explainers", nargs="+", default=sized(list(EXPLAINERS), ["dice-kdtree"]))
    parser.add_argument("--queries", type=int, default=sized(2000, 20))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    figures = ["valid", "two frozen", "uniform queries", "changed features", "distance"]
    print_header(["table", "model", "explainer"], [*figures, "CPU s, fit + explain"])
    for table in options.tables:
        for model_name in options.models:
            measure(table, model_name, options.explainers, options)


if __name__ == "__main__":
    main()
