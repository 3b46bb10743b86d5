import html
import json
import pickle
from pathlib import Path

import jsonschema
import pytest
from people import features, public_explainer

import counterleak
from counterleak.report import wording
from counterleak.report.json_schema import json_schema

SCHEMA = Path(__file__).parents[2] / "docs" / "report.schema.json"


def is_estimate(entry):
    return (
        set(entry) == {"value", "low", "high"} and entry["low"] <= entry["value"] <= entry["high"]
    )


@pytest.mark.slow
def test_report_json_has_the_documented_shape(leak_report, tmp_path):
    leak_report.save(tmp_path)
    content = json.loads((tmp_path / "report.json").read_text())
    assert content == leak_report.to_dict()
    assert (content["format"], content["privacy"]) == (1, None)
    assert set(content["explanations"]) >= {
        "explainer",
        "queries",
        "validity",
        "changed_features",
        "distance",
        "copies_of_training_rows",
    }
    membership = content["membership"]
    assert {"verdict", "source", "access", "reason", "p_value", "not_run"} <= set(membership)
    assert all(is_estimate(membership["headline"][key]) for key in ("auc", "tpr_at_1pct_fpr"))
    for attack in membership["attacks"]:
        for key in ("auc", "tpr_at_1pct_fpr", "tpr_at_10pct_fpr", "pr_auc"):
            assert is_estimate(attack[key])
    assert 0.5 <= content["extraction"]["majority_floor"] < 1
    for point in content["extraction"]["curves"]:
        assert point["outsider"] in ("schema", "rows")
        assert is_estimate(point["agreement"])
        assert is_estimate(point["balanced_agreement"])


def test_no_training_value_reaches_the_report(train):
    planted = train.copy()
    planted.loc[:20, ["job", "income"]] = ["lighthouse keeper", 987654.0]
    report = counterleak.audit(
        "logistic", planted, target="outcome", explainer="dice-kdtree", checks="membership"
    )
    assert report.findings.explanations.copies_of_training_rows == 1
    for text in (report.to_html(), json.dumps(report.to_dict()), str(pickle.dumps(report))):
        assert "lighthouse" not in text
        assert "987654." not in text
        assert "987,654" not in text


def test_no_leak_found_is_not_called_safe(model, train, holdout):
    # One sound audit in twenty raises a false alarm, so up to three are tried.
    for seed in range(3):
        options = {"explainer": public_explainer(model, 99 + seed), "checks": "membership"}
        report = counterleak.audit(model, train, holdout, seed=seed, **options)
        if report.verdict == "none-found":
            break
    assert (report.verdict, report.exit_status) == ("none-found", 0)
    assert "not a guarantee" in report.to_html()


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.0001, "<0.1%"), (0.043, "4.3%"), (0.5, "50%"), (0.9999, ">99.9%"), (1, "100%")],
)
def test_percentages_do_not_round_to_all_or_nothing(share, text):
    assert wording.percent(share) == text


@pytest.mark.slow
def test_the_published_schema_is_current_and_fits_every_kind_of_report(
    leak_report, model, train, holdout
):
    schema, quick = json.loads(SCHEMA.read_text()), {"target": "outcome", "max_targets": 40}
    assert schema == json_schema(), "run this file to rewrite the schema"
    release = counterleak.audit(None, train, holdout, released=features(train)[:50], **quick)
    explainers = ["private-nice:epsilon=50", "private-nice:epsilon=0.01"]
    compared = counterleak.compare(
        model, train, holdout, explainers=explainers, checks="membership", **quick
    )
    validator = jsonschema.Draft202012Validator(schema)
    for report in (leak_report, release, compared):
        validator.validate(report.to_dict())
    broken = leak_report.to_dict()
    broken["membership"]["verdict"] = "safe"
    assert not validator.is_valid(broken)


@pytest.mark.slow
def test_the_attacks_come_as_a_frame(leak_report):
    frame, found = leak_report.attacks, leak_report.findings.membership
    probe = next(each for each in found.attacks if each.name == "probe")
    assert (len(frame), frame.auc.is_monotonic_decreasing) == (len(found.attacks), True)
    assert frame.loc["probe", ["auc", "auc_low", "explain_calls"]].tolist() == [
        probe.auc.value,
        probe.auc.low,
        probe.calls.explain,
    ]


@pytest.mark.slow
def test_a_notebook_shows_the_page_in_a_frame_of_its_own(leak_report):
    shown = leak_report._repr_html_()
    assert (shown.count("<"), shown.count("<iframe")) == (2, 1)
    assert html.unescape(shown.partition('srcdoc="')[2].rpartition('"')[0]) == leak_report.to_html()


if __name__ == "__main__":
    SCHEMA.write_text(json.dumps(json_schema(), indent=1) + "\n")
