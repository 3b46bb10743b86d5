"""Every spend is recorded, for the unit that the user means, and nothing secret is in the file."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from typer.testing import CliRunner

import counterleak
from counterleak import InputError
from counterleak.cli import app
from counterleak.explainers import PrivateNice, load
from counterleak.explainers.private import base as private
from counterleak.pipeline.secret import with_secret
from counterleak.privacy.accounting import total
from counterleak.privacy.budget import Budget
from counterleak.privacy.ledger import Ledger
from counterleak.serving.policies import build_service
from counterleak.serving.policies.probabilities import Laplace
from counterleak.tables.identifiers import repeating_ids

PEOPLE = make_people(3000, 1)
ROWS = features(PEOPLE)
LOANS = PEOPLE.assign(customer_id=np.arange(3000) // 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COUNTERLEAK_SECRET", raising=False)
    monkeypatch.setattr(private, "SYNTHETIC_ROWS", 1000)


def costs():
    return [round(total(fit.spends)[0], 1) for fit in Ledger.read(Path()).fits]


def fit(model, rows=ROWS, save="safe.json", **options):
    return counterleak.fit(model, rows, save=save, notify=len, **options)


@pytest.mark.slow
def test_a_failed_fit_is_charged_and_a_refused_one_is_not(model):
    for config in ({"columns": {"job": {"bounds": [0, 1]}}}, {"constraints": {"frozen": ["x"]}}):
        with pytest.raises(InputError, match=r"public bounds|no feature"):
            fit(model, config=config)
    assert costs() == []
    with pytest.raises(InputError, match="too few rows"):
        fit(model, ROWS[:40])
    spent = fit(model).privacy.ledger
    assert (costs(), Ledger.read(Path()).fits[1].spends) == ([1, 1], spent)


def test_an_object_counts_its_failed_fits(model):
    explainer = PrivateNice()
    with pytest.raises(InputError, match="too few rows"):
        explainer.fit(model, ROWS[:40])
    assert explainer.fit(model, ROWS).privacy.epsilon > 1.3


@pytest.mark.slow
def test_a_private_model_that_is_trained_again_is_charged_again(model):
    fit(model)
    for explainer in ("nice", "safe.json"):
        counterleak.explain(
            "dp-mlp:epsilon=2", PEOPLE, ROWS[:2], target="outcome", explainer=explainer, notify=len
        )
    assert costs() == [1, 2, 2]


def test_of_two_fits_to_one_file_only_one_spends(model, monkeypatch):
    started, finish, synthesise = threading.Event(), threading.Event(), private.synthesise

    def slow(*arguments):
        started.set()
        assert finish.wait(60)
        return synthesise(*arguments)

    monkeypatch.setattr(private, "synthesise", slow)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fit, model)
        assert started.wait(60)
        try:
            with pytest.raises(InputError, match="Another fit is writing"):
                fit(model, refit=True)
        finally:
            finish.set()
    assert (first.result().learnt, costs()) == (load("safe.json").learnt, [1])


@pytest.mark.slow
def test_two_first_explanations_share_one_fit(model):
    def explain(_):
        return counterleak.explain(model, ROWS, ROWS[:20], notify=len).counterfactuals

    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(*pool.map(explain, "ab"))
    assert costs() == [1]


DAMAGE = {
    "none": lambda spends: [],
    "negative": lambda spends: [*spends, {"purpose": "", "rho": -0.001}],
    "not a number": lambda spends: [*spends, {"purpose": "", "rho": float("nan")}],
    "too little": lambda spends: [each | {"rho": each["rho"] / 2} for each in spends],
    "too much": lambda spends: spends * 2,
    "a large delta": lambda spends: [spends[0] | {"delta": 0.5}, *spends[1:]],
    "steps without noise": lambda spends: [
        *spends,
        {"purpose": "", "steps": 5, "sampling_rate": 1},
    ],
}


@pytest.mark.slow
def test_impossible_spends_are_refused(model):
    fit(model)
    content = json.loads(Path("safe.json").read_text())
    for damage in DAMAGE.values():
        learnt = content["learnt"] | {"spends": damage(content["learnt"]["spends"])}
        Path("bad.json").write_text(json.dumps(content | {"learnt": learnt}))
        with pytest.raises(InputError, match="is damaged"):
            load("bad.json")
    ledger = Path("counterleak-ledger.json")
    ledger.write_text(ledger.read_text().replace('"rho": ', '"rho": -'))
    with pytest.raises(InputError, match="is damaged"):
        fit(model, save="other.json")


def test_the_threshold_is_charged_the_delta_that_was_asked_for():
    budget = Budget(0.03)
    budget.keys("", {"a": 500}, 0.5, 1e-8)
    assert budget.spends[0].delta == 1e-8


@pytest.mark.slow
def test_a_repeating_id_stops_a_fit_until_the_unit_is_given(model):
    with pytest.raises(InputError, match=r"--person customer_id .* --per-row"):
        fit(model, LOANS)
    with pytest.raises(InputError, match="--person customer_id"):
        PrivateNice().fit(model, LOANS)
    with pytest.raises(InputError, match="not both"):
        fit(model, LOANS, person="customer_id", per_row=True)
    assert costs() == []
    PrivateNice().fit(model, LOANS, per_row=True)
    LOANS.to_csv("train.csv", index=False)
    line = "fit train.csv --target outcome --fit logistic --explainer private-nice:epsilon=3 --save"
    for unit, option in (("row", "--per-row"), ("person", "--person customer_id")):
        assert CliRunner().invoke(app, f"{line} {unit}.json {option}".split()).exit_code == 0
        assert load(f"{unit}.json").privacy.unit == unit


@pytest.mark.parametrize(
    ("name", "cells", "repeats"),
    [
        ("PatientID", np.arange(600) // 100, True),
        ("account_no", np.arange(600) // 3, True),
        ("who", [f"C{n // 2:05}" for n in range(600)], True),
        ("contact", [f"p{n // 2}@example.org" for n in range(600)], True),
        ("customer_id", np.arange(600), False),
        ("branch_id", np.arange(600) % 12, False),
        ("customer", ["new", "known"] * 300, False),
        ("income", np.arange(600) // 2, False),
        ("issued", [f"Dec-{1950 + n % 70}" for n in range(600)], False),
    ],
)
def test_which_ids_repeat(name, cells, repeats):
    assert bool(repeating_ids(pd.DataFrame({name: cells}), ())) == repeats


@pytest.mark.slow
def test_the_file_has_the_unit_of_the_last_fit(model):
    explainer, people = PrivateNice(epsilon=3), LOANS.customer_id
    for person, unit in ((people, "person"), (None, "row"), (people, "person")):
        explainer.fit(model, ROWS, person=person).save("safe.json")
        assert load("safe.json").privacy.unit == unit
    # All three fits together protect only rows.
    assert explainer.privacy.unit == "row"


@pytest.mark.slow
def test_a_rare_label_is_not_published():
    table = PEOPLE.assign(outcome=PEOPLE.outcome.mask(PEOPLE.index < 2, "fraud case"))
    with pytest.raises(InputError, match=r"label in row 1 .* fewer than 10") as raised:
        fit("logistic", table, target="outcome")
    report = counterleak.audit("logistic", table[1:600], target="outcome", checks="membership")
    assert "fraud" not in str(raised.value) + json.dumps(report.to_dict())
    config = {"decision": {"classes": ["approved", "declined", "fraud case"]}}
    assert len(fit("logistic", table, target="outcome", config=config).learnt.classes) == 3


def test_no_row_decides_how_a_class_is_spelt():
    labels = np.array(["good", "Good", "bad"] * 1000)
    for model in ("logistic", lambda rows: np.eye(2)[(rows.index % 3 < 2) * 1] * 0.8 + 0.1):
        with pytest.raises(InputError, match="how a class is spelt"):
            fit(model, ROWS, y_train=labels)


@pytest.mark.slow
def test_the_noise_of_policies_does_not_follow_from_the_saved_file(model, monkeypatch):
    explainer = fit(model)

    def noise():
        service = build_service(
            explainer.model, explainer, explainer.synthetic_rows, with_secret([Laplace()])
        )
        options = {"explainer": "safe.json", "policies": "margin", "notify": len}
        answers = counterleak.explain(model, None, ROWS[:50], **options).counterfactuals
        return service.predict(ROWS[:50]).probabilities.tolist(), answers.to_csv()

    first = noise()
    assert noise() == first
    Path("counterleak-secret").unlink()
    assert all(before != after for before, after in zip(first, noise(), strict=True))
    monkeypatch.setenv("COUNTERLEAK_SECRET", "short")
    with pytest.raises(InputError, match="fewer than 16 characters"):
        noise()
