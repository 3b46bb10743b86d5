"""`counterleak explain`, its files and its views."""

import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from people import features
from typer.testing import CliRunner

from counterleak import InputError
from counterleak.api._explain import explain
from counterleak.cli import app
from counterleak.explainers import DiceKdTree, Nice

CONFIG = "[decision]\nfavourable = 'approved'\n[constraints]\nfrozen = ['age', 'income']"
GIVEN = "explain train.csv --target outcome --queries queries.csv --model model.skops"
# pandas calls its workbook reader in a way that is going out.
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture
def queries(holdout):
    rows = holdout[:30].assign(income=holdout.income + 1 / 3)
    return rows.assign(id=[f"{n:03}" for n in range(30)], country="NA").set_axis(range(1, 31))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch, model, train, queries):
    monkeypatch.chdir(tmp_path)
    train.to_csv("train.csv", index=False)
    queries.to_csv("queries.csv", index=False)
    queries[["age"]].to_csv("few.csv", index=False)
    skops.io.dump(model, "model.skops")
    Path("config.toml").write_text(CONFIG)


@pytest.mark.slow
def test_each_format_holds_every_answer_and_every_reason(model, train, queries):
    expected = explain(
        model, train, queries, explainer="scfe", target="outcome", config="config.toml"
    )
    found, failures = expected.counterfactuals, expected.failures
    assert len(found) > 5
    assert len(failures) > 5
    for name in ("out.csv", "out.xlsx", "out.parquet", "out.json"):
        result = run(f"{GIVEN} --explainer scfe --config config.toml --out {name}")
        assert result.exit_code == 0
        assert result.stdout.startswith(f"{len(found)} of 30 queries got a counterfactual.")

    options = {"dtype": {"id": str}, "keep_default_na": False, "na_values": [""]}
    csv = pd.read_csv("out.csv", **options)
    book = pd.read_excel("out.xlsx", engine="calamine", **options)
    for table in (csv, book, pd.read_parquet("out.parquet")):
        exact, table = table is not book, table.set_index("cf_query").rename_axis(None)
        assert (
            table[["id", "country"]].to_numpy().tolist()
            == queries[["id", "country"]].to_numpy().tolist()
        )
        assert table.cf_reason.dropna().to_dict() == failures.to_dict()
        assert table.age[failures.index].isna().all()
        answers = table[table.cf_option.notna()][found.columns].astype(found.dtypes)
        pd.testing.assert_frame_equal(answers, found, check_exact=exact)
    assert pd.read_parquet("out.parquet").attrs == {"format": 1}
    assert "outcome" not in csv

    saved = json.loads(Path("out.json").read_text())
    assert saved == expected.to_dict()
    first = saved["queries"][found.index[0] - 1]["counterfactuals"][0]
    changes = expected.changes.loc[[found.index[0]]].set_index("feature")[["from", "to"]]
    assert first["changes"] == changes.to_dict("index")
    assert saved["queries"][failures.index[0] - 1]["reason"] == failures.iloc[0]


def test_a_stand_in_says_that_it_is_one():
    result = run(
        "explain train.csv --target outcome --queries queries.csv --fit logistic --explainer nice"
    )
    assert "stand-in logistic, not your model" in result.stdout
    assert "and 10 more queries" in result.stdout


@pytest.mark.slow
def test_a_function_is_imported_from_the_working_folder_only_with_trust():
    Path("scoring_rules.py").write_text(
        "open('ran', 'w').close()\ndef decide(rows):\n    return (rows.tenure > 10).astype(int)"
    )
    line = "explain train.csv --queries queries.csv --features age,tenure --explainer scfe"
    assert "--trust-pickle" in run(f"{line} --model scoring_rules:decide").stderr
    assert not Path("ran").exists()
    assert run(f"{line} --model scoring_rules:decide --trust-pickle --out out.csv").exit_code == 0
    assert set(pd.read_csv("out.csv").tenure) == {10, 11}
    assert (
        "no attribute 'other'" in run(f"{line} --model scoring_rules:other --trust-pickle").stderr
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{GIVEN} --policy blur", "no policy 'blur'"),
        (f"{GIVEN} --explainer nice --out out.txt", "must end in .csv, .xlsx, .parquet or .json"),
        (f"{GIVEN} --explainer nice --out queries.csv", "one of the inputs"),
        (f"{GIVEN} --explainer nice --fit mlp", "not both"),
        (f"{GIVEN} --explainer nice --queries few.csv", "missing from few.csv: 'income'"),
        (f"{GIVEN} --explainer nice --queries absent.csv", "absent.csv: No such file"),
        (f"{GIVEN} --explainer dice-gradient:diversity=-1", "diversity must be a number"),
        ("explain train.csv --queries queries.csv --explainer nice", "needs labels"),
    ],
)
def test_bad_input_exits_2_with_one_sentence_and_writes_nothing(line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert result.exit_code == 2
    [message] = result.output.splitlines()
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_category_or_a_name_in_another_case_is_the_same(queries):
    expected = run(f"{GIVEN} --explainer nice").stdout
    queries.assign(job=queries.job.str.upper()).to_csv("queries.csv", index=False)
    pd.read_csv("train.csv").rename(columns=str.title).to_csv("train.csv", index=False)
    pd.read_csv("queries.csv").rename(columns=str.upper).to_csv("queries.csv", index=False)
    assert run(f"{GIVEN} --explainer nice").stdout == expected


def test_a_fraction_among_whole_numbers_is_refused(queries):
    queries.assign(age=1.234).to_csv("queries.csv", index=False)
    assert (
        "'age' holds whole numbers in training, but row 1"
        in run(f"{GIVEN} --explainer nice").stderr
    )


def test_a_file_with_no_queries_gives_a_file_with_no_answers(queries):
    queries[:0].to_csv("queries.csv", index=False)
    assert run(f"{GIVEN} --explainer nice --out out.csv").exit_code == 0
    assert pd.read_csv("out.csv").shape == (0, 17)


def test_users_text_stays_text_in_every_view(model, train, queries):
    attack = "=cmd|<script>\x1b[2J"
    rows = features(queries)[:3].assign(job=attack, balance="-5", **{"@note": "+1+1"})
    result = DiceKdTree().fit(model, train).explain(rows.set_axis([attack] * 3))
    assert "\x1b" not in repr(result)
    assert "job: =cmd|<script>\\x1b[2J →" in repr(result)
    assert "<script>" not in result._repr_html_()
    result.save("out.csv")
    saved = pd.read_csv("out.csv", dtype=str).iloc[0]
    assert (saved.cf_query, saved["'@note"], saved.balance) == (f"'{attack}", "'+1+1", "-5")


def test_text_never_becomes_a_formula_in_a_spreadsheet(model, train, queries):
    notes = ["=1+1", "{=1+1}", "https://example.org", "007", "a;=1+1", "\t@x", 2**60]
    result = Nice().fit(model, train).explain(features(queries)[:7].assign(note=notes))
    result.save("out.xlsx")
    with zipfile.ZipFile("out.xlsx") as book:
        assert not re.search(b"<f[ >]|hyperlink", book.read("xl/worksheets/sheet1.xml"))
    saved = pd.read_excel("out.xlsx", engine="calamine", dtype=object).note
    assert saved.tolist() == list(map(str, notes))
    result.save("out.csv")
    assert not re.search(r'(^|[,;\t])"?[=@]', Path("out.csv").read_text(), re.MULTILINE)


def test_the_changes_list_exactly_the_cells_that_differ(model, train, queries):
    rows = features(queries)
    result = DiceKdTree(k=2).fit(model, train).explain(rows)
    rebuilt = rows.loc[rows.index.repeat(2)].astype(object)
    for query, (option, name, old, new) in result.changes.iterrows():
        place = 2 * (query - 1) + option - 1, rows.columns.get_loc(name)
        assert str(rebuilt.iat[place]) == str(old) != str(new)
        rebuilt.iat[place] = new
    pd.testing.assert_frame_equal(rebuilt.astype(rows.dtypes), result.counterfactuals)


def test_the_output_never_overwrites_a_column_of_the_queries(model, train, queries):
    result = Nice().fit(model, train).explain(queries.assign(cf_reason="mine"))
    with pytest.raises(InputError, match="'cf_reason'"):
        result.save("out.csv")
    assert not Path("out.csv").exists()


def test_notices_are_saved_with_the_config_s_labels():
    Path("config.toml").write_text(CONFIG + "\n[columns.income]\nlabel = 'pay'\nunit = '$'")
    result = run(f"{GIVEN} --explainer nice --config config.toml --notices notices.html")
    assert "Saved the notices to notices.html." in result.stdout
    assert "<li>Your pay: <b>$" in Path("notices.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--notices notices.pdf", "must end in .txt"),
        ("--notices queries.csv", "one of the inputs"),
        ("--notices a.csv --out a.csv", "the same file"),
        ("--template config.toml", "only with --notices"),
        ("--notices a.txt --template absent.txt", "Cannot read"),
    ],
)
def test_bad_options_for_notices_stop_before_any_fit(options, message):
    before = set(Path().iterdir())
    result = run(f"{GIVEN} {options}")
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
    assert set(Path().iterdir()) == before
