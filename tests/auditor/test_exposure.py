"""Persons, groups, linkage, distributions and the list of exposed rows."""

import json

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, membership, public_explainer
from typer.testing import CliRunner

import counterleak
from counterleak.cli import app

pytestmark = pytest.mark.slow


def customers(count, seed, first=0):
    """One to six loans each, which differ only a little."""
    rng = np.random.default_rng(seed)
    rows = make_people(count, seed).assign(customer=first + np.arange(count))
    rows = rows.loc[rows.index.repeat(rng.integers(1, 7, count))]
    return rows.assign(income=(rows.income * rng.normal(1, 0.01, len(rows))).round(2))


def test_people_in_both_tables_are_members(model):
    loans = customers(2000, 1).sample(frac=1, random_state=0)
    train, holdout = loans[:4000], loans[4000:].astype({"customer": float})
    found = membership(model, train, holdout, person="customer")
    only_held_out = holdout[~holdout.customer.isin(train.customer)]
    assert (found.verdict, found.sampling.unit) == ("leak", "person")
    assert found.sampling.holdout_rows_of_members == len(holdout) - len(only_held_out)
    assert found.sampling.non_members == only_held_out.customer.nunique() // 2


def test_several_rows_each_raise_no_false_alarm():
    verdicts = []
    for seed in range(3):
        loans = customers(4000, seed).sample(frac=1, random_state=0)
        strangers = customers(500, 50 + seed, first=10_000)
        found = membership(None, loans[:6000], loans[6000:], released=strangers, person="customer")
        verdicts.append(found.verdict)
    assert verdicts.count("none-found") >= 2


def test_one_table_is_split_by_person_and_the_column_is_no_feature():
    report = counterleak.audit(
        "logistic", customers(600, 1), target="outcome", person="customer", checks="membership"
    )
    assert "customer" not in report.run.features
    assert report.findings.membership.sampling.non_members == 120
    with pytest.raises(counterleak.InputError, match="empty in row 1 "):
        counterleak.audit(
            None,
            customers(600, 1).replace({"customer": {0: np.nan}}),
            target="outcome",
            person="customer",
        )


def test_a_minority_that_is_copied_is_named_and_a_rare_group_is_not(train, holdout):
    def with_group(rows):
        return rows.assign(
            region=np.select([rows.index % 5 == 0, rows.index < 9], ["isles", "rock"], "main")
        )

    train, holdout = with_group(train), with_group(holdout)
    released = features(train[train.region == "isles"]).drop(columns="region")
    report = counterleak.audit(
        None, train, holdout, target="outcome", released=released, group="region"
    )
    by_class, by_group = report.findings.membership.breakdowns
    parts = {part.label: part.auc for part in by_group.parts}
    assert parts["isles"].low > 0.9 > 0.6 > parts["main"].value
    assert by_group.p_value < 0.001 < by_class.p_value
    assert "“isles” is more exposed" in report.to_html()
    assert "rock" not in report.to_html() + json.dumps(report.to_dict())


def test_the_report_says_what_each_access_and_the_model_give_away(leak_report):
    found = leak_report.findings.membership
    released, pairs, query = (each.auc.value for each in found.by_access.values())
    assert max(released, pairs) + 0.2 < query
    assert found.model_alone.auc.value == pytest.approx(0.5, abs=0.07)
    assert (
        found.explanations_add.low
        < query - found.model_alone.auc.value
        < found.explanations_add.high
    )
    assert [each.by for each in found.breakdowns] == ["class", "decision", "boundary"]
    assert found.epsilon_lower_bound > 2


def test_linkage_tells_copied_rows_from_chance(model, train, holdout):
    options = {"quasi_identifiers": "age,tenure,job"}
    copied = membership(None, train, holdout, released=train[:300], **options).linkage
    unique = ~train.duplicated(["age", "tenure", "job"], keep=False)
    assert copied.singled_out.value == copied.disclosed.value == unique[:300].mean()
    assert copied.singled_out_by_chance.high < 0.25
    assert copied.disclosed_by_chance.value == 0
    harmless = membership(model, train, holdout, explainer=public_explainer(model), **options)
    assert harmless.linkage.disclosed.value == 0


def test_distributions_are_shares_in_round_bins(train, holdout):
    released = make_people(500, 9).assign(job="nurse")
    job, *others = membership(None, train, holdout, released=released).distributions
    assert dict(zip(job.bins, job.released, strict=True))["nurse"] == 1
    assert job.total_variation == pytest.approx(0.75, abs=0.045)
    debt = next(each for each in others if each.column == "debt")
    assert (debt.bins[0], debt.bins[-1]) == ("under 0.5", "missing")
    assert debt.training[0] == round((train.debt < 0.5).mean(), 2)


def test_exposed_rows_come_only_on_request_and_as_numbers(train, holdout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = pd.concat([train[1000:1200], train[:200].assign(income=train.income + 1)])
    for name, rows in {"train": train, "test": holdout, "cfs": released}.items():
        rows.to_csv(f"{name}.csv", index=False)
    arguments = ["audit", "train.csv", "--holdout=test.csv", "--released=cfs.csv", "--exposed-rows"]
    assert CliRunner().invoke(app, [*arguments, "train.csv"]).exit_code == 2
    assert CliRunner().invoke(app, [*arguments, "exposed.csv"]).exit_code == 3
    exposed = pd.read_csv("exposed.csv")
    assert list(exposed.columns) == ["row", "false_positive_rate", "copied"]
    assert set(exposed.row[exposed.copied]) == set(range(1001, 1201))
    assert set(range(1, 201)) <= set(exposed.row)
    assert len(exposed) < 480
    assert "exposed" not in (tmp_path / "counterleak-report" / "report.json").read_text()
