"""A small part of the catalogue of leaks, on simulated people, and what the report says of it."""

import numpy as np
import pandas as pd
import pytest
from catalogue import LEAKING, SOUND, Team
from leaks import audit
from people import features, make_people, make_pipeline, membership

import counterleak
from counterleak.report.overview import advise
from counterleak.report.sections import leak_kinds

pytestmark = pytest.mark.slow
LIMITS = {"max_auc": 0.6, "max_tpr_at_1pct_fpr": 0.1}


def team(seed=0):
    return Team(make_people(4200, 40 + seed), seed, size=1200)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("values_snapped_to_observed_ones", "values"),
        ("customers_get_a_stored_answer", "own-record"),
        ("only_cached_answers_repeat", "own-record"),
        ("a_support_score_is_the_distance_to_the_data", "own-record"),
        ("a_real_row_for_input_out_of_range", "whole-rows"),
        ("clipped_to_the_training_range", "extremes"),
        ("a_neighbours_id_rides_along", "other-columns"),
        ("a_neighbours_date_rides_along", "other-columns"),
        ("a_note_names_a_similar_customer", "other-columns"),
        ("a_file_with_some_jittered_records", "partial-rows"),
        ("a_neighbour_with_noise_added", "partial-rows"),
    ],
)
def test_a_leak_fails_the_gate_and_is_named(name, kind):
    report = audit(shipping := team(), LEAKING[name](shipping), 0)
    found = report.findings.membership
    assert (report.exit_status, kind in leak_kinds.main_kinds(found)) == (3, True)
    lead = leak_kinds.DESCRIPTIONS[leak_kinds.main_kinds(found)[0]]
    assert advise(report.findings, report.run)[0].action == lead.action
    assert lead.name in leak_kinds.kinds_found(found)
    assert lead.name.replace("'", "&#39;") in report.to_html().partition("</header>")[0]


def test_sound_explainers_pass():
    names = [
        "a_file_with_its_own_ids_and_scores",
        "clipped_to_the_range_of_public_rows",
        "a_gradient_step_with_a_later_holdout",
        "a_gradient_step_with_smote_rows",
    ]
    verdicts = [
        audit(each := team(n), SOUND[name](each), n).verdict for n, name in enumerate(names)
    ]
    assert verdicts.count("none-found") >= 3


@pytest.mark.parametrize(("waive", "status"), [([], 3), (["values"], 3), (["whole-rows"], 0)])
def test_limits_excuse_copies_only_if_they_are_waived(waive, status):
    answers = (shipping := team()).step(shipping.new)
    answers.iloc[:12] = shipping.sample(12).to_numpy()
    config = {"limits": LIMITS | {"waive": waive}}
    report = audit(shipping, shipping.release(answers, config=config), 0)
    assert (report.verdict, report.exit_status) == ("leak", status)


def test_a_waiver_needs_a_limit(train, holdout):
    with pytest.raises(counterleak.InputError, match="waive applies only"):
        membership("logistic", train, holdout, config={"limits": {"waive": ["values"]}})


@pytest.mark.parametrize("is_public", [False, True])
def test_one_persons_category_is_reported_unless_it_is_public(train, holdout, is_public):
    train = train.assign(job=train.job.mask(train.index == 7, "judge"))
    model = make_pipeline().fit(features(train), train.outcome)
    jobs = {"columns": {"job": {"categories": sorted(set(train.job))}}}
    found = membership(
        model,
        train,
        holdout,
        explainer=lambda queries: queries.assign(job="judge"),
        config=jobs if is_public else None,
    )
    assert ("extremes" in found.kinds) == (not is_public)
    assert "judge" not in repr(found.matches)


def test_ids_that_an_endpoint_uses_as_keys_are_seen(model, train, holdout):
    train, holdout = (
        rows.assign(ref=[f"C{n * 7919 % 10007}" for n in start + rows.index])
        for rows, start in ((train, 0), (holdout, len(train)))
    )

    def explain(queries):
        named = train.ref.to_numpy()[np.arange(len(queries)) % 30]
        keyed = pd.get_dummies(named, "near", ".", dtype=float).replace(0, np.nan)
        return queries.assign(income=queries.income * 1.3337).join(keyed)

    found = membership(model, train, holdout, explainer=explain)
    assert found.kinds[0] == "other-columns"
    assert "near." not in repr(found.matches)
