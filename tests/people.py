"""Simulated loan applicants with mixed column types, and a pipeline that scores them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import pipeline
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import counterleak
from counterleak.explainers import EXPLAINERS, CounteRGan, Nice


def make_people(count, seed, classes=("declined", "approved")):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.4, count).round(2),
            "age": rng.integers(18, 80, count),
            "debt": rng.gamma(2, 0.2, count).round(3),
            "tenure": rng.integers(0, 30, count),
            "job": rng.choice(["clerk", "driver", "nurse", "teacher"], count),
            "owner": rng.random(count) < 0.4,
        }
    )
    merit = 2 * np.log(rows.income) - 3 * rows.debt + rows.tenure / 15 + rows.age / 60
    merit += 0.5 * (rows.job == "nurse") + 0.4 * rows.owner + rng.normal(0, 0.6, count)
    rows.loc[rng.random(count) < 0.05, "debt"] = np.nan
    cuts = np.linspace(19.5, 22.3, len(classes) + 1)[1:-1]
    return rows.assign(outcome=np.array(classes)[np.searchsorted(cuts, merit)])


def features(table):
    return table.drop(columns="outcome")


def make_pipeline(classifier=None, unknown="ignore"):
    numbers = pipeline.make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown=unknown, sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    return pipeline.make_pipeline(
        columns, LogisticRegression() if classifier is None else classifier
    )


def public_explainer(model, seed=99, kind=Nice):
    """An explainer that cannot leak: it has seen neither training nor holdout rows."""
    others = make_people(1500, seed)
    return kind().fit(model, features(others), others.outcome)


def membership(model, train, holdout=None, **options):
    report = counterleak.audit(
        model, train, holdout, target="outcome", checks="membership", **options
    )
    return report.findings.membership


# For the contract tests, which are about everything but privacy. Their tables are tiny, so there
# is little noise, and a generator's variants take the steps that they need and no more.
_FOR_SMALL_TABLES = {
    "private-nice": {"epsilon": 1000},
    "recourse": {"epsilon": 1000},
    "countergan-dp": {"epsilon": 1000, "steps": 100},
    "countergan-noisy": {"noise": 0.1, "steps": 100},
    "prototypes": {"size": 5},
}
KINDS = {
    name: partial(kind, **_FOR_SMALL_TABLES[name]) if name in _FOR_SMALL_TABLES else kind
    for name, kind in EXPLAINERS.items()
}
# Training a generator or fitting a private table is slow.
_SLOW = {
    name for name, kind in KINDS.items() if kind().is_private or isinstance(kind(), CounteRGan)
}
KIND_PARAMS = [
    pytest.param(kind, id=name, marks=[pytest.mark.slow] if name in _SLOW else [])
    for name, kind in KINDS.items()
]
