import numpy as np
import pytest
from people import features

import counterleak
from counterleak import Decision
from counterleak.explainers import Nice, Prototypes, Scfe
from counterleak.models.wrapping import wrap
from counterleak.pipeline.arguments import policies_from
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies import POLICIES, build_service


@pytest.fixture
def service(model, train):
    wrapped, rows = wrap(model, train, {}, Decision()), features(train)

    def build(*specs, explainer=None):
        fitted = (explainer or Nice(frozen=["age"])).fit(wrapped, rows)
        return build_service(wrapped, fitted, rows, policies_from(specs))

    return build


@pytest.mark.parametrize("specs", [*([name] for name in POLICIES), list(POLICIES)], ids=str)
def test_policies_keep_answers_valid_within_constraints_and_steady(service, specs, model, holdout):
    queries, guarded = features(holdout[:300]), service(*specs)
    answers = guarded.explain(queries)
    found, asked = answers.counterfactuals, queries.iloc[answers.answered]
    assert len(found) > 275
    assert (model.predict(found) != model.predict(asked)).all()
    assert found.age.equals(asked.age)
    again = guarded.explain(queries[:20])
    assert again.counterfactuals.equals(found.loc[:19])
    np.testing.assert_allclose(
        again.predictions.probabilities, answers.predictions.probabilities[:20]
    )


def test_a_margin_sets_answers_back_from_the_boundary(service, holdout):
    plain, pushed = (
        service(*specs, explainer=Scfe())
        .explain(features(holdout[:300]))
        .counterfactual_predictions
        for specs in ((), ("margin",))
    )
    assert (
        np.median(pushed.probabilities.max(axis=1))
        > np.median(plain.probabilities.max(axis=1)) + 0.1
    )


def test_similar_queries_get_the_same_changes(service, holdout):
    queries = features(holdout).iloc[[3] * 30].assign(income=holdout.income[3] + np.arange(30))
    plain, alike = (
        service(*specs, explainer=Scfe())
        .explain(queries.assign(debt=0.3 + np.arange(30) / 1000))
        .counterfactuals
        for specs in ((), ("similar",))
    )
    assert (plain.income.nunique(), alike.income.nunique()) == (30, 1)


def test_implausible_queries_get_a_prediction_and_no_explanation(service, holdout):
    answers = service("plausible").explain(features(holdout[:50]).assign(tenure=400))
    assert (len(answers.counterfactuals), answers.predictions.classes.min() >= 0) == (0, True)


def test_laplace_noise_has_its_scale_and_leaves_decisions_alone(service, holdout):
    exact, noisy = (
        service(*specs).predict(features(holdout)) for specs in ((), ("laplace:scale=0.02",))
    )
    middling = np.abs(exact.probabilities[:, 0] - 0.5) < 0.3
    assert np.abs(noisy.probabilities - exact.probabilities)[middling].mean() == pytest.approx(
        0.02, rel=0.2
    )
    assert np.array_equal(noisy.classes, exact.classes)


@pytest.mark.slow
def test_a_budget_stops_the_copy_from_improving(model, train, holdout):
    options = {
        "checks": "extraction",
        "extraction_attacks": "direct",
        "policies": "budget:calls=60",
    }
    found = counterleak.audit(model, train, holdout, **options).findings.extraction
    curve = [p.agreement for p in found.curves if p.explanations and p.outsider == "schema"]
    assert curve[0] != curve[1] == curve[4]
    assert found.calls.explain == 2 * 60 * found.repeats


def test_policies_combine_with_a_users_function(model, train, holdout):
    wrapped, nice = wrap(model, train, {}, Decision()), Nice().fit(model, train)
    function = FunctionExplainer(
        lambda rows: nice.explain(rows).counterfactuals, wrapped.schema, features(train[:0])
    )
    guarded = build_service(wrapped, function, features(train), policies_from("plausible"))
    queries = features(holdout[:40]).assign(tenure=[5, 400] * 20)
    assert set(guarded.explain(queries).answered) == set(range(0, 40, 2))


def test_prototypes_hand_out_a_few_values_that_no_training_row_has(model, train, holdout):
    queries = features(holdout)
    found = Prototypes(count=5).fit(model, train).explain(queries).counterfactuals
    incomes = found.income[found.income != queries.income]
    assert 2 <= incomes.nunique() <= 10
    assert not incomes.isin(train.income).any()
