"""No module imports itself through others, even inside a function or for type checking."""

import graphlib

import grimp


def find_cycle(imports):
    """Return the modules of one import cycle, or None if there is none."""
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


def test_the_package_has_no_import_cycle():
    graph = grimp.build_graph("counterleak", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert imports["counterleak.cli"]
    assert find_cycle(imports) is None


def test_a_cycle_is_found():
    assert set(find_cycle({"a": {"b"}, "b": {"c"}, "c": {"a"}, "d": {"a"}})) == {"a", "b", "c"}
