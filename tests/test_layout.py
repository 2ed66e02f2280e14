"""Imports run down the folders and never in a circle, and moves know nothing of Gaussians."""

import ast
import re
from dataclasses import fields
from graphlib import TopologicalSorter

import pytest
from folders import FOLDERS, ROOT

from parsimix.models.components.families import Family
from parsimix.samplers.components import interface

MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path
    for package, folder in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}
MOVES = [name for name in MODULES if ".moves." in name and not name.endswith("__init__")]


def nodes(module):
    return ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8")))


def imported(module):
    """The library's modules that `module` imports, within functions too."""
    names = set()
    for node in nodes(module):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names & MODULES.keys()


def depth(module):
    return max(i for i, package in enumerate(FOLDERS) if module.startswith(f"{package}."))


def test_imports_run_downwards():
    pairs = [(module, other) for module in MODULES for other in imported(module)]
    assert len(pairs) > len(MODULES)
    assert [(module, other) for module, other in pairs if depth(other) < depth(module)] == []


def test_imports_make_no_circle():
    order = TopologicalSorter({module: imported(module) for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()


def test_editors_find_every_module():
    """A new module of api/, or a new folder, needs a link in .typing/parsimix."""
    linked = {path.name for path in (ROOT / ".typing" / "parsimix").iterdir()}
    assert linked >= {path.name for path in (ROOT / "api").glob("*.py")} | {*FOLDERS.values()} - {
        "api"
    }


@pytest.mark.parametrize("move", MOVES)
def test_a_move_sees_only_the_interface_of_a_component(move):
    assert not [name for name in imported(move) if re.search(r"\.(moves|models|gaussian)\.", name)]
    traits = {field.name for field in fields(Family) if field.type is bool}
    used = [node for node in nodes(move) if isinstance(node, ast.Attribute)]
    assert not traits & {node.attr for node in used if ast.unparse(node.value) != "np"}
    asked = {node.attr for node in used if ast.unparse(node.value).endswith("component")}
    assert asked <= set(dir(interface.Component))


def is_number(node):
    return all(
        not isinstance(part, ast.Name | ast.Call | ast.List | ast.Dict)
        and isinstance(getattr(part, "value", 0), int | float)
        for part in ast.walk(node)
    )


def test_every_named_number_has_a_comment():
    bare = []
    for module in (name for name in MODULES if not re.search(r"\.(plots|report)", name)):
        text = MODULES[module].read_text(encoding="utf-8")
        lines = ["", *text.splitlines()]
        for node in ast.parse(text).body:
            if isinstance(node, ast.Assign) and is_number(node.value):
                line, above = lines[node.lineno], lines[node.lineno - 1]
                bare += [] if "#" in line or above.startswith("#") else [f"{module}: {line}"]
    assert not bare, "\n".join(bare)
