from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline
from scipy import special
from scipy.spatial.distance import jensenshannon

import counterleak
from counterleak import Decision
from counterleak.attacks.extraction import ATTACKS
from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.published import DualCf, Kd, random_queries
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.extraction.students import Loss, train_students
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.auditor.extraction import check as auditor
from counterleak.auditor.extraction.results import CurvePoint
from counterleak.core.encoding import Features
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import Meter
from counterleak.explainers import Nice
from counterleak.models.wrapping import wrap
from counterleak.nets import distillation
from counterleak.nets.layers import Layers
from counterleak.report.sections.extraction import extraction_finding
from counterleak.serving.local import LocalService
from counterleak.serving.policies.probabilities import LabelsOnly, Round
from counterleak.stats.intervals import Estimate


def deploy(model, train, holdout, rule=None, policy=None):
    """An outsider who knows the schema, and a function that scores one of its surrogates."""
    wrapped = wrap(model, train, {}, rule or Decision())
    service = LocalService(wrapped, Nice().fit(wrapped, train))
    outline = auditor.outline_of(wrapped, features(holdout))
    evaluation = auditor.EvaluationSet(wrapped, outline, features(holdout))
    meter = Meter(service if policy is None else policy.apply(service, 0))

    def agreement(surrogate):
        hits = surrogate.decide(evaluation.values) == evaluation.truth
        return np.mean([hits[evaluation.truth == each].mean() for each in set(evaluation.truth)])

    return ExtractionOutsider(meter, outline, evaluation.values[:0]), agreement


@pytest.fixture
def outsider(model, train, holdout):
    return deploy(model, train, holdout)[0]


@pytest.mark.slow
def test_the_report_has_every_scenario_and_surrogates_improve_with_calls(leak_report):
    extraction = leak_report.findings.extraction
    curves = {
        (p.outsider, p.attack, p.explanations, p.calls): p.balanced_agreement
        for p in extraction.curves
    }
    assert len(curves) == 2 * 3 * 2 * 5
    assert {key[1] for key in curves} == {"adaptive", "kd", "direct"}
    for *scenario, calls in curves:
        if calls == 50:
            first, last = curves[*scenario, 50], curves[*scenario, 1000]
            assert extraction.balanced_floor < first.low <= first.value
            assert last.value > 0.93
            # A surrogate that is nearly perfect after 50 calls has only noise left to gain or lose.
            assert last.value > first.value + (0.01 if first.value < 0.94 else -0.02)
    assert extraction.calls.predict == extraction.calls.explain == 6 * 1000 * extraction.repeats
    adaptive, published = (
        np.mean([curves["schema", attack, helped, 50].value for helped in (False, True)])
        for attack in ("adaptive", "kd")
    )
    assert adaptive > published + 0.005
    assert "90% balanced agreement" in leak_report.to_html()


@pytest.mark.parametrize("policy", [None, Round(), LabelsOnly()])
@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.slow
def test_every_attack_extracts_three_classes_within_its_budget(name, policy):
    train, holdout = (make_people(1200, seed, ("low", "middle", "high")) for seed in (1, 2))
    model = make_pipeline().fit(features(train), train.outcome)
    outsider, agreement = deploy(model, train, holdout, policy=policy)
    surrogates = list(ATTACKS[name]().copy(outsider, [400], 1, np.random.default_rng(0)))
    assert [each.explanations for each in surrogates] == [False, True]
    assert min(map(agreement, surrogates)) > 0.7
    assert outsider.service.predict_calls == outsider.service.explain_calls == 400


@pytest.mark.parametrize("attack", [Kd(alphas=1), Adaptive()])
@pytest.mark.slow
def test_surrogates_follow_the_decision_threshold(attack, model, train, holdout):
    rule = Decision(class_="declined", threshold=0.12, favourable="approved")
    outsider, agreement = deploy(model, train, holdout, rule)
    assert min(map(agreement, attack.copy(outsider, [1000], 1, np.random.default_rng(0)))) > 0.92


@pytest.mark.slow
def test_a_student_learns_a_table_of_categories_only():
    rows = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (300, 2)), columns=["p", "q"])
    schema = Schema(("p", "q"), ("categorical", "categorical"), ("no", "yes"))
    profile, values = Profile.with_values(schema, rows)
    classes = (rows.p == "a").to_numpy(int)
    unchanged = np.zeros(values.shape, bool)
    log = QueryLog(values, classes, np.eye(2)[classes], np.arange(len(rows)), unchanged)
    [student] = train_students(profile, [log], [Loss()], np.random.default_rng(0))
    assert np.array_equal(student(values), classes)


@pytest.mark.slow
def test_policies_hold_back_probabilities_and_keep_decisions(model, train, holdout, leak_report):
    rows = features(holdout[:50])
    exact = deploy(model, train, holdout)[0].service.explain(rows)
    rounded = deploy(model, train, holdout, policy=Round(2))[0].service.explain(rows)
    after = exact.counterfactual_predictions
    assert np.array_equal(
        rounded.counterfactual_predictions.probabilities, after.probabilities.round(2)
    )
    hidden = deploy(model, train, holdout, policy=LabelsOnly())[0].service.predict(rows)
    assert np.array_equal(hidden.probabilities, np.eye(2)[exact.predictions.classes])

    options = {"policies": "labels-only", "checks": "extraction", "extraction_attacks": "adaptive"}
    report = counterleak.audit(model, train, holdout, target="outcome", **options)
    assert report.to_dict()["run"]["policies"] == ["labels-only"]
    slowed, usual = (each.findings.extraction.best[0] for each in (report, leak_report))
    assert slowed.balanced_agreement.value < usual.balanced_agreement.value - 0.02


def test_the_outline_shows_neither_a_row_nor_how_common_a_category_is(outsider, train):
    queries = outsider.outline.decode(random_queries(outsider, 2000, np.random.default_rng(0)))
    assert (queries.age % 1 == 0).all()
    assert list(queries.job.cat.categories) == sorted(set(train.job))
    reach = (queries.income - train.income.mean()).abs().max() / train.income.std()
    assert reach == pytest.approx(3, abs=0.25)


def test_a_budget_covers_only_its_own_calls_and_their_counterfactuals(outsider):
    queries = [random_queries(outsider, 100, np.random.default_rng(seed)) for seed in (0, 1)]
    _, explained = query_service(outsider.service, outsider.outline, queries, explanations=True)
    assert len(explained.within(30)) == 60
    assert np.array_equal(explained.values[:100], queries[1])
    assert (explained.classes[:100] != explained.classes[100:]).all()

    dual = DualCf()._explained(outsider, queries)[0].within(30)
    assert (len(dual), dual.is_counterfactual.sum()) == (45, 30)
    assert np.array_equal(dual.classes[:15], dual.classes[30:])


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.slow
def test_the_loss_mixes_cross_entropy_and_a_softened_divergence(symmetric):
    rng = np.random.default_rng(0)
    inputs = Features(rng.normal(size=(8, 2)).astype("f4"), rng.integers(3, size=(8, 1)), 3)
    network = Layers.initial((2 + 3, 4, 3), "relu", rng)
    teacher = rng.dirichlet(np.ones(3), 8)
    student, decided = special.softmax(network(inputs), axis=1), teacher.argmax(axis=1)
    own, found = student[np.arange(8), decided], np.arange(8) > 1
    ours, theirs = (special.softmax(np.log(each) / 2, axis=1) for each in (student, teacher))
    soft = (
        jensenshannon(ours, theirs, axis=1) ** 2
        if symmetric
        else special.rel_entr(theirs, ours).sum(axis=1)
    )
    batch = distillation.Examples(inputs.numbers, inputs.slots, decided, teacher, found)
    loss = distillation._loss(network, batch, distillation.Losses(0.3, 2.0, symmetric, False))
    assert float(loss) == pytest.approx(np.mean(-0.3 * np.log(own) + 0.7 * 4 * soft), rel=1e-4)

    # The published clamped loss, which ours exceeds by the constant log 2.
    clamped = np.where(own <= 0.5, special.rel_entr(0.5, own) + special.rel_entr(0.5, 1 - own), 0)
    loss = distillation._loss(network, batch, distillation.Losses(1.0, 1.0, symmetric, True))
    assert float(loss) == pytest.approx(
        np.where(found, clamped + np.log(2), -np.log(own)).mean(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("helped", "alone", "sentence"),
    [
        ((0.8, 0.88, 0.92), (0.7, 0.8, 0.91), "from about 810 to about 320"),
        ((0.95, 0.96, 0.97), (0.7, 0.8, 0.89), "50 or fewer calls with explanations, and was not"),
        ((0.7, 0.8, 0.89), (0.7, 0.8, 0.89), "not reached in 1,000 calls, with"),
        ((0.8, 0.9, 0.95), (0.8, 0.9, 0.95), "about 100 calls, with explanations or without"),
    ],
)
@pytest.mark.slow
def test_the_calls_needed_are_never_extrapolated(leak_report, helped, alone, sentence):
    best = [
        CurvePoint("kd", "schema", explained, calls, *[Estimate(value, value, value)] * 2)
        for explained, curve in ((False, alone), (True, helped))
        for calls, value in zip((50, 100, 1000), curve, strict=True)
    ]
    needed = (auditor._calls_needed(best, "schema", each, 0.9) for each in (True, False))
    costs = [auditor.Cost("schema", 0.9, *needed)]
    assert sentence in extraction_finding(
        replace(leak_report.findings.extraction, best=best, costs=costs)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "round:decimals=9"}, "less than or equal to 6"),
        ({"policies": ["blur"]}, "no policy 'blur'"),
        ({"extraction_attacks": "kd:divergence=tv"}, "'js' or 'kl'"),
        ({"extraction_attacks": "adaptive:fast=1"}, "has no settings"),
    ],
)
def test_a_bad_spec_is_named(train, options, message):
    with pytest.raises(counterleak.InputError, match=message):
        counterleak.audit(None, train, target="outcome", **options)
