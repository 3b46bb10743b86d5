"""A column that the noise hides stays unchanged in answers, and does not stop a private fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline

import counterleak
from counterleak.explainers import PrivateNice, load
from counterleak.privacy.accounting import rho_for
from counterleak.privacy.marginals import _trimmed

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_towns(count, seed):
    """Each town has four people at most, far fewer than the noise lets through."""
    rows = make_people(count, seed)
    return rows.assign(town=[f"town {n % 250}" for n in range(count)])


def test_a_strict_encoder_gets_its_own_categories_and_the_file_gets_none():
    train, notes = with_towns(1000, 1), []
    model = make_pipeline(unknown="error").fit(features(train), train.outcome)
    queries = features(with_towns(30, 2))
    fitted = counterleak.fit(
        model, features(train), explainer="private-nice", save="safe.json", notify=notes.append
    )
    assert "town" in fitted.hidden_columns
    assert "'town'" in notes[-1]
    assert "town 1" not in Path("safe.json").read_text()
    assert fitted.synthetic_rows.town.isna().all()
    found = fitted.explain(queries).counterfactuals
    assert len(found) >= 27
    assert found.town.equals(queries.town[found.index])
    assert (model.predict(found) != model.predict(queries.loc[found.index])).all()

    queries.to_csv("queries.csv", index=False)
    again = counterleak.explain(model, None, "queries.csv", explainer="safe.json", notify=len)
    assert again.counterfactuals.income.tolist() == found.income.tolist()
    assert load("safe.json").fit(model).explain(queries).counterfactuals.equals(found)
    assert "frozen" not in json.loads(Path("safe.json").read_text())["constraints"]


def test_a_model_that_accepts_no_filler_does_not_cost_a_second_fit():
    def model(rows):
        return rows.town.astype(str).map({f"town {n}": 1 for n in range(250)}) * rows.age / 100

    train = with_towns(1000, 1)[["age", "town"]].astype({"town": "category"})
    given = {"save": "safe.json", "explainer": "private-nice", "notify": len}
    with pytest.raises(counterleak.InputError, match="noise hides 'town'"):
        counterleak.fit(model, train, **given)
    config = {"columns": {"town": {"categories": ["town 1"]}}}
    found = counterleak.fit(model, train, config=config, **given).explain(train[:5])
    assert found.counterfactuals.town.tolist() == train.town[:5].tolist()
    assert len(json.loads(Path("counterleak-ledger.json").read_text())["fits"]) == 1


def scattered(count):
    """No range of `wealth` holds enough rows, because its values cover 140 powers of two."""
    steps = np.arange(count)
    wealth = (-1.0) ** (steps // 70) * 2.0 ** (steps % 70)
    return pd.DataFrame({"wealth": wealth, "years": steps % 7 + 8})


def test_a_hidden_number_is_filled_so_that_some_synthetic_rows_are_approved():
    def model(rows):
        assert rows.wealth.notna().all()
        return (rows.wealth > 500) & (rows.years >= 12)

    explainer = PrivateNice().fit(model, scattered(420))
    assert explainer.hidden_columns == ("wealth",)
    result = explainer.explain(pd.DataFrame({"wealth": [700.0, 3.0], "years": [9, 13]}))
    assert result.counterfactuals.wealth.tolist() == [700]
    # The stated cost must not depend on which columns the noise happened to hide.
    assert sum(each.rho for each in explainer.privacy.ledger) == pytest.approx(rho_for(1.0))


@pytest.mark.parametrize("policy", ["similar", "plausible", "margin"])
def test_policies_leave_a_hidden_column_alone(policy):
    found = counterleak.explain(
        lambda rows: rows.years + (rows.wealth > 500) >= 12,
        scattered(420),
        pd.DataFrame({"wealth": [700.0, 3.5], "years": [10, 11]}),
        policies=policy,
        notify=len,
    )
    assert found.counterfactuals.wealth.tolist() == [700, 3.5]


def test_hidden_number_codes_reach_the_model_as_whole_numbers():
    def model(rows):
        return (rows.job.astype(str) == "17") | (rows.years >= 12)

    rows = scattered(420).assign(job=np.arange(420) % 200)[["job", "years"]]
    PrivateNice().fit(model, rows, categorical=["job"]).save("safe.json")
    queries = pd.DataFrame({"job": [17, 18], "years": 9})
    found = load("safe.json").fit(model).explain(queries).counterfactuals
    assert found.job.to_dict() == {1: 18}


def test_no_number_is_drawn_from_between_a_code_and_the_real_values():
    rows = pd.DataFrame({"months": [-9] * 500 + [-7] * 500 + list(range(20, 30)) * 100})
    explainer = PrivateNice(epsilon=5, codes={"months": [-9, -7]})
    drawn = explainer.fit(lambda rows: rows.months > 25, rows).synthetic_rows.months
    assert set(drawn[drawn < 0]) == {-9, -7}
    assert (drawn == -9).mean() == pytest.approx(0.25, abs=0.05)


def test_a_wide_outer_interval_is_shortened_to_what_its_neighbour_suggests():
    ages = np.array([[0, 32], [32, 48], [48, 64], [64, 128]], float)
    # The third interval has 20 rows a year, so 80 more thin out within 3 * 4 years.
    assert _trimmed(ages, np.array([50, 550, 320, 80]), 1.0).tolist() == [
        *ages[:-1].tolist(),
        [64, 76],
    ]
    assert (_trimmed(ages, np.array([300, 150, 150, 400]), 1.0) == ages).all()
