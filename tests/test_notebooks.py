"""The notebooks, with a stand-in captioner and a one-layer encoder in place of their models."""

import re
from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_output(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [(cell.outputs, cell.execution_count) for cell in cells] == [([], None)] * len(cells)


@pytest.mark.slow
def test_the_notebooks_run(tmp_path, monkeypatch):
    from nbclient import NotebookClient
    from safetensors.torch import save_file

    from langview.evaluation.record import last_evaluation
    from langview.models.encoders.egovlp import SpaceTimeTransformer
    from langview.workspace import Workspace
    from tests.support import standin

    save_file(SpaceTimeTransformer(1, 32, width=64, depth=1).state_dict(), tmp_path / "encoder.safetensors")
    encoder = {"model": "egovlpv2", "checkpoint": str(tmp_path / "encoder.safetensors"), "size": 32}
    config = standin.config() | {
        "train": {"encoder": encoder, "min_epoch_steps": 1},
        "evaluate": {"judge": "standin", "detector_baselines": [], "metrics": ["cider", "v_iou"]},
    }
    # One kernel starts Ray once. Its names are cleared between notebooks, so none leans on another's.
    cells = []
    for path in NOTEBOOKS:
        for cell in nbformat.read(path, 4).cells:
            cells.append(nbformat.v4.new_code_cell(cell.source if cell.cell_type == "code" else ""))
            if "parameters" in cell.metadata.get("tags", []):
                cells.append(nbformat.v4.new_code_cell(f"import tests.support.standin\nCONFIG = {config!r}"))
        cells.append(nbformat.v4.new_code_cell("%reset -f"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)

    ran = NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3").execute()

    assert sum("image/png" in output.get("data", {}) for cell in ran.cells for output in cell.outputs) == 3
    table = last_evaluation(Workspace.open(tmp_path / "langview-demo" / "notebooks"))
    assert {"selector:main", "selector:swept"} < set(table.methods)
    shown = "".join(output.get("data", {}).get("text/plain", "") for cell in ran.cells for output in cell.outputs)
    first, last = map(float, re.search(r"training loss went from ([\d.]+) to (\d+\.\d+)", shown).groups())
    assert last < first
