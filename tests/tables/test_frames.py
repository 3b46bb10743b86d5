"""Rows in memory, in any form, are matched by name, and answers say what they reach."""

import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from people import features
from sklearn.linear_model import LogisticRegression

import counterleak
from counterleak import InputError
from counterleak.explainers import Nice, Scfe


@pytest.fixture(scope="module")
def explainer(model, train):
    return Nice().fit(model, features(train))


@pytest.fixture
def queries(holdout):
    """With the columns in another order than in training."""
    return features(holdout).dropna()[:5].iloc[:, ::-1].reset_index(drop=True)


def database_rows(rows):
    connection = sqlite3.connect(":memory:")
    rows.to_sql("people", connection, index=False)
    connection.row_factory = sqlite3.Row
    found = connection.execute("select * from people").fetchall()
    connection.close()
    return found


TABLES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda rows: pl.from_pandas(rows).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "dict of lists": lambda rows: rows.to_dict("list"),
    "list of dicts": lambda rows: rows.to_dict("records"),
    "list of series": lambda rows: [row for _, row in rows.iterrows()],
    "named tuples": lambda rows: list(rows.itertuples(index=False)),
    "record array": lambda rows: rows.to_records(index=False),
    "database rows": database_rows,
}
ONE_ROW = {
    "dict": lambda rows: rows.iloc[0].to_dict(),
    "series": lambda rows: rows.iloc[0],
    "named tuple": lambda rows: next(rows.itertuples(index=False)),
    "record": lambda rows: rows.to_records(index=False)[0],
    "array": lambda rows: rows.iloc[0, ::-1].to_numpy(),
    "list": lambda rows: rows.iloc[0, ::-1].tolist(),
}


@pytest.mark.parametrize("form", [*TABLES, *ONE_ROW])
def test_queries_in_any_form_get_the_same_answers(form, explainer, queries):
    expected = explainer.explain(queries if form in TABLES else queries[:1]).counterfactuals
    found = explainer.explain((TABLES | ONE_ROW)[form](queries)).counterfactuals
    assert found[expected.columns].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.slow
def test_polars_frames_serve_as_every_table(model, train, queries):
    def answers(convert):
        tables = convert(train), convert(queries)
        return counterleak.explain(model, *tables, target="outcome", explainer="nice").changes

    pd.testing.assert_frame_equal(answers(pl.from_pandas), answers(pd.DataFrame))
    numbers = train[["age", "income"]][:90]
    tables = numbers[:30], numbers[30:60].iloc[:, ::-1], numbers[60:]
    scores = counterleak.nobox_scores(*map(pl.from_pandas, tables), attacks="classifier")
    np.testing.assert_allclose(scores, counterleak.nobox_scores(*tables, attacks="classifier"))


def test_an_unknown_frame_is_never_read_by_position(explainer, queries):
    class Frame:
        columns = tuple(queries)

        def __array__(self, dtype=None, copy=None):
            return queries.to_numpy()

    with pytest.raises(InputError, match="from this Frame"):
        explainer.explain(Frame())


def test_positions_name_the_columns_of_an_array():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(300, 2)), rng.integers(3, size=300)])
    model = LogisticRegression().fit(rows, rows.sum(axis=1) > 1)
    explainer = Scfe(frozen=[0], ranges={1: (-1, 1)}).fit(model, rows, categorical=[2])
    found = explainer.explain(rows[:50]).counterfactuals
    assert len(found) > 25
    assert (found.x0 == rows[found.index, 0]).all()
    assert found.x1.between(-1, 1).all()
    assert found.x2.isin([0, 1, 2]).all()


def test_each_answer_says_its_class_and_probability(model, train, holdout):
    result = Nice(wanted="approved").fit(model, train).explain(features(holdout)[:30])
    expected = model.predict_proba(result.counterfactuals)[:, 0]
    assert set(result.outcomes["class"]) == {"approved"}
    np.testing.assert_allclose(result.outcomes.probability, expected)
    table = result.to_frame()
    assert table.cf_class.isna().tolist() == table.cf_reason.notna().tolist()
    np.testing.assert_allclose(table.cf_probability.dropna(), expected)
    found = [each for entry in result.to_dict()["queries"] for each in entry["counterfactuals"]]
    np.testing.assert_allclose([each["probability"] for each in found], expected)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
def test_a_multiindex_and_intervals_can_be_saved(suffix, explainer, queries, tmp_path):
    queries = queries.assign(band=pd.cut(queries.age, [0, 50, 99]))
    result = explainer.explain(queries.set_axis(pd.MultiIndex.from_product([["a"], range(5)])))
    result.save(path := tmp_path / f"answers.{suffix}")
    assert path.stat().st_size
    if suffix in ("csv", "parquet"):
        saved = getattr(pd, f"read_{suffix}")(path)
        assert saved.band.tolist() == queries.band.astype(str).tolist()


@pytest.mark.parametrize("method", ["nice", "scfe", "prototypes"])
def test_a_column_of_tiny_numbers_does_no_harm(method, train):
    rows = train.assign(tiny=np.linspace(0, 1e-300, len(train)))
    result = counterleak.explain("logistic", rows, rows[:20], target="outcome", explainer=method)
    assert len(result.counterfactuals) == 20


def test_policies_coarsen_or_hide_the_probability(model, train, queries):
    def outcomes(*policies):
        options = {"target": "outcome", "explainer": "nice", "policies": policies}
        return counterleak.explain(model, train, queries, **options).outcomes

    exact, hidden = outcomes(), outcomes("labels-only")
    np.testing.assert_allclose(outcomes("round").probability, exact.probability.round(1))
    assert hidden.probability.isna().all()
    assert hidden["class"].equals(exact["class"])
