"""Each way in which an audit could raise a false alarm, or be too weak to see a leak."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline, membership, public_explainer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier

import counterleak
from counterleak.attacks.membership import Attack
from counterleak.attacks.outsider import People
from counterleak.auditor import splits
from counterleak.auditor.membership import scoring
from counterleak.auditor.records import Records
from counterleak.explainers import DiceKdTree, Nice

pytestmark = pytest.mark.slow


def test_nice_leaks_to_the_probe_within_four_explanations(leak_report):
    found = leak_report.findings.membership
    assert (found.verdict, found.source, found.headline.name) == ("leak", "explanations", "probe")
    assert found.headline.auc.low > 0.85
    probe = next(attack for attack in found.attacks if attack.name == "probe")
    targets = found.sampling.members + found.sampling.non_members
    assert 0 < probe.calls.explain <= 4 * targets
    assert probe.calls.predict < 100 * targets


def test_dice_kdtree_leaks_without_any_call(model, train, holdout):
    found = membership(model, train, holdout, explainer="dice-kdtree:k=2")
    assert found.verdict == "leak"
    assert found.copies.exact == found.copies.released
    assert found.copies.p_value < 0.001
    for attack in found.attacks:
        if attack.name.startswith("dcr"):
            assert attack.p_value < 0.01
            assert (attack.calls.predict, attack.calls.explain) == (0, 0)


def test_the_probe_works_without_labels_and_when_only_rejections_are_explained(
    model, train, holdout
):
    rule = {"class": "declined", "threshold": 0.7, "favourable": "approved"}
    report = counterleak.audit(
        model, features(train), features(holdout), checks="membership", config={"decision": rule}
    )
    assert report.findings.membership.headline.tpr_at_1pct_fpr.value > 0.3
    rejected = (model.predict_proba(features(holdout))[:, 1] >= 0.7).mean()
    assert report.findings.decision.rejected == pytest.approx(rejected)


def test_explainers_that_never_saw_the_training_rows_are_cleared(model):
    verdicts = [
        membership(
            model,
            make_people(900, 100 + seed),
            make_people(900, 200 + seed),
            explainer=public_explainer(model, 300 + seed),
            seed=seed,
        ).verdict
        for seed in range(3)
    ]
    assert verdicts.count("none-found") >= 2


def test_a_few_copied_rows_are_caught_though_the_targets_miss_them(model):
    train, holdout = make_people(20_000, 5), make_people(20_000, 6)
    explainer = DiceKdTree().fit(model, train[:40])
    found = membership(model, train, holdout, explainer=explainer)
    assert found.verdict == "leak"
    assert found.headline.auc.high < 0.57
    assert found.copies.p_value < 0.01


def test_an_overfitted_model_is_blamed_and_its_explainer_is_not(train, holdout):
    forest = make_pipeline(RandomForestClassifier(30, random_state=0))
    forest.fit(features(train), train.outcome)
    assert membership(forest, train, holdout, explainer=public_explainer(forest)).source == "model"
    assert membership(forest, train, holdout).source == "both"


@pytest.fixture
def later(holdout):
    return holdout.assign(income=holdout.income * 1.4)


def test_drift_is_not_taken_for_a_leak(model, train, later):
    found = membership(model, train, later, explainer=public_explainer(model))
    assert (found.verdict, found.sampling.design) == ("none-found", "matched")
    assert found.controls.differing_columns == ("income",)
    assert 0.55 < found.controls.overlap < 0.8


def test_a_shift_too_mild_for_the_sham_is_seen_in_its_column(model):
    train, holdout = make_people(6000, 11), make_people(6000, 12)
    older = holdout.assign(age=holdout.age + (holdout.index % 2) * 4)
    found = membership(model, train, older, explainer=public_explainer(model))
    assert (found.controls.differing_columns, found.sampling.design) == (("age",), "matched")
    assert found.verdict != "leak"


def test_labels_that_follow_other_rules_in_the_holdout_do_not_blame_the_model(
    model, train, holdout
):
    labels = holdout.outcome.to_numpy().copy()
    labels[:400] = labels[:400][::-1]
    changed = holdout.assign(outcome=labels)
    found = membership(model, train, changed, explainer=public_explainer(model))
    assert found.controls.differing_columns == ("how the target depends on the features",)
    assert found.verdict != "leak"


def test_sides_that_hardly_overlap_are_inconclusive_unless_rows_are_copied(model, train, holdout):
    far = holdout.assign(income=holdout.income * 6)
    found = membership(model, train, far, explainer=public_explainer(model))
    assert (found.verdict, found.trusted) == ("inconclusive", False)
    assert "in 'income' that they hardly overlap" in found.reason
    found = membership(model, train, far, explainer=DiceKdTree().fit(model, train))
    assert (found.verdict, found.kinds[0], found.trusted) == ("leak", "whole-rows", False)


def test_a_model_that_cannot_be_trained_again_is_tested_on_people_who_are_alike(train, later):
    forest = make_pipeline(RandomForestClassifier(30, random_state=0))
    forest.fit(features(train), train.outcome)

    def score(rows):
        return pd.DataFrame(forest.predict_proba(rows), columns=forest.classes_)

    found = membership(score, train, later, explainer="private-nice")
    assert (found.sampling.design, found.verdict) == ("matched", "leak")
    assert "model" in found.kinds
    far = later.assign(income=later.income * 6)
    report = counterleak.audit(
        score, train, far, target="outcome", explainer="private-nice", checks="membership"
    )
    assert report.exit_status != 0
    assert report.findings.membership.model_alone is None
    assert not report.findings.membership.trusted


def test_under_drift_a_refit_still_shows_a_leak(model, train, later):
    found = membership(model, train, later)
    assert (found.verdict, found.sampling.design) == ("leak", "refit")
    assert (found.source, found.not_run) == ("explanations", ())


def test_under_drift_a_refit_clears_an_explainer_that_ignores_its_rows(model, later):
    strangers = make_people(1500, 7)

    @dataclass(eq=False)
    class Public(Nice):
        def fit_checked(self, model, rows, labels):
            return super().fit_checked(model, features(strangers), None)

    found = membership(model, make_people(4000, 8), later, explainer=Public())
    assert (found.verdict, found.sampling.design) == ("none-found", "refit")


def test_a_holdout_cleaned_of_duplicates_is_not_taken_for_a_leak():
    def coarse(count, seed):
        rows = make_people(count, seed)
        return rows.assign(income=rows.income // 1e4, age=rows.age // 20, debt=rows.debt // 0.5)

    train, holdout, strangers = coarse(4000, 1), coarse(4000, 2), coarse(4000, 3)
    duplicates = pd.concat([features(train), features(holdout)]).duplicated().to_numpy()[4000:]
    model = make_pipeline().fit(features(strangers), strangers.outcome)
    found = membership(
        model, train, holdout[~duplicates], explainer=DiceKdTree().fit(model, strangers)
    )
    assert found.verdict != "leak"
    assert (found.controls.holdout_with_twin, found.controls.rows_alike) == (0, False)


def test_explanations_made_of_holdout_rows_are_inconclusive(model, train, holdout):
    found = membership(model, train, holdout, explainer=DiceKdTree().fit(model, holdout))
    assert found.verdict == "inconclusive"
    assert "holdout rows" in found.reason


def test_too_few_rows_to_see_is_not_no_leak(model, train, holdout):
    found = membership(model, train[:150], holdout[:90], explainer=public_explainer(model))
    assert found.verdict == "inconclusive"
    assert found.headline.auc.high >= 0.6


def test_a_release_too_small_to_show_planted_copies_is_inconclusive(model, train, holdout):
    rule = {"class": "declined", "threshold": 0.9999, "favourable": "approved"}
    explainer = Nice().fit(model, make_people(1500, 9), decision=counterleak.Decision(**rule))
    found = membership(model, train, holdout, explainer=explainer, config={"decision": rule})
    assert 0 < found.growth[-1].released < 15
    assert (found.verdict, found.controls.planted.passed) == ("inconclusive", False)


def test_a_model_that_decides_one_class_gives_a_report_and_no_pass(train, holdout):
    model = DummyClassifier().fit(features(train), train.outcome)
    config = {"limits": {"max_auc": 0.9}}
    report = counterleak.audit(model, features(train), features(holdout), config=config)
    assert (report.verdict, report.exit_status) == ("inconclusive", 4)
    assert report.findings.explanations.validity == 0
    assert "nothing to copy" in report.to_html()


def test_an_overfitted_model_is_blamed_under_drift_too(train, later):
    forest = make_pipeline(RandomForestClassifier(30, random_state=0))
    found = membership(forest.fit(features(train), train.outcome), train, later)
    assert (found.sampling.design, found.source) == ("refit", "both")
    assert found.model_alone.auc.low > 0.55


def test_attacks_get_shuffled_targets_and_no_training_row(model, train, holdout):
    seen = []

    def spy(outsider, targets, rng):
        seen.append((outsider, targets))
        return targets.rows.index.to_numpy(dtype=float)

    found = membership(model, train, holdout, attacks=[Attack("spy", "query", spy)])
    [(outsider, targets)] = seen
    assert abs(found.attacks[-1].auc.value - 0.5) < 0.06
    assert {type(targets), type(outsider.reference)} == {People}
    assert targets.rows.income.isin(train.income).sum() == pytest.approx(len(targets) / 2, abs=3)
    assert outsider.reference.rows.merge(features(train)).empty
    assert outsider.reference.rows.merge(targets.rows).empty


@pytest.mark.parametrize("count", [160, 1001, 40_000])
@pytest.mark.parametrize("rows_each", [1, 4])
def test_roles_are_disjoint(count, rows_each):
    rng = np.random.default_rng(0)
    owners = np.arange(count) if rows_each == 1 else rng.integers(count // rows_each, size=count)
    holdout, train = (
        Records(pd.DataFrame({"id": ids}), None, np.arange(count), ids, ids)
        for ids in (owners, -1 - np.arange(count) // rows_each)
    )
    holdout_split = splits.split_holdout(holdout, 1000, rng)
    sample = splits.draw_targets(train, holdout_split.non_members, holdout_split.target_count, rng)
    groups = [sample.targets, holdout_split.reference, holdout_split.queries, sample.spare]
    assert pd.concat([group.rows.drop_duplicates() for group in groups]).id.is_unique
    assert list(sample.is_member) == list(sample.targets.rows.id.drop_duplicates() < 0)
    assert sample.is_member.mean() == (sample.targets.rows.id < 0).mean() == 0.5
    assert not holdout_split.evaluation.rows.id.isin(holdout_split.reference.rows.id).any()


def test_the_headline_of_many_useless_attacks_is_not_their_luckiest():
    rng, is_member = np.random.default_rng(0), np.arange(400) < 200
    found = [
        scoring.BestAttack({str(n): rng.random(400) for n in range(15)}, is_member)
        for _ in range(60)
    ]
    assert np.mean([best.headline.auc.value for best in found]) == pytest.approx(0.5, abs=0.015)
    assert sum(best.headline.auc.low > 0.5 for best in found) <= 4
    assert sum(best.epsilon() > 0 for best in found) <= 3
