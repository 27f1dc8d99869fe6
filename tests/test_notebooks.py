"""Every notebook runs from top to bottom."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize("name", sorted(path.name for path in NOTEBOOK_DIRECTORY.glob("*.ipynb")))
def test_notebook_runs_without_warnings(name, tmp_path, monkeypatch):
    monkeypatch.setenv("GSA_QUICK", "1")
    shutil.copytree(NOTEBOOK_DIRECTORY, tmp_path, dirs_exist_ok=True)
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / name, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
