import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def check_outputs(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert output.output_type != "error" and output.get("name") != "stderr", text
        assert not re.search(r"/\w+/\w+/|[A-Z]:\\| at 0x", text), text


def test_the_notebooks_are_all_there():
    assert len(NOTEBOOKS) == 9


@each_notebook
def test_a_notebook_is_stored_with_clean_outputs_and_uses_only_public_names(path):
    notebook = nbformat.read(path, as_version=4)
    check_outputs(notebook)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert not re.search(r"\._[a-z]|(from|import) cvxmono\.", code)


@each_notebook
def test_a_notebook_runs_cleanly(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    # A first use of matplotlib may announce on stderr that it builds its font cache, so that happens here.
    pytest.importorskip("matplotlib.font_manager")
    client = NotebookClient(nbformat.read(path, as_version=4), resources={"metadata": {"path": str(tmp_path)}})
    check_outputs(client.execute())
