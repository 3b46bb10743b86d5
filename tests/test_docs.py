import os
import re
import tomllib
from pathlib import Path

import pytest

from counterleak import Config

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["auditing.md", "explaining.md", "shipping.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert any(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:::dice_ml")
def test_dice_is_audited_as_the_example_shows():
    if not os.environ.get("REQUIRE_EXTRAS"):
        pytest.importorskip("dice_ml")
    exec("\n".join(blocks("files.md", "python")), {})


def test_the_example_config_is_valid():
    [text] = blocks("config.md", "toml")
    assert Config.parse(tomllib.loads(text)).decision.threshold == 0.12


def test_every_key_of_the_report_is_documented(leak_report):
    page = "".join((DOCS / name).read_text("utf-8") for name in ("report.md", "explaining.md"))
    content = leak_report.to_dict()
    keys = [*content, *content["explanations"], *content["membership"], *content["extraction"]]
    assert [key for key in keys if f"`{key}`" not in page] == []
