"""The verbs, planned for a card that LangView knows. It is only declared, so the tiny real models run on the CPU."""

import json
import subprocess
import sys

import pytest

from tests.cues.test_image_text import write_encoder
from tests.support.tiny_captioners import write_model
from tests.support.videos import write_take

PROGRAM = """
import json, langview
from langview.runtime import cluster, hardware

card = hardware.Gpu("H100", 80 * hardware.GIB, (9, 0))
hardware.installed_gpus = lambda: [card]
cluster._find_gpus = lambda nodes: cluster._gpu_of_node.update({node["NodeID"]: card for node in nodes})

langview.import_("footage", "work")
forecast = langview.label("work", config="config.yaml", dry_run=True)
ran = langview.run("footage", "work", config="config.yaml")
selected = langview.select("work", name="ready", config="config.yaml")
found = {"left": forecast.left, "labelled": ran.label.labelled, "trained": ran.train.trained}
found |= {"selected": [ran.select.selected, selected.selected], "problems": ran.problems + selected.problems}
found["cards"] = [each.name for each in cluster.current_hardware().cards if cluster.is_connected()]
json.dump(found, open("found.json", "w"))
"""


@pytest.mark.slow
def test_the_default_scorers_and_the_selectors_are_placed_on_it(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for number, name in enumerate(["soup", "tea"]):
        write_take(tmp_path / "footage" / name, clips=3, first=2000 * number, fps=2)
    write_encoder("siglip", tmp_path / "encoder")
    write_model("qwen3-vl", tmp_path / "captioner")
    config = {
        "preset": "gpu",
        "captioners": [{"name": "tiny", "model": str(tmp_path / "captioner"), "precision": "float32"}],
        "label": {"encoder": str(tmp_path / "encoder"), "frames": 2, "size": 64},
        "train": {"epochs": 1, "min_epoch_steps": 1},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))

    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)

    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("left")["tiny"] == 12
    assert found == {"labelled": 6, "trained": True, "selected": [6, 6], "problems": 0, "cards": ["H100"]}
