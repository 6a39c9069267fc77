"""The benchmarks are too slow for CI, and need peers, so their use of voxage is checked unrun."""

import ast
import inspect
import pkgutil
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent.parent / "benchmarks").glob("*.py"))


def imported_names(tree):
    """The full name behind each name that a script imports from voxage."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {x.asname or x.name: f"{node.module}.{x.name}" for x in node.names}
        elif isinstance(node, ast.Import):
            names |= {x.asname or x.name: x.name for x in node.names}
    return {name: full for name, full in names.items() if full.split(".")[0] == "voxage"}


def check(source):
    """Raises if a name of voxage has gone, or a call does not fit its function's signature."""
    tree = ast.parse(source)
    objects = {name: pkgutil.resolve_name(full) for name, full in imported_names(tree).items()}

    def resolve(node):
        if isinstance(node, ast.Attribute) and (owner := resolve(node.value)) is not None:
            return getattr(owner, node.attr)
        return objects.get(node.id) if isinstance(node, ast.Name) else None

    for node in ast.walk(tree):
        resolve(node)
        if isinstance(node, ast.Call) and is_ours(function := resolve(node.func)):
            positional = [x for x in node.args if not isinstance(x, ast.Starred)]
            named = {x.arg: x for x in node.keywords if x.arg}
            is_whole = len(positional) + len(named) == len(node.args) + len(node.keywords)
            signature = inspect.signature(function)
            (signature.bind if is_whole else signature.bind_partial)(*positional, **named)


def is_ours(function):
    return (getattr(function, "__module__", None) or "").startswith("voxage.")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_a_benchmark_uses_only_what_voxage_has(script):
    source = script.read_text()
    if "voxage.training" in source:
        pytest.importorskip("torch")
    check(source)


@pytest.mark.parametrize(
    "source",
    [
        "from voxage.gone import load",
        "def main():\n    from voxage import gone",
        "import voxage\nvoxage.Model.gone",
        "from voxage import evaluate as score\nscore(model)",
        "import voxage\nvoxage.load(*paths, gone=1)",
    ],
)
def test_the_check_notices_what_has_gone(source):
    with pytest.raises((AttributeError, TypeError)):
        check(source)
