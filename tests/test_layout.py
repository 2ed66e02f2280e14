"""Imports run one way: models, then samplers, then summaries, then the front door."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ALLOWED = {
    "models": ("parsimix.models",),
    "samplers": ("parsimix.models", "parsimix.samplers"),
    "summaries": ("parsimix.models", "parsimix.samplers.kernels", "parsimix.summaries"),
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_run_one_way(folder):
    ours = [
        (path.name, name)
        for path in (ROOT / folder).rglob("*.py")
        for name in imported(path)
        if name.split(".")[0] == "parsimix"
    ]
    assert ours
    assert [pair for pair in ours if not pair[1].startswith(ALLOWED[folder])] == []
