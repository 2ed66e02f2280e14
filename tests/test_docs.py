"""The manual's examples run, its links lead somewhere, and its reference follows the docstrings."""

import re
import runpy
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
REFERENCE = runpy.run_path(str(ROOT / "docs" / "build_reference.py"))


def read(page: Path) -> str:
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(read(p))], ids=lambda p: p.name
)
def test_examples_run(page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    text, namespace = read(page), {"__name__": "__main__"}
    try:
        for example in EXAMPLE.finditer(text):
            # The padding makes a traceback give the line of the page.
            padding = "\n" * text.count("\n", 0, example.start(1))
            exec(compile(padding + example[1], str(page), "exec"), namespace)
    finally:
        plt.close("all")
    assert "px" in namespace, "A page's examples must stand alone, so they import parsimix."


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page: Path) -> None:
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", EXAMPLE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_reference_is_current() -> None:
    assert read(REFERENCE["PAGE"]) == REFERENCE["build"](), "Run python docs/build_reference.py."


def test_every_public_name_has_a_docstring() -> None:
    named = {}
    for name, thing in REFERENCE["public_objects"]().items():
        if not isinstance(thing, pd.DataFrame):
            named[name] = thing
            named |= {f"{name}.{key}": value for key, value in REFERENCE["public_members"](thing)}
    assert {"px.fit", "px.Fit.labels", "px.Fit.predict", "px.datasets.iris"} <= named.keys()
    assert [name for name, thing in named.items() if not REFERENCE["docstring"](thing)] == []


RELEASED = "5e44b96"


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README",
        *(f"docs/{p}" for p in ("data", "extending", "format", "migrating", "models", "results")),
    ],
)
def test_the_released_examples_still_run(page: str, tmp_path: Path, monkeypatch) -> None:
    shown = subprocess.run(["git", "show", f"{RELEASED}:{page}.md"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("needs the project's history")
    (tmp_path / "page.md").write_bytes(shown.stdout)
    test_examples_run(tmp_path / "page.md", tmp_path, monkeypatch)
