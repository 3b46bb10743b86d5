from dataclasses import replace

import numpy as np
import pytest
from people import features
from scipy.spatial.distance import jensenshannon

from counterleak import Decision
from counterleak.core.features import Features, featurise
from counterleak.core.outsider import SchemaOutsider
from counterleak.core.profile import Profile
from counterleak.core.service import Meter
from counterleak.explainers import Nice
from counterleak.extraction import ATTACKS, Attack, copy_model
from counterleak.extraction.queries import interrogate, random_queries
from counterleak.models.estimators import wrap
from counterleak.nets import training
from counterleak.nets.network import initial_stack
from counterleak.serving.local import LocalService


@pytest.fixture
def outsider(model, train, holdout):
    wrapped = wrap(model, train, {}, Decision())
    service = LocalService(wrapped, Nice().fit(wrapped, train))
    return SchemaOutsider(Meter(service), Profile.of(wrapped.schema, features(holdout)).outline())


def test_the_report_has_every_scenario_and_copies_improve_with_calls(leak_report):
    extraction = leak_report.findings.extraction
    curves = {(p.attack, p.explanations, p.calls): p.balanced_agreement for p in extraction.curves}
    assert len(curves) == 20
    assert {calls for _, _, calls in curves} == {50, 100, 200, 500, 1000}
    for attack in ("direct", "kd"):
        for explained in (True, False):
            first, last = curves[attack, explained, 50], curves[attack, explained, 1000]
            assert extraction.balanced_floor < first.low <= first.value < last.value
            assert last.value > 0.9
    assert extraction.calls.predict == extraction.calls.explain == 1000 * extraction.repeats


def test_distillation_follows_the_decision_threshold(outsider, model, train, holdout):
    strict = wrap(model, train, {}, Decision(class_="declined", threshold=0.12))
    outsider = replace(outsider, service=LocalService(strict, Nice().fit(strict, train)))
    rows = featurise(outsider.outline, outsider.outline.encode(features(holdout)))
    truth = strict.predict(features(holdout)).classes
    for copy in copy_model(outsider, [Attack("kd", (0.0,))], [1000], 1, np.random.default_rng(0)):
        assert (copy.network.probabilities(rows).argmax(axis=1) == truth).mean() > 0.94


def test_queries_respect_the_kinds_of_the_columns(outsider, train):
    queries = random_queries(outsider.outline, 500, np.random.default_rng(0))
    assert (queries.age % 1 == 0).all()
    assert (queries.income >= 0).all()
    assert set(queries.job) == set(train.job)


def test_a_budget_buys_only_its_own_calls_and_their_counterfactuals(outsider):
    queries = random_queries(outsider.outline, 100, np.random.default_rng(0))
    assert interrogate(outsider, queries, False).within(30).sum() == 30
    explained = interrogate(outsider, queries, True)
    assert explained.within(30).sum() == 60
    assert (explained.classes[:100] != explained.classes[100:]).all()
    assert (outsider.service.predict_calls, outsider.service.explain_calls) == (100, 100)


def test_kd_learns_the_probabilities_and_direct_only_the_decisions(outsider, model, holdout):
    copies = copy_model(outsider, ATTACKS, [300], 1, np.random.default_rng(0))
    rows = featurise(outsider.outline, outsider.outline.encode(features(holdout)))
    truth = model.predict_proba(features(holdout))
    errors = {
        copy.attack: np.abs(copy.network.probabilities(rows) - truth).mean()
        for copy in copies
        if not copy.explanations
    }
    assert errors["kd"] < 0.7 * errors["direct"]


def test_the_loss_mixes_cross_entropy_and_jensen_shannon():
    rng = np.random.default_rng(0)
    inputs = Features(rng.normal(size=(8, 2)).astype("f4"), rng.integers(3, size=(8, 1)), 3)
    network = initial_stack(1, inputs, (4, 3), rng).member(0)
    network = network._replace(table=rng.normal(size=(3, 4)).astype("f4"))
    teacher = rng.dirichlet(np.ones(3), 8)
    student, decided = network.probabilities(inputs), teacher.argmax(axis=1)
    expected = -0.3 * np.log(student[np.arange(8), decided])
    expected += 0.7 * jensenshannon(student, teacher, axis=1) ** 2
    batch = training._Examples(inputs.numbers, inputs.slots, decided, teacher)
    assert float(training._loss(network, batch, 0.3)) == pytest.approx(expected.mean(), rel=1e-4)
