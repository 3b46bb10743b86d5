"""Run the examples in the docstrings as tests, each in an empty temporary folder."""

import pytest


def pytest_ignore_collect(collection_path):
    """Leave out modules without examples, so that they are not imported merely to look."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return ">>>" not in collection_path.read_text("utf-8") or None
    return None


@pytest.fixture(autouse=True)
def _empty_folder_for_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
