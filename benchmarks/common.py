"""What the benchmarks share: their arguments, tables, models, timing and Markdown output.

With `--tiny`, a benchmark only shows that it still runs. It needs no data folder, because a small
sample of the bundled Adult table takes the place of every table, and its figures mean nothing.
"""

import argparse
import sys
import time
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

TINY = "--tiny" in sys.argv

# For each table, the columns that are not features. The last column is the target.
TABLES = {
    "heloc": [],
    "acs_income": [],
    "adult": ["fnlwgt", "education-num"],
    "compas": [],
    "gmsc": [],
    "gmsc_raw": [],
    "credit_fraud": [],
    "california_housing": ["MedHouseVal"],
}


def sized(full, tiny):
    """Return the value for a full run, or the one for `--tiny`."""
    return tiny if TINY else full


def cases(items):
    """Return all the items as a list, or only the first with `--tiny`."""
    return list(items)[: sized(None, 1)]


# Keyword arguments that keep an audit short with `--tiny`.
AUDIT_SIZE = sized({}, {"max_targets": 40})


def can_run(peer):
    """Say whether to run another tool. A full run needs it, and `--tiny` skips a missing one."""
    if TINY and find_spec(peer) is None:
        print(f"Skipped: the module {peer} is not installed.")
        return False
    return True


def make_parser(description, data=True):
    """Return a parser with `--tiny` and, unless the tables are simulated, the data folder."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--tiny", action="store_true", help="Only check that the benchmark runs.")
    if data:
        parser.add_argument("data", nargs=sized(None, "?"), help="The folder of the tables.")
    return parser


def commas(text):
    return text.split(",")


def parse_parts(description, names):
    """Return the data folder and the parts that the command line names, by default all."""
    parser = make_parser(description)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(names)}.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    return options.data, options.parts or list(names)


def load(folder, name):
    if TINY:
        adult = pd.read_csv(files("counterleak") / "data/adult.csv.gz", nrows=1_000)
        features = adult[["age", "hours-per-week", "capital-gain", "relationship", "sex"]]
        return features.assign(income=(adult.income == ">50K").astype(int))
    return pd.read_csv(Path(folder) / f"{name}.csv.gz").drop(columns=TABLES[name])


def order_by_time(table, noise, rng):
    """Sort the rows by a noisy ranking on the first number, since most tables have no date."""
    rank = table.select_dtypes("number").iloc[:, 0].rank(pct=True).to_numpy()
    return table.iloc[np.argsort(rank + rng.normal(0, noise, len(table)))]


def make_model(name, seed=0):
    """Return an unfitted scikit-learn pipeline: `logistic`, `mlp` or `boosting`."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore")
    if name == "boosting":
        numbers = "passthrough"
        categories = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (categories, make_column_selector(dtype_exclude="number")),
    )
    classifiers = {
        "logistic": LogisticRegression(max_iter=1000),
        "mlp": MLPClassifier((64, 32), early_stopping=True, random_state=seed),
        "boosting": HistGradientBoostingClassifier(random_state=seed),
    }
    return make_pipeline(columns, classifiers[name])


def timed(work, *arguments, clock=time.process_time, **options):
    """Call `work`, and return the seconds that it took (CPU seconds by default) and its result."""
    start = clock()
    result = work(*arguments, **options)
    return clock() - start, result


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(labels, figures=()):
    """Start a Markdown table. The columns of figures are aligned to the right."""
    print_row(*labels, *figures)
    print("|" + "---|" * len(labels) + "--:|" * len(figures))
