"""Audits of a file of counterfactuals, with no explainer to call."""

import json

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, membership, public_explainer
from typer.testing import CliRunner

import counterleak
from counterleak.cli import app
from counterleak.explainers import DiceKdTree, Nice

pytestmark = pytest.mark.slow


def audit(train, holdout, released, **options):
    return membership(None, train, holdout, released=released, **options)


def near(rows, seed=0):
    """What a sparse explainer makes of its own queries: one value moved."""
    return features(rows).assign(
        income=rows.income * np.random.default_rng(seed).normal(1, 0.02, len(rows))
    )


def test_strangers_rows_are_rarely_a_leak():
    found = [
        audit(*(make_people(700, 3 * seed + part) for part in range(3)), seed=seed)
        for seed in range(8)
    ]
    verdicts = [each.verdict for each in found]
    assert verdicts.count("leak") <= 2
    assert verdicts.count("none-found") >= 5
    assert {each.access for each in found} == {"released"}
    assert {"probe", "pairs", "dist_lrt", "prediction_only"} <= {
        each.name for each in found[0].not_run
    }


def test_the_training_table_is_a_leak(train, holdout):
    report = counterleak.audit(None, features(train), features(holdout), released=train)
    found = report.findings.membership
    assert (found.verdict, found.source, report.exit_status) == ("leak", "explanations", 3)
    assert found.headline.auc.value > 0.99
    assert found.epsilon_lower_bound > 3
    assert report.to_dict()["explanations"]["copies_of_training_rows"] == 1
    assert "No model was given" in report.to_html()


@pytest.mark.parametrize("held_out", [300, 10_000])
def test_forty_training_rows_are_a_leak(held_out):
    train = make_people(20_000, 5)
    assert audit(train, make_people(held_out, 6), train[:40]).verdict == "leak"


def test_training_rows_that_were_nudged_are_a_leak(train, holdout):
    found = audit(train, holdout, near(train[:200]))
    assert (found.verdict, found.copies.exact) == ("leak", 0)


@pytest.mark.parametrize("make", [features, near])
@pytest.mark.parametrize("members", [0, 300, 1500])
def test_a_release_with_holdout_rows_is_inconclusive(train, holdout, make, members):
    found = audit(train, holdout, make(pd.concat([train[:members], holdout[:300]])))
    assert (found.verdict, found.trusted) == ("inconclusive", False)
    assert "made from holdout rows" in found.reason


@pytest.mark.parametrize("asked", ["a few", "all", "the rejected"])
def test_known_queries_do_not_spoil_the_audit(model, train, holdout, asked):
    chosen = {"a few": holdout.index < 200, "all": holdout.index >= 0}
    queries = features(holdout)[chosen.get(asked, model.predict(holdout) == "declined")]
    harmless = public_explainer(model).explain(queries).counterfactuals
    report = counterleak.audit(None, train, holdout, released=harmless, queries=queries)
    found = report.findings.membership
    assert (found.verdict, found.access) == ("none-found", "pairs")
    assert found.own_records.in_holdout == len(queries)
    assert "holds the records of the people who asked" in report.to_html()
    copies = DiceKdTree(k=2).fit(model, train).explain(queries).counterfactuals
    assert audit(train, holdout, copies, queries=queries).verdict == "leak"


def test_pairs_read_what_the_release_alone_hides(model, train, holdout):
    queries = features(make_people(3000, 8))
    released = Nice().fit(model, train).explain(queries).counterfactuals
    found = audit(train, holdout, released, queries=queries)
    assert (found.verdict, found.headline.name) == ("leak", "pairs")
    weaker, stronger = (found.by_access[each].tpr_at_1pct_fpr for each in ("released", "pairs"))
    assert stronger.value > weaker.high
    assert found.growth[-1].auc.low > found.growth[0].auc.high


def test_explanations_of_training_rows_are_never_cleared(model, train, holdout):
    queries = features(train[:300])
    released = public_explainer(model).explain(queries).counterfactuals
    found = audit(train, holdout, released, queries=queries)
    assert found.verdict == "inconclusive"
    assert "queries are training rows" in found.reason


def test_queries_that_cannot_be_paired_are_set_aside_on_both_sides(model, train, holdout):
    queries = features(holdout[:200])
    released = public_explainer(model).explain(queries).counterfactuals[::-1][:150].to_dict("list")
    report = counterleak.audit(
        None, train, holdout, released=pd.DataFrame(released), queries=queries
    )
    assert (report.verdict, report.run.holdout_rows) == ("none-found", len(holdout) - 200)
    with pytest.raises(counterleak.InputError, match="add a column 'query'"):
        audit(train, holdout, pd.DataFrame(released), queries=holdout)


def test_drift_is_not_taken_for_a_leak_even_by_a_release_from_early_on(train, holdout):
    early = make_people(3000, 9).nsmallest(600, "income")
    found = audit(train, holdout.assign(income=holdout.income * 1.4), early)
    assert (found.verdict != "leak", found.sampling.design) == (True, "matched")


@pytest.mark.parametrize(
    ("recode", "columns"),
    [
        (lambda rows: rows.assign(job=pd.factorize(rows.job)[0]), {"job"}),
        (lambda rows: rows.assign(income=rows.income / 1e5, age=rows.age / 80), {"income", "age"}),
    ],
)
def test_a_release_in_a_tools_own_codes_is_not_cleared(train, holdout, recode, columns):
    found = audit(train, holdout, recode(make_people(500, 9)))
    assert (found.verdict, set(found.controls.recoded_columns)) == ("inconclusive", columns)


def test_with_the_model_its_own_leak_is_tested_too(model, train, holdout):
    report = counterleak.audit(
        model, train, holdout, target="outcome", released=make_people(500, 9)
    )
    assert report.findings.membership.model_alone.name == "confidence"
    assert report.findings.decision.accuracy > 0.7


def test_the_command_pairs_files_by_a_query_column(model, train, holdout, tmp_path):
    queries = features(holdout[:60])
    released = DiceKdTree(k=2).fit(model, train).explain(queries).counterfactuals
    tables = {"train": train, "test": holdout, "queries": queries}
    for name, rows in (tables | {"cfs": released.assign(query=released.index + 1, p=0.9)}).items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    files = {name: str(tmp_path / f"{name}.csv") for name in (*tables, "cfs")}
    arguments = ["audit", files["train"], "--released", files["cfs"], "--out", str(tmp_path)]
    assert "needs a holdout" in CliRunner().invoke(app, arguments).output
    result = CliRunner().invoke(
        app, [*arguments, "--holdout", files["test"], "--queries", files["queries"]]
    )
    assert result.exit_code == 3
    content = json.loads((tmp_path / "report.json").read_text())
    assert (content["membership"]["access"], content["extraction"]) == ("pairs", None)
    assert set(content["run"]["features"]) == set(queries.columns)
    assert [each["role"] for each in content["run"]["inputs"]][2:] == ["released", "queries"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda rows: {"released": rows[:0]}, "no counterfactual"),
        (lambda rows: {"released": rows, "queries": rows[:0]}, "no query in"),
        (lambda rows: {"released": rows.add_prefix("x")}, "Too few columns"),
        (lambda rows: {"released": rows, "explainer": "nice"}, "not both"),
        (lambda rows: {"released": rows, "checks": "extraction"}, "membership only"),
        (lambda rows: {"released": rows, "queries": rows[["age"]]}, "missing from the queries"),
        (lambda rows: {"queries": rows}, "applies only with --released"),
    ],
)
def test_bad_input_is_named(train, holdout, options, message):
    with pytest.raises(counterleak.InputError, match=message):
        counterleak.audit(None, train, holdout, **options(features(train[:50])))


def test_a_release_that_answers_only_targets_still_gives_a_report(train, holdout):
    reports = [
        counterleak.audit(
            None,
            train,
            holdout,
            released=near(holdout[n : n + 1]),
            queries=holdout[n : n + 1],
            list_exposed=True,
        )
        for n in range(2)
    ]
    assert {report.verdict for report in reports} == {"inconclusive"}
    assert any(
        "Not run" in report.to_html() and not report.findings.membership.attacks
        for report in reports
    )


def test_spaces_after_the_separator_do_not_hide_copies(train, holdout, tmp_path):
    (tmp_path / "cfs.csv").write_text(train[:40].to_csv(index=False).replace(",", ", "))
    assert audit(train, holdout, tmp_path / "cfs.csv").copies.exact == 40


@pytest.mark.parametrize("split", ["80/20", "oversampled"])
def test_five_whole_rows_in_a_big_file_are_a_leak(split):
    train, holdout = make_people(3000, 21), make_people(750, 22)
    released = pd.concat([make_people(2995, 23), train[::600]], ignore_index=True)
    if split == "oversampled":
        train = pd.concat([train, *[train[train.outcome == "approved"][:400]] * 3])
    found = audit(train, holdout, released)
    assert (found.verdict, found.kinds[0]) == ("leak", "whole-rows")
    assert found.sampling.duplicates_merged == (split == "oversampled")


def test_one_whole_row_is_not_cleared(train, holdout):
    released = pd.concat([make_people(1000, 23), train[:1]], ignore_index=True)
    assert audit(train, holdout, released).verdict != "none-found"


def test_a_small_file_from_a_coarse_table_is_too_little_to_tell():
    def coarse(count, seed):
        rows = make_people(count, seed)
        return rows.assign(income=rows.income // 5e3, age=rows.age // 10, debt=rows.debt // 0.3)

    found = audit(coarse(8000, 1), coarse(2000, 2), coarse(40, 3))
    assert (found.verdict, found.controls.planted.passed) == ("inconclusive", False)
    assert "too little to tell" in found.reason


@pytest.mark.parametrize("mark", ["-", ""])
def test_an_export_of_the_changes_alone_is_filled_in(model, train, holdout, tmp_path, mark):
    queries = features(make_people(400, 8))
    whole = Nice().fit(model, train).explain(queries).counterfactuals
    queries = queries.loc[whole.index]
    whole.astype(object).mask(whole == queries, mark).to_csv(tmp_path / "cfs.csv", index=False)
    expected, found = (
        audit(train, holdout, released, queries=queries)
        for released in (whole, tmp_path / "cfs.csv")
    )
    assert (found.headline, found.matches) == (expected.headline, expected.matches)
    with pytest.raises(counterleak.InputError, match="changes alone"):
        audit(train, holdout, tmp_path / "cfs.csv")


@pytest.mark.parametrize("named_by", ["row number", "sorted ID"])
def test_small_numbers_that_name_a_neighbour_are_a_leak(train, holdout, named_by):
    sources = train[::5]
    moved = {name: sources[name] * 1.1337 for name in ("income", "age", "debt", "tenure")}
    released = features(sources).assign(**moved, like=sources.index + (named_by == "sorted ID"))
    if named_by == "sorted ID":
        train, holdout = train.assign(id=train.index + 1), holdout.assign(id=holdout.index + 1501)
    found = audit(train, holdout, released.reset_index(drop=True))
    assert "other-columns" in found.kinds


def test_coincidences_are_no_copies_after_the_holdouts_duplicates_were_dropped():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.binomial([30, 6, 3, 1, 1], 0.3, (3300, 5)), columns=list("abcde"))
    strangers, train, holdout = rows[:300], rows[300:1800], rows[1800:]
    is_new = holdout.merge(train.drop_duplicates(), "left", indicator=True)["_merge"] != "both"
    tables = (each.assign(outcome=each.a > 9) for each in (train, holdout[is_new.to_numpy()]))
    found = counterleak.audit(None, *tables, target="outcome", released=strangers)
    assert found.verdict != "leak"
