"""What an endpoint sends beside a counterfactual's features reaches the audit."""

from contextlib import closing

import pandas as pd
import pytest
from servers import proxy

from counterleak import Decision
from counterleak.config import Endpoint
from counterleak.core.schema import Schema
from counterleak.serving.client.replies import MAX_COLUMNS, MAX_NAME, OVERFLOW
from counterleak.serving.client.service import RemoteService
from counterleak.serving.client.transport import Transport
from counterleak.serving.codec import MAX_TEXT, JsonCodec

pytestmark = pytest.mark.slow

ROWS = pd.DataFrame({"age": [0.0, 1.0, 2.0], "debt": [5.0, 6.0, 7.0]})
SCORED = {"class": "yes", "probabilities": {"no": 0.2, "yes": 0.8}}


def answers_of(explain, table=ROWS, **places):
    """Explain `table`, two at a time, at a server that answers each with `explain(age)`."""

    def answer(request, forward):
        rows = request.content["instances"]
        explanations = [explain(int(row["age"])) for row in rows]
        return 200, {"predictions": ["no"] * len(rows), "explanations": explanations}

    schema = Schema(tuple(table), ("numeric",) * table.shape[1], ("no", "yes"))
    codec = JsonCodec(schema, table, lambda rows: rows)
    settings = Endpoint(batch=2, **places)
    with proxy("", answer) as (url, _), closing(Transport(url, settings)) as transport:
        return RemoteService(transport, codec, Decision(), table).explain(table)


def other_columns(explain, **places):
    answers = answers_of(explain, **places)
    if answers.other_columns is not None:
        assert answers.other_columns.index.equals(answers.counterfactuals.index)
    return answers.other_columns


def test_every_other_field_stands_beside_its_counterfactual():
    def explain(age):
        found = [
            SCORED
            | {"instance": {"age": 9, "id": f"c{age}{n}"}, "source": {"distance": n / 2}}
            | {"near": [{"row": 4, "tags": ["a", ["b"]]}, {"row": age}], "note": None}
            | ({"account": 2**60 + 1} if n else {})
            for n in range(2 - age)
        ]
        return {"counterfactuals": found, "case": {"number": 70 + age}}

    found = other_columns(explain)
    assert found.index.tolist() == [0, 0, 1]
    assert found.fillna("").to_dict("list") == {
        "instance.id": ["c00", "c01", "c10"],
        "source.distance": [0, 0.5, 0],
        "near.row": ["4 0", "4 0", "4 1"],
        "near.tags": ["a b"] * 3,
        "account": ["", str(2**60 + 1), ""],
        "explanation.case.number": [70, 70, 71],
    }


@pytest.mark.parametrize(
    ("explanation", "places", "expected"),
    [
        (None, {}, None),
        ({"counterfactuals": [SCORED | {"instance": [9, 9]}], "reason": None}, {}, None),
        ({"counterfactuals": {"instance": {"age": 9}, "changed": ["age"]}}, {}, None),
        ({"counterfactuals": {"instance": {"age": 9}, "changed": ["Jo"]}}, {}, {"changed": "Jo"}),
        ([{"age": 9, "id": 3} | SCORED], {"counterfactuals": "", "instance": ""}, {"id": 3}),
        ([[9, 9]], {"counterfactuals": "", "instance": ""}, None),
        (
            {"found": [[{"instance": [9, 9], "model": {"risk": 0.1, "leaf": 8}}], "Jo"]},
            {"counterfactuals": "found.0", "probabilities": "model.risk"},
            {"model.leaf": 8, "explanation.found": "Jo"},
        ),
    ],
)
def test_what_is_read_already_is_left_out(explanation, places, expected):
    found = other_columns(lambda age: explanation, **places)
    assert (None if found is None else found.iloc[0].to_dict()) == expected


def test_a_strange_service_gives_a_table_of_bounded_size():
    def explain(age):
        deep = "bottom"
        for _ in range(300):
            deep = {"a long key": deep}
        entry = {"instance": [9, 9], "deep": deep, "text": "x" * 50_000, "list": [1] * 50_000}
        return {"counterfactuals": entry | {f"key{age}-{n}": n for n in range(5_000)}}

    found = other_columns(explain)
    assert found.shape == (3, MAX_COLUMNS + 1)
    assert max(map(len, found.columns)) == MAX_NAME
    assert found.map(lambda cell: len(str(cell))).max(axis=None) == MAX_TEXT
    assert found[OVERFLOW].iloc[2].startswith("key2-0 0 key2-1 1 ")


def test_reasons_are_read_and_only_what_is_not_the_querys_own_is_another_field():
    table = ROWS.assign(job_cook=[1.0, 0, 0], job_clerk=[0, 1.0, 0])
    given = [
        [{"feature": "debt", "value": 5}, {"feature": "job", "value": "cook"}],
        [{"feature": "debt", "value": 6.25}, {"feature": "job", "value": "cook"}],
        [{"feature": "job", "value": None}, {"feature": "age", "like": "C7"}, {"feature": "Jo"}],
    ]

    def explain(age):
        found = SCORED | {"instance": {"age": 9}}
        return {"counterfactuals": found, "principal_reasons": given[age]}

    answers = answers_of(explain, table)
    reasons = answers.principal_reasons
    assert reasons.queries.tolist() == [0, 0, 1, 1, 2, 2]
    assert reasons.features.tolist() == ["debt", "job", "debt", "job", "job", "age"]
    assert reasons.values.tolist() == [5, "cook", 6, None, None, 2]
    assert answers.other_columns.fillna("").to_dict("list") == {
        "explanation.principal_reasons.value": ["", "6.25 cook", ""],
        "explanation.principal_reasons.like": ["", "", "C7"],
        "explanation.principal_reasons.feature": ["", "", "Jo"],
    }
    assert answers_of(lambda age: None).principal_reasons is None
