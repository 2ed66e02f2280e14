"""Every notebook runs from top to bottom, and is stored with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# A local path, or the notice that only a first run prints.
LOCAL_TEXT = re.compile(r"site-packages|/(home|tmp|Users)/|\.py:\d+|Compiling parsimix")


def code_cells(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def count_figures(notebook: nbformat.NotebookNode) -> int:
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@each_notebook
def test_is_stored_after_one_clean_run(path: Path) -> None:
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        assert not LOCAL_TEXT.search(output.get("text", ""))


@each_notebook
def test_runs(path: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws figures inline
    notebook = nbformat.read(path, as_version=4)
    stored = count_figures(notebook)
    for cell in code_cells(notebook):  # the paper's protocol would take a quarter of an hour
        cell.source = cell.source.replace(
            '"chains": 10, "draws": 2000', '"chains": 2, "draws": 200'
        )
        cell.source = cell.source.replace('"chains": 4, "draws": 150', '"chains": 1, "draws": 60')
    NotebookClient(notebook, timeout=1200, resources={"metadata": {"path": tmp_path}}).execute()
    assert count_figures(notebook) == stored
