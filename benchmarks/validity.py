"""How often each explainer answers, on every table, with an MLP and with boosted trees.

python benchmarks/validity.py DATA_DIR [--tables A,B] [--explainers SPEC ...] [--models A,B]
"""

import argparse
import time

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from tables import load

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
    "california_housing": ["HouseAge", "DataSplit"],
}


def make_model(name, seed):
    numbers = make_column_selector(dtype_include="number")
    words = make_column_selector(dtype_exclude="number")
    if name == "mlp":
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            (OneHotEncoder(handle_unknown="ignore"), words),
        )
        return make_pipeline(
            columns, MLPClassifier((64, 32), early_stopping=True, random_state=seed)
        )
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer(("passthrough", numbers), (codes, words))
    return make_pipeline(columns, HistGradientBoostingClassifier(random_state=seed))


def uniform(rows, count, rng):
    """The extraction paper's queries: within three standard deviations, and any category."""
    drawn = rows.sample(count, replace=True, random_state=rng).reset_index(drop=True)
    for name, column in rows.items():
        if column.dtype.kind in "if":
            cells = column.mean() + column.std() * rng.uniform(-3, 3, count)
            drawn[name] = cells.round().astype(int) if column.dtype.kind == "i" else cells
        else:
            drawn[name] = rng.choice(column.unique(), count)
    return drawn


def answered(model, queries, explainer):
    """The positions of the queries with a counterfactual that the model itself confirms."""
    found = explainer.explain(queries).counterfactuals
    if not len(found):
        return found
    return found[model.predict(found) != model.predict(queries.loc[found.index])]


def distances(found, queries, rows):
    before, numbers = queries.loc[found.index], rows.select_dtypes("number")
    differs = (found != before) & ~(found.isna() & before.isna())
    gaps = (found[numbers.columns] - before[numbers.columns]).abs() / (
        numbers.max() - numbers.min()
    )
    gaps = gaps.reindex(columns=rows.columns).fillna(differs.astype(float))
    return differs.sum(axis=1).mean(), gaps.sum(axis=1).mean()


def has_row(model, rows, queries, frozen):
    """Whether any training row has another prediction and the query's frozen values."""
    offered = rows[frozen].assign(other=model.predict(rows)).drop_duplicates()
    asked = queries[frozen].assign(own=model.predict(queries), query=queries.index)
    pairs = asked.merge(offered, on=frozen)
    return queries.index.isin(pairs["query"][pairs.own != pairs.other])


def measure(table, model_name, specs, options):
    data = load(options.data, table).sample(frac=1, random_state=options.seed)
    cut = int(0.6 * len(data))
    rows, labels, queries = data.iloc[:cut, :-1], data.iloc[:cut, -1], data.iloc[cut:, :-1]
    queries = queries[: options.queries]
    odd = uniform(rows, len(queries), np.random.default_rng(options.seed))
    model = make_model(model_name, options.seed).fit(rows, labels)
    frozen = Config.parse({"constraints": {"frozen": PERSONAL[table]}})
    for spec in specs:
        start = time.process_time()
        explainer = choose_explainer(spec, Config(), options.seed).explainer.fit(
            model, rows, labels
        )
        fitted = time.process_time()
        found = answered(model, queries, explainer)
        seconds = f"{fitted - start:.1f} + {time.process_time() - fitted:.1f}"
        held = choose_explainer(spec, frozen, options.seed).explainer.fit(model, rows, labels)
        kept = answered(model, queries, held)
        assert kept[PERSONAL[table]].equals(queries.loc[kept.index, PERSONAL[table]])
        share = f"{kept.index.nunique() / len(queries):.1%}"
        if spec == "dice-kdtree":
            share += f" of {has_row(model, rows, queries, PERSONAL[table]).mean():.1%}"
        changed, distance = distances(found, queries, rows)
        print(
            f"| {table} | {model_name} | {spec} | {found.index.nunique() / len(queries):.1%} "
            f"| {share} | {answered(model, odd, explainer).index.nunique() / len(odd):.1%} "
            f"| {changed:.2f} | {distance:.2f} | {seconds} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tables", default=",".join(PERSONAL))
    parser.add_argument("--models", default="mlp,boosting")
    parser.add_argument("--explainers", nargs="+", default=list(EXPLAINERS))
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| table | model | explainer | valid | two frozen | uniform queries | changed features "
        "| distance | CPU s, fit + explain |\n|---|---|---|--:|--:|--:|--:|--:|--:|"
    )
    for table in options.tables.split(","):
        for model_name in options.models.split(","):
            measure(table, model_name, options.explainers, options)
