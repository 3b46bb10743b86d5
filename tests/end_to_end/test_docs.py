"""The examples in the README and the docs run, and their links lead somewhere."""

import json
import os
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from people import features, make_people, make_pipeline
from servers import client, save_files, serving
from typer.main import get_command
from typer.testing import CliRunner

from counterleak import Config
from counterleak.cli import app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.slow
@pytest.mark.parametrize("page", ["auditing.md", "explaining.md", "shipping.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert any(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::dice_ml")
def test_dice_is_audited_as_the_example_shows():
    if not os.environ.get("REQUIRE_EXTRAS"):
        pytest.importorskip("dice_ml")
    exec("\n".join(blocks("files.md", "python")), {})


@pytest.mark.parametrize("page", ["config.md", "ci.md", "endpoints.md"])
def test_the_example_configs_are_valid(page):
    [text] = blocks(page, "toml")
    assert Config.parse(tomllib.loads(text)) != Config()


def commands(page):
    """Return the page's shell commands, each split into words."""
    text = "\n".join(blocks(page, "sh")).replace("\\\n", "").replace("[\n", "[").replace(",\n", ",")
    for name, value in re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE):
        text = text.replace(f"${name}", value)
    lines = [shlex.split(line, comments=True) for line in text.splitlines()]
    return [words for words in lines if words[:1] in (["counterleak"], ["curl"])]


@pytest.fixture(scope="module")
def lending(tmp_path_factory, holdout):
    """Return a folder with the files that the examples name."""
    folder = tmp_path_factory.mktemp("docs")
    train = make_people(4_000, seed=1)
    save_files(folder, make_pipeline().fit(features(train), train.outcome), train, holdout)
    tables = {"applicants": holdout[:9], "test": holdout, "queries": holdout[:50]}
    for name, rows in (tables | {"counterfactuals": train[:50]}).items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    (folder / "lending.toml").write_text("[decision]\nfavourable = 'approved'")
    (folder / "stricter.toml").write_text("[constraints]\nfrozen = ['age']")
    return folder


def run(words):
    # The options are the example's, and these only make it quick.
    quick = ["--max-targets", "60", "--checks", "membership"]
    quick += ["--explainer", "nice"] * (words[1] == "compare")
    result = CliRunner().invoke(app, words[1:] + quick * (words[1] in ("audit", "compare")))
    assert result.exit_code in (0, 3, 4), (words, result.output)
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result


@pytest.mark.slow
def test_the_command_examples_run(lending, monkeypatch):
    monkeypatch.chdir(lending)
    for page in (
        "../README.md",
        "files.md",
        "auditing.md",
        "explaining.md",
        "shipping.md",
        "ci.md",
    ):
        for words in commands(page):
            run(words)

    (serve, curl), [audit] = commands("serving.md")[:2], commands("endpoints.md")
    with serving(lending, " ".join(serve[2:])) as (url, _, _), client() as http:
        address = url.removesuffix("/v1/models/model")
        curl, audit = (
            [w.replace("http://127.0.0.1:8080", address) for w in c] for c in (curl, audit)
        )
        answer, shown = (
            http.post(curl[1], content=curl[3]).json(),
            json.loads(*blocks("serving.md", "json")),
        )
        assert shape(answer) == shape(shown)
        assert "cut short" not in run(audit).output


def shape(content):
    if isinstance(content, dict):
        return {key: shape(each) for key, each in content.items()}
    return shape(content[0]) if isinstance(content, list) else type(content)


@pytest.mark.parametrize("page", ["scaling.md", "reproducing.md"])
def test_the_examples_that_take_long_or_need_a_cluster_parse(page):
    assert commands(page)
    for _, name, *arguments in commands(page):
        get_command(app).commands[name].make_context(name, arguments)


def test_every_link_leads_somewhere():
    broken = []
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            text = target.read_text("utf-8") if anchor and target.exists() else ""
            titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = ["", *(re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles)]
            broken += [f"{page.name}: {link}"] * (not target.exists() or anchor not in anchors)
    assert broken == []


@pytest.mark.slow
def test_every_key_of_the_report_is_documented(leak_report):
    page = "".join((DOCS / name).read_text("utf-8") for name in ("report.md", "explaining.md"))
    content = leak_report.to_dict()
    keys = [*content, *content["explanations"], *content["membership"], *content["extraction"]]
    assert [key for key in keys if f"`{key}`" not in page] == []
