import json
import os
from pathlib import Path

import pytest

import langview
from langview.errors import InputError
from tests.support import program

SERVED = {"name": "remote", "engine": "server", "model": "known-to-the-server", "url": "http://127.0.0.1/v1"}


@pytest.fixture(autouse=True)
def no_resources(monkeypatch):
    monkeypatch.setattr("langview.api.download.bring_all", list)


@pytest.mark.parametrize("transcribe", [False, True])
def test_download_gets_each_model_that_the_settings_need_once(tmp_path, transcribe):
    names = "captioner", "adapter", "encoder", "speech", "judge", "boxes", "pose"
    folders = {name: str(tmp_path / name) for name in names}
    for folder in folders.values():
        os.mkdir(folder)
    config = {
        "preset": "cpu",
        "captioners": [
            {"name": "plain", "model": folders["captioner"]},
            {"name": "tuned", "engine": "vllm", "model": folders["captioner"], "adapter": folders["adapter"]},
            SERVED,
        ],
        "train": {"encoder": {"model": folders["encoder"]}},
        "import": {"transcribe": transcribe, "speech_model": folders["speech"]},
        "evaluate": {"detector_baselines": ["body_area"], "objects": folders["boxes"], "pose": folders["pose"]},
    }
    config["evaluate"]["judges"] = [{"name": name, "model": folders[name]} for name in ("captioner", "judge")]

    got = [Path(model.path).name for model in langview.download(config=config).models]

    assert got == ["captioner", "adapter", "encoder", *["speech"] * transcribe, "judge", "boxes", "pose"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: there is no model here"):
        langview.download(config="cpu", overrides={"captioners.0.model": str(tmp_path / "absent")})


@pytest.mark.slow
def test_a_node_with_no_network_finds_what_was_downloaded(tmp_path):
    arguments = "download", "--json", "--config", "cpu", "--set", f"captioners={json.dumps([SERVED])}"
    arguments += "--set", "evaluate.detector_baselines=[]", "--set", "evaluate.judge=remote"
    (online,) = json.loads(program.langview(*arguments).stdout)["models"]

    node = os.environ | {"HF_HUB_OFFLINE": "1", "LANGVIEW_CACHE": str(tmp_path)}
    (offline,) = json.loads(program.langview(*arguments, env=node).stdout)["models"]

    assert offline == online
    assert (Path(offline["path"]) / "model.safetensors").is_file()
