from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from counterleak.auditor.quality import measure_quality
from counterleak.core.schema import Schema
from counterleak.core.service import Answers, Predictions


def predictions(second):
    second = np.array(second)
    return Predictions((second > 0.5).astype(int), np.column_stack([1 - second, second]))


def test_each_measure_equals_its_sum_by_hand():
    # The number has a range of 10 and a standard deviation of 5.
    train = pd.DataFrame({"number": [0.0, 10.0] * 20, "word": ["a", "b"] * 20})
    queries = pd.DataFrame({"number": [0.0, 2.0, 3.0, 9.0], "word": ["a", "a", "a", "b"]})
    found = pd.DataFrame({"number": [10.0, 5.0, 4.0], "word": ["b", "a", "a"]}, index=[0, 0, 1])
    schema = Schema(("number", "word"), ("numeric", "categorical"), ("no", "yes"))
    target = SimpleNamespace(
        data=SimpleNamespace(schema=schema, train=SimpleNamespace(rows=train)),
        explainer=SimpleNamespace(spec="mine", wanted="yes"),
    )
    answers = Answers(predictions([0.1, 0.3, 0.4, 0.9]), found, predictions([0.9, 0.6, 0.8]))
    quality = measure_quality(target, queries, answers)
    expected = {
        "queries": 3,
        "validity": 2 / 3,
        "changed_features": (2 + 1 + 1) / 3,
        "distance": (2 + 0.5 + 0.2) / 3,
        "actionability": (3 + 1 + 0.4) / 3,
        "prediction_gain": (0.8 + 0.5 + 0.5) / 3,
        "diversity": 1.5,
        "copies_of_training_rows": 1 / 3,
        "copies_by_chance": 1 / 4,
    }
    assert {key: getattr(quality, key) for key in expected} == pytest.approx(expected)

    odd = Answers(answers.predictions, found.assign(number=-30.0), predictions([0.9] * 3))
    assert measure_quality(target, queries, odd).realism > 5 * quality.realism


def test_the_report_shows_the_measures(leak_report):
    quality, page = leak_report.findings.explanations, leak_report.to_html()
    assert quality.diversity is None
    assert "Diversity" not in page
    for value in (quality.actionability, quality.prediction_gain, quality.realism):
        assert f"<td>{value:,.2f}" in page
