"""One odd row may stop a private fit, but may change nothing that is saved or served.

Each test fits on a CSV file and records what the mechanisms answered. It then adds a row, fits
again with the same answers, and compares the saved file, the explanations and the server's replies.
"""

import asyncio
import copy
import secrets
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from people import features, make_people, make_pipeline
from pyarrow import parquet

import counterleak
from counterleak import InputError
from counterleak.explainers import PrivateNice
from counterleak.explainers.private import base as private
from counterleak.models.builtin import dp_mlp as private_network
from counterleak.privacy import dp_sgd
from counterleak.privacy.budget import Budget
from counterleak.serving.server.app import PATH
from counterleak.serving.server.running import Listener
from counterleak.tables.column_types import is_borderline, recognise

COUNT = 600
TABLE = make_people(COUNT, 7).assign(branch=np.arange(COUNT) % 3 + 1)
# The two spellings are tied, so one more row would decide between them.
TABLE.loc[TABLE.job == "clerk", "job"] = "driver"
TABLE.loc[:199, "job"] = ["clerk", "Clerk"] * 100
STRICT = make_pipeline(unknown="error").fit(features(TABLE), TABLE.outcome)
TABLE.insert(0, "loan", np.arange(COUNT) + 5_000)
TABLE.insert(1, "customer", [f"c{n:04}" for n in range(COUNT)])
QUERIES = (
    TABLE[:8]
    .drop(columns="outcome")
    .assign(job=["clerk", "CLERK", "judge", "JUDGE", "zzz", "nurse", "Nurse ", None])
)


def scorecard(rows):
    """It tells 2 from 2.0 and True from 1.0, and cannot take an age above 150."""
    if (rows.age > 150).any():
        raise ValueError("nobody is so old")
    bonus = (rows.branch.astype(str) == "2") * 1.0 + (rows.owner.astype(str) == "True")
    chance = 1 / (1 + np.exp(-(rows.tenure.fillna(0) / 5 - rows.age.fillna(0) / 15 + bonus)))
    return np.column_stack([1 - chance, chance])


CODES = {"columns": {"branch": {"kind": "categorical"}, "age": {"kind": "integer"}}}
# By name: the model, and the other arguments of `fit`.
SETUPS = {
    "pipeline": (STRICT, {}),
    "function": (scorecard, {"features": "age,tenure,job,owner,branch", "config": CODES}),
    "dp-mlp": ("dp-mlp:epsilon=20", {}),
    "stand-in": ("logistic", {}),
    "by person": (STRICT, {"person": "customer"}),
}
# By name: the cells in which the added row differs from an ordinary one, as they are typed.
ODD = {
    "nothing": {},
    "a missing value among integers": {"age": "", "tenure": ""},
    "a missing value among codes and flags": {"branch": "", "owner": ""},
    "a word for a missing value": {"tenure": "?", "job": "N/A"},
    "a fraction": {"tenure": "2.5"},
    "a fraction where integers are declared": {"age": "40.5"},
    "text among numbers": {"income": "unknown"},
    "text among codes": {"branch": "x"},
    "text among flags": {"owner": "maybe"},
    "another decimal mark": {"debt": '"0,5"'},
    "a mark that could set off thousands": {"income": '"1,234"'},
    "a percent sign": {"debt": "5%"},
    "a tie-breaking spelling": {"job": "Clerk"},
    "a new spelling": {"job": "NURSE "},
    "a new category": {"job": "judge", "branch": "9"},
    "a new label": {"outcome": "fraud"},
    "a label's new spelling": {"outcome": "Approved"},
    "an extreme": {"income": "1e30", "debt": "-1e9"},
    "a long integer": {"tenure": "1" * 22},
    "a row that the model refuses": {"age": "999"},
    "an ID that repeats": {"loan": "5000"},
    "an ID out of range": {"loan": "-7"},
}
# No fit may stop for these.
HARMLESS = ["nothing", "a tie-breaking spelling", "a label's new spelling", "an extreme"]


def write_table(odd=None, position=0, copies=1):
    lines = TABLE.to_csv(index=False).splitlines()
    if odd is not None:
        usual = dict(zip(TABLE.columns, lines[300].split(","), strict=True))
        cells = usual | {"loan": "6000", "customer": "c9999"} | odd
        lines[1 + position : 1 + position] = [",".join(cells.values())] * copies
    Path("train.csv").write_text("\n".join(lines) + "\n")


@contextmanager
def mechanisms(script):
    """Record the mechanisms' inputs and outputs in an empty `script`, or replay a full one."""
    left = list(script)

    def scripted(name, real):
        def call(*arguments):
            figures = None if name == "sgd" else arguments[2]
            if not is_replay:
                script.append((name, figures, real(*arguments)))
                return copy.deepcopy(script[-1][2])
            expected, before, output = left.pop(0)
            assert name == expected
            if name == "keys":
                assert pd.Series(before).sub(pd.Series(figures), fill_value=0).abs().sum() <= 1
            elif name != "sgd":
                moved = np.abs(before - figures)
                assert (moved.max() if name == "best" else moved.sum()) <= 1
            if name != "sgd":
                real(*arguments)  # It pays, as in any fit.
            return copy.deepcopy(output)

        return call

    is_replay, seeded = bool(script), np.random.default_rng
    with pytest.MonkeyPatch.context() as patch:
        for name in ("counts", "keys", "best"):
            patch.setattr(Budget, name, scripted(name, getattr(Budget, name)))
        patch.setattr(dp_sgd, "fit_privately", scripted("sgd", dp_sgd.fit_privately))
        patch.setattr(np.random, "default_rng", lambda seed=0: seeded(seed))
        patch.setattr(secrets, "randbits", lambda bits: 1)
        patch.setattr(private, "SYNTHETIC_ROWS", 500)
        patch.setattr(private_network, "_SYNTHETIC_ROWS", 500)
        patch.setenv("COUNTERLEAK_SECRET", "the same for both tables")
        yield


def published(setup, script):
    """Serve from train.csv, and return all that outsiders get, or None if the fit stops."""
    model, options = SETUPS[setup]
    options = {"target": "outcome", "explainer": "private-nice:epsilon=20", **options}
    seen = {}

    async def ask(app):
        body = f'{{"instances": {QUERIES.to_json(orient="records")}}}'
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.router.lifespan_context(app), client:
            for route in (PATH, "/openapi.json"):
                seen[route] = (await client.get(route)).raise_for_status().text
            # An ordinary stand-in is trained on the rows, and so is not the same model.
            for verb in ("predict", "explain") if setup != "stand-in" else ():
                reply = await client.post(f"{PATH}:{verb}", content=body)
                seen[verb] = reply.raise_for_status().text

    with mechanisms(script), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Listener, "run", lambda listener, app: asyncio.run(ask(app)))
        try:
            counterleak.serve(model, "train.csv", port=0, policies="laplace", notify=len, **options)
        except InputError:
            return None
    [saved] = Path().glob("counterleak-private-nice-*.json")
    return seen | {saved.name: saved.read_text()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """For each setup: the mechanisms' script for the table as it is, and what was published."""
    found = {}
    for setup in SETUPS:
        with chdir(tmp_path_factory.mktemp("original")):
            write_table()
            script = []
            found[setup] = script, published(setup, script)
            assert found[setup][1] is not None
    return found


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.slow
def test_one_odd_row_stops_the_fit_or_changes_nothing(setup, odd, originals, tmp_path):
    script, before = originals[setup]
    rng = np.random.default_rng(list(f"{setup} {odd}".encode()))
    position = int(rng.choice([0, rng.integers(COUNT), COUNT]))
    with chdir(tmp_path):
        write_table(ODD[odd], position, copies=40 if setup == "by person" else 1)
        after = published(setup, script)
    assert after == before or (after is None and odd not in HARMLESS)


@pytest.mark.parametrize("odd", ["a missing value among integers", "a tie-breaking spelling"])
@pytest.mark.parametrize("setup", ["function", "dp-mlp", "stand-in", "by person"])
def test_an_audit_prepares_the_rows_that_a_fit_does(setup, odd, tmp_path, monkeypatch):
    class PreparedError(Exception):
        pass

    def stop(budget, schema, rows, *rest, **settings):
        raise PreparedError(schema, rows)

    monkeypatch.chdir(tmp_path)
    for module in (private, private_network):
        monkeypatch.setattr(module, "synthesise", stop)
    write_table(ODD[odd], COUNT, copies=3 if setup == "by person" else 1)
    holdout = make_people(COUNT, 8).assign(branch=1, loan=0, customer=range(COUNT))
    model, options = SETUPS[setup]
    options = {"target": "outcome", "explainer": "private-nice", "notify": len, **options}
    with pytest.raises(PreparedError) as fitted:
        counterleak.fit(model, "train.csv", save="safe.json", **options)
    with pytest.raises(PreparedError) as audited:
        counterleak.audit(model, "train.csv", holdout, checks="extraction", **options)
    assert audited.value.args[0] == fitted.value.args[0]
    pd.testing.assert_frame_equal(audited.value.args[1], fitted.value.args[1])


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ({"age": np.nan, "owner": np.nan, "branch": np.nan}, "same"),
        ({"tenure": 2.5}, "the kind of column 'tenure'"),
    ],
)
def test_an_explainer_object_takes_the_same_care(cells, outcome, tmp_path):
    rows, script, files = TABLE[["age", "tenure", "job", "owner", "branch"]], [], []
    for table in (rows, pd.concat([rows, rows[:1].assign(**cells)], ignore_index=True)):
        with mechanisms(script):
            try:
                fitted = PrivateNice(epsilon=20).fit(scorecard, table, categorical=["branch"])
            except InputError as error:
                files.append(str(error))
                continue
            fitted.save(tmp_path / "safe.json")
            answers = fitted.explain(rows[:50]).counterfactuals
        files.append((tmp_path / "safe.json").read_text() + answers.to_csv())
    assert files[0] == files[1] if outcome == "same" else outcome in files[1]


def test_a_null_in_parquet_does_not_change_a_saved_dtype(tmp_path):
    table, script = pa.Table.from_pandas(TABLE[["age", "tenure"]].astype("int16")), []
    odd = pa.table({"age": [None], "tenure": [3]}, table.schema)
    for name, rows in (("a", table), ("b", pa.concat_tables([table, odd]))):
        parquet.write_table(rows.replace_schema_metadata(), tmp_path / name)
        with mechanisms(script):
            counterleak.fit(
                lambda some: some.tenure.to_numpy() / 100,
                tmp_path / name,
                explainer="private-nice:epsilon=20",
                save=tmp_path / f"{name}.json",
                notify=len,
            )
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


def near_a_threshold(values):
    """Columns of some 50 different values, a few repeats, and a few values of another sort."""
    return st.builds(
        lambda size, repeats, others: [*values[:size], *values[:repeats], *others],
        st.sampled_from([3, 12, 13, 20, 21, 50, 51, 52]),
        st.integers(0, 2) | st.integers(11, 14) | st.integers(49, 52),
        st.lists(
            st.sampled_from(["plain", "two words", "2020-01-02", "x9"])
            if isinstance(values[0], str)
            else st.sampled_from([-1, 0.5, 7, 45_000, 10**12]),
            max_size=3,
        ),
    )


POOLS = [
    list(range(60)),
    list(range(44_000, 44_060)),
    [20200101 + 100 * (n % 12) + n // 12 for n in range(60)],
    [f"k{n}" for n in range(60)],
    [f"2021-01-{n % 28 + 1:02} 10:{n:02}" for n in range(60)],
    [chr(97 + n % 26) + chr(97 + n // 26) for n in range(60)],
]


@settings(max_examples=60)
@given(
    st.sampled_from(["x", "loan_id", "ref", "opened_on", "name"]),
    st.one_of(*map(near_a_threshold, POOLS)),
)
@pytest.mark.slow
def test_a_column_is_borderline_exactly_if_one_cell_decides_its_use(name, cells):
    column = pd.Series(cells)
    neighbours = [column, *(column.drop(index=row) for row in column.drop_duplicates().index)]
    uses = {recognise(name, each) is None for each in neighbours}
    assert is_borderline(name, column) == (len(uses) > 1)
