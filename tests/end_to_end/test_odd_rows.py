"""An odd row or an ID where it is easy to miss: first in a file, in an index, or in any format."""

import json

import numpy as np
import pandas as pd
import pytest
from end_to_end.test_neighbours import mechanisms
from people import features, make_people
from sklearn.linear_model import LogisticRegression

import counterleak
from counterleak import InputError
from counterleak.explainers import PrivateNice
from counterleak.pipeline import Pipeline
from counterleak.tables.column_types import NAME, recognise
from counterleak.tables.frames import as_frame
from counterleak.tables.identifiers import repeating_ids
from counterleak.tables.readers import read_table
from counterleak.tables.table import Data

TABLE = make_people(600, 3)
NUMBERS = TABLE[["age", "tenure"]]
PRIVATE = {"explainer": "private-nice:epsilon=20", "notify": len}


def score(rows):
    return rows.tenure.to_numpy(float) / 40


def odd_lines(separator):
    """Lines that could mislead the search for the separator or the header."""
    width, others = TABLE.shape[1], [each for each in ",;\t|" if each != separator]
    rows = [
        [""] * (width - 1) + ["approved"],
        ["word"] * width,
        list(TABLE.columns[::-1]),
        [*TABLE.columns[:-1], "approved"],
        ["1"] * (width + 1),
        ["1"] * (width - 1),
        ["1", "2", "3", "4", "o'neill '", "True", "approved"],
        ["1", "2", "3", "4", '"two\nlines"', "True", "approved"],
        ["1", "2", "3", "4", '5" nail', "True", "approved"],
        ["1", "2", "3", "4", "back\\", "True", "approved"],
        *(["1", "2", "3", "4", f"a{each}" * 5_000, "True", "approved"] for each in others),
        *([each.join("abcdefg")] * width for each in others),
    ]
    return [separator.join(row) for row in rows]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", [[], ["Loans, by applicant", ""]])
def test_one_row_among_the_first_changes_neither_separator_nor_header(separator, title, tmp_path):
    header, *lines = TABLE[:120].to_csv(index=False, sep=separator).splitlines()

    def cells(rows):
        (tmp_path / "t.csv").write_text("\n".join([*title, header, *rows]) + "\n")
        return read_table(tmp_path / "t.csv", parsed=())

    before, accepted = cells(lines), 0
    for line in odd_lines(separator):
        for position in (0, 60):
            try:
                after = cells([*lines[:position], line, *lines[position:]])
            except InputError:
                continue
            accepted += 1
            pd.testing.assert_frame_equal(after.drop(index=position).reset_index(drop=True), before)
    assert accepted > 10


@pytest.mark.parametrize("first", [{"b": 5, "c": 6}, {"c": 6, "b": 5, "a": 4}])
def test_the_first_record_does_not_decide_the_order_of_columns(first, tmp_path):
    records = [first, *[{"a": 1, "b": 2, "c": 3}] * 3]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    for rows in (read_table(tmp_path / "t.jsonl"), as_frame(records, "the rows")):
        assert list(rows) == ["a", "b", "c"]
        assert rows.c.tolist() == [6, 3, 3, 3]


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_a_fraction_does_not_change_a_declared_integers_nullable_dtype(backend, tmp_path):
    script, config = [], {"columns": {"age": {"kind": "integer"}}}
    longer = pd.concat([NUMBERS[:1].assign(age=40.5), NUMBERS])
    for name, rows in (("a.json", NUMBERS), ("b.json", longer)):
        rows = rows.convert_dtypes(dtype_backend=backend)
        with mechanisms(script):
            counterleak.fit(score, rows, save=tmp_path / name, config=config, **PRIVATE)
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


@pytest.mark.parametrize("as_file", [False, True])
def test_an_id_in_the_index_is_asked_about_and_can_be_the_person(as_file, tmp_path):
    rows = NUMBERS.set_axis(pd.Index(np.arange(len(NUMBERS)) // 2, name="customer_id"))
    with pytest.raises(InputError, match="--person customer_id"):
        PrivateNice().fit(score, rows)
    if as_file:
        rows.to_parquet(rows := tmp_path / "t.parquet")
    with pytest.raises(InputError, match="--person customer_id"):
        counterleak.fit(score, rows, save=tmp_path / "safe.json", **PRIVATE)
    fitted = counterleak.fit(
        score, rows, save=tmp_path / "safe.json", person="customer_id", **PRIVATE
    )
    assert fitted.privacy.unit == "person"
    assert abs(fitted.learnt.table.about_rows - 300) < 50


@pytest.mark.parametrize(
    ("name", "cells", "repeats"),
    [
        ("id", np.arange(600) // 30, True),
        ("Member", np.arange(600) // 3, True),
        ("acct", [f"A{n // 3}" for n in range(600)], True),
        ("household", np.arange(600) % 6, False),
        ("account", np.arange(600) // 2 * 10.25, False),
    ],
)
def test_a_bare_word_for_a_person_or_an_account_names_an_id(name, cells, repeats):
    assert bool(repeating_ids(pd.DataFrame({name: cells}), [name])) == repeats


@pytest.mark.parametrize("name", ["FIRST_NM", "applicant_last"])
def test_more_ways_to_head_a_column_of_names(name):
    assert recognise(name, pd.Series(["Ann", "Bob", "Cy"] * 30)) == NAME


@pytest.mark.slow
def test_positions_name_an_arrays_columns_in_a_private_fit(tmp_path):
    rows = features(TABLE)[["age", "tenure", "owner"]].to_numpy(float)
    model = LogisticRegression().fit(rows, TABLE.outcome)
    settings = {"epsilon": 20, "frozen": [0], "bounds": {1: (5, 25)}}
    direct = PrivateNice(**settings).fit(model, rows, categorical=[2])
    path = tmp_path / "safe.json"
    saved = counterleak.fit(model, rows, explainer=PrivateNice(**settings), save=path, notify=len)
    for explainer in (direct, saved):
        assert explainer.synthetic_rows.x1.between(5, 25).all()
    for result in (direct.explain(rows), counterleak.explain(model, None, rows, explainer=path)):
        found = result.counterfactuals
        assert len(found) > 100
        assert (found.x0 == rows[found.index, 0]).all()


@pytest.mark.parametrize(("column", "cell"), [("note", "40,5"), ("rate", "1.234,5")])
def test_one_persons_many_rows_do_not_decide_the_decimal_mark(column, cell, tmp_path):
    rates = [f"{1.001 + n / 100:.3f}" for n in range(len(NUMBERS))]
    rows = NUMBERS.assign(rate=rates, note="none", who=np.maximum(np.arange(len(NUMBERS)), 4))
    rows.loc[:4, column] = cell
    rows.to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="thousands or decimals"):
        counterleak.fit(score, path, person="who", save=tmp_path / "safe.json", **PRIVATE)
    rows.assign(who=range(len(rows))).to_csv(path, index=False)
    assert read_table(path, person="who").rate.min() > 1_000


def test_a_label_of_one_person_with_many_rows_is_no_class():
    rows = TABLE.assign(who=np.maximum(np.arange(len(TABLE)), 9))
    rows.loc[:9, "outcome"] = "fraud"
    data = Data(rows, None, None, None, "outcome", None, "who")
    assert Pipeline("logistic", data, None).schema.classes == ("approved", "declined")


def test_an_unknown_separator_is_named_as_the_cause(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False, sep=":")
    with pytest.raises(InputError, match="separate its cells"):
        counterleak.init(tmp_path / "t.csv", target="outcome")


def test_an_unnamed_index_may_have_as_many_levels_as_there_are_columns(tmp_path):
    NUMBERS.set_index([NUMBERS.index // 2, NUMBERS.index % 2]).to_csv(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv")[["age", "tenure"]], NUMBERS)
