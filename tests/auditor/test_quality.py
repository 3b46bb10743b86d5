from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline

import counterleak
from counterleak.auditor.checks import CHECKS
from counterleak.auditor.quality import measure_quality
from counterleak.core.schema import Schema
from counterleak.core.service import Answers, Predictions
from counterleak.report import overview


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
        retrained=(),
        explainer=SimpleNamespace(spec="mine", wanted="yes"),
    )
    answers = Answers(predictions([0.1, 0.3, 0.4, 0.9]), found, predictions([0.9, 0.6, 0.8]))
    quality = measure_quality(target, SimpleNamespace(rows=queries), answers)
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
    assert measure_quality(target, SimpleNamespace(rows=queries), odd).realism > 5 * quality.realism


@pytest.mark.slow
def test_the_report_shows_the_measures(leak_report):
    quality, page = leak_report.findings.explanations, leak_report.to_html()
    assert quality.diversity is None
    assert "Diversity" not in page
    for value in (quality.actionability, quality.prediction_gain, quality.realism):
        assert f"<td>{value:,.2f}" in page


def audit(model, explainer, **options):
    """The quality figures alone: the one check is left with no attack to run."""
    tables = make_people(600, 1), make_people(2400, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CHECKS["extraction"], "run", lambda audit: None)
        patch.setattr(CHECKS["extraction"], "compare", lambda *given: ())
        return counterleak.audit(
            model, *tables, target="outcome", explainer=explainer, checks="extraction", **options
        )


def stepping(model, margin):
    """Raise or lower the income, until the logit is `margin` past the boundary."""

    def explain(rows):
        logits = model.decision_function(rows)
        slope = model.decision_function(rows.assign(income=rows.income + 1)) - logits
        return rows.assign(income=rows.income - (logits + margin * np.sign(logits)) / slope)

    return explain


@pytest.mark.slow
def test_answers_on_the_boundary_do_not_survive_and_those_far_past_it_do():
    train = make_people(600, 1)
    model = make_pipeline().fit(features(train), train.outcome)
    close, far = (audit(model, stepping(model, m)).findings.explanations for m in (1e-6, 3))
    assert 0.2 < close.survival.value < 0.8
    assert far.survival.value > 0.99
    function = audit(lambda rows: model.predict(rows), stepping(model, 3))
    assert function.findings.explanations.survival is None


@pytest.mark.slow
@pytest.mark.parametrize("unanswered", ["nurse", None])
def test_a_group_that_gets_no_way_out_is_named_on_the_first_screen(model, unanswered, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    report = audit(
        model,
        lambda rows: stepping(model, 1)(rows)[rows.job != unanswered],
        group="job",
        config={"decision": {"favourable": "approved"}},
    )
    quality = report.findings.explanations
    groups = {each.label: each for each in quality.by_group}
    assert (groups["nurse"].validity, groups["clerk"].validity) == (float(not unanswered), 1)
    assert groups["clerk"].changed_features == 1
    assert sum(each.people * each.rejected for each in groups.values()) == pytest.approx(
        quality.queries
    )
    assert ("0% of “nurse” get one" in " ".join(overview.way_out(quality))) == bool(unanswered)
    assert report.run.date == "1970-01-02"
