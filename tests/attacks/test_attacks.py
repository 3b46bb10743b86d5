"""The membership attacks that make calls, against users' own explainers and models."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline, membership, public_explainer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import counterleak
from counterleak import Outsider, People
from counterleak.attacks.membership import dist_lrt
from counterleak.attacks.membership.shadows import fit_shadows
from counterleak.cli import app
from counterleak.core.schema import Schema
from counterleak.core.service import Answers
from counterleak.explainers import DiceKdTree, Nice

NUMBERS = ["income", "age", "debt", "tenure"]


def aucs(found):
    return {attack.name: attack.auc for attack in found.attacks}


@pytest.mark.slow
def test_a_function_is_audited_as_it_is(model, train, holdout):
    nice, asked = Nice().fit(model, train), []

    def explain(queries):
        asked.append(queries)
        return nice.explain(queries).counterfactuals

    config = {"decision": {"favourable": "approved"}}
    quick = {"max_targets": 200, "extraction_attacks": "direct"}
    report = counterleak.audit(
        model, train, holdout, target="outcome", explainer=explain, config=config, **quick
    )
    assert (report.verdict, report.findings.explanations.explainer) == ("leak", "explain")
    assert report.findings.extraction.curves
    assert [each.name for each in report.findings.membership.not_run] == ["dist_lrt"]
    assert asked[0].dtypes.equals(features(train).dtypes)
    assert set(model.predict(pd.concat(asked))) == {"declined"}


@pytest.mark.slow
def test_invalid_answers_lower_validity_and_still_leak(model, train, holdout):
    def any_row(queries):
        return (
            features(train)
            .sample(len(queries), replace=True, random_state=0)
            .set_axis(queries.index)
        )

    report = counterleak.audit(model, train, holdout, explainer=any_row, checks="membership")
    assert report.findings.explanations.validity < 0.6
    copies = report.findings.membership.copies
    assert copies.exact == copies.released >= report.findings.explanations.queries


@pytest.mark.parametrize("change", ["nudged", "blended"])
@pytest.mark.slow
def test_the_probe_sees_through_changed_copies(model, train, holdout, change):
    nearest, rng = DiceKdTree().fit(model, train), np.random.default_rng(0)

    def explain(queries):
        rows = nearest.explain(queries).counterfactuals
        if change == "nudged":
            shift = rng.normal(0, 0.1, (len(rows), 4)) * train[NUMBERS].std().to_numpy()
        else:
            shift = 0.3 * (queries.loc[rows.index, NUMBERS] - rows[NUMBERS])
        return rows.assign(**(rows[NUMBERS] + shift))

    found = aucs(membership(model, train, holdout, explainer=explain))
    assert found[f"probe_{change}"].value > max(0.83, found["probe"].value + 0.1)


@pytest.mark.slow
def test_the_probe_adapts_to_an_explainer_that_raises_for_odd_queries(model, train, holdout):
    nice, numbers = Nice().fit(model, train), pd.concat([train, holdout])[NUMBERS]

    def explain(queries):
        if (queries.income > 10 * numbers.income.max()).any():
            raise ValueError("outside the permitted range")
        usual = ~((queries[NUMBERS] < numbers.min()) | (queries[NUMBERS] > numbers.max())).any(
            axis=1
        )
        return nice.explain(queries[usual]).counterfactuals

    assert (
        membership(model, train, holdout, explainer=explain, max_targets=150).headline.auc.low > 0.7
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda queries: 1 / 0, "fails on every query .ZeroDivisionError"),
        (lambda queries: queries.to_numpy(), "must return a DataFrame"),
        (lambda queries: queries.set_axis(queries.index + 1), "its query's index"),
        (lambda queries: queries.drop(columns="age"), "missing from the explainer's answer"),
    ],
)
def test_a_broken_function_is_named(model, train, holdout, function, message):
    with pytest.raises(counterleak.InputError, match=message):
        membership(model, train, holdout, explainer=function)


class LabelsOnly:
    def __init__(self, model):
        self.classes_, self.predict = model.classes_, model.predict


@pytest.mark.slow
def test_the_probe_works_from_labels_alone_and_shadows_need_a_clone(train, holdout):
    ridge = make_pipeline(RidgeClassifier()).fit(features(train), train.outcome)
    found = membership(LabelsOnly(ridge), train, holdout)
    assert aucs(found)["probe"].low > 0.8
    assert [each.name for each in found.not_run] == ["dist_lrt", "prediction_only"]
    assert "cannot be trained again" in found.not_run[0].reason


def noisy(count, seed):
    rows = make_people(count, seed)
    other = np.random.default_rng(seed).permutation(rows.outcome)
    return rows.assign(outcome=rows.outcome.where(rows.index % 3 > 0, other))


@pytest.mark.slow
def test_shadows_sharpen_the_attack_on_an_overfitted_model():
    train, holdout = noisy(1500, 1), noisy(2000, 2)
    forest = make_pipeline(RandomForestClassifier(30, random_state=0))
    found = membership(forest.fit(features(train), train.outcome), train, holdout)
    assert aucs(found)["prediction_only"].value > aucs(found)["confidence"].value + 0.02
    assert (found.sampling.shadows, found.model_alone.name) == (8, "prediction_only")


@pytest.mark.parametrize("stretch", [0.7, 1.4])
def test_the_distance_attack_takes_its_direction_from_the_shadows(stretch):
    rng = np.random.default_rng(0)
    targets, reference = (People(pd.DataFrame({"x": rng.normal(size=400)}), None) for _ in "ab")

    def recipe(people, own):
        def explain(rows):
            step = np.exp(rows.x) * np.where(rows.x.isin(people.rows.x), stretch, 1)
            moved = rows + (step * own.lognormal(0, 0.1, len(rows))).to_numpy()[:, None]
            return Answers(None, moved.reset_index(drop=True), None)

        return SimpleNamespace(explain=explain)

    shadows = fit_shadows(recipe, targets, reference, rng, jobs=1)
    service = recipe(targets.take(np.arange(200)), rng)
    outsider = Outsider(Schema(("x",), ("numeric",), ()), service, reference, None, None, shadows)
    assert roc_auc_score(np.arange(400) < 200, dist_lrt.score(outsider, targets, rng)) > 0.95


@pytest.mark.slow
def test_useless_shadows_do_not_hide_an_overfitted_model(train, holdout):
    forest = make_pipeline(RandomForestClassifier(30, random_state=0))
    frozen = FrozenEstimator(forest.fit(features(train), train.outcome))
    assert membership(frozen, train, holdout, explainer=public_explainer(forest)).source == "model"


OWN_ATTACK = """
class Exact:
    name, access = "exact", "released"

    def score(self, outsider, targets, rng):
        return targets.rows.income.isin(outsider.released.income)
"""


@pytest.mark.slow
def test_an_attack_from_outside_the_package_joins_the_test(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_attack.py").write_text(OWN_ATTACK)
    train.to_csv("train.csv", index=False)
    arguments = "audit train.csv --target outcome --fit logistic --explainer dice-kdtree"
    arguments += " --checks membership --max-targets 400"
    result = CliRunner().invoke(app, [*arguments.split(), "--attack", "own_attack:Exact"])
    assert result.exit_code == 3
    attacks = pd.read_json("counterleak-report/report.json", typ="series").membership["attacks"]
    assert (attacks[-1]["name"], attacks[-1]["p_value"] < 0.01) == ("exact", True)
    result = CliRunner().invoke(app, [*arguments.split(), "--attack", "own_attack:Missing"])
    assert (result.exit_code, "Cannot import the attack" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (("mine", "released", lambda o, t, rng: o.service.predict(t.rows)), 'access "query"'),
        (("mine", "released", lambda o, t, rng: [1.0]), "not one for each"),
        (("mine", "root", print), "needs a name, an access"),
        (("probe", "query", print), "More than one attack"),
    ],
)
@pytest.mark.slow
def test_a_broken_attack_is_named(train, holdout, attack, message):
    with pytest.raises(counterleak.InputError, match=message):
        membership(None, train, holdout, released=train[:50], attacks=counterleak.Attack(*attack))


@pytest.mark.slow
def test_jobs_do_not_change_the_report(model, train, holdout, leak_report):
    parallel = counterleak.audit(model, train, holdout, target="outcome", jobs=3)
    assert parallel.to_dict() == leak_report.to_dict()
