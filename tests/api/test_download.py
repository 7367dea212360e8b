import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from nltk.downloader import Downloader

import langview
from langview.errors import InputError
from langview.metrics import resources
from tests.support import program
from tests.support.resources import hide_resources, need_resources

SERVED = {"name": "remote", "engine": "server", "model": "known-to-the-server", "url": "http://127.0.0.1/v1"}


@pytest.fixture(autouse=True)
def nltk_site(tmp_path, monkeypatch):
    """A folder that stands in for NLTK's site."""
    site = tmp_path / "site"
    (site / "wordnet").mkdir(parents=True)
    (site / "wordnet" / "index.noun").write_text("nouns")
    archive = Path(shutil.make_archive(site / "wordnet", "zip", site, "wordnet"))
    data = archive.read_bytes()
    (site / "index.xml").write_text(
        f'<nltk_data><packages><package id="wordnet" url="{archive.as_uri()}" subdir="corpora" unzip="0" '
        f'size="{len(data)}" unzipped_size="5" checksum="{hashlib.md5(data).hexdigest()}" '
        f'sha256_checksum="{hashlib.sha256(data).hexdigest()}"/></packages></nltk_data>'
    )
    monkeypatch.setattr("nltk.download", Downloader((site / "index.xml").as_uri()).download)
    return site


@pytest.mark.parametrize("transcribe", [False, True])
def test_download_gets_each_model_that_the_settings_need_once(tmp_path, transcribe):
    names = "captioner", "adapter", "encoder", "speech", "judge", "boxes", "pose", "cues"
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
        "label": {"encoder": folders["cues"]},
        "train": {"encoder": {"model": folders["encoder"]}},
        "import": {"transcribe": transcribe, "speech_model": folders["speech"]},
        "evaluate": {"detector_baselines": ["body_area"], "objects": folders["boxes"], "pose": folders["pose"]},
    }
    config["evaluate"]["judges"] = [{"name": name, "model": folders[name]} for name in ("captioner", "judge")]

    got = [Path(model.path).name for model in langview.download(config=config).models]

    assert got == ["cues", "captioner", "adapter", "encoder", *["speech"] * transcribe, "judge", "boxes", "pose"]


def test_wordnet_is_fetched_and_what_needs_an_installer_is_only_named(tmp_path, nltk_site, monkeypatch):
    def missing():
        overrides = {"captioners": [SERVED], "train.encoder.model": str(tmp_path), "evaluate.judge": "remote"}
        overrides |= {"label.encoder": str(tmp_path)}
        overrides |= {"evaluate.objects": str(tmp_path), "evaluate.detector_baselines": ["body_area"]}
        warnings = langview.download(config="cpu", overrides=overrides).warnings
        assert all("`make metrics`" in line for line in warnings)
        return [line.split()[0] for line in warnings]

    hide_resources(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr("nltk.data.path", [str(nltk_site)])  # NLTK reads no file elsewhere
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: True)
    assert missing() == ["Java", "WordNet", "spaCy's", "MediaPipe"]
    monkeypatch.setattr("huggingface_hub.is_offline_mode", lambda: False)
    (nltk_site / "index.xml").rename(tmp_path / "index.xml")
    assert "WordNet" in missing()
    (tmp_path / "index.xml").rename(nltk_site / "index.xml")
    assert missing() == ["Java", "spaCy's", "MediaPipe"]
    assert (resources.find_wordnet() / "index.noun").read_text() == "nouns"
    assert os.listdir(tmp_path / "cache" / "resources") == ["wordnet"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: there is no model here"):
        langview.download(config="cpu", overrides={"label.encoder": str(tmp_path / "absent")})


@pytest.mark.slow
def test_a_node_with_no_network_finds_what_was_downloaded(tmp_path):
    need_resources(resources.find_wordnet)
    arguments = "download", "--json", "--config", "cpu", "--set", f"captioners={json.dumps([SERVED])}"
    arguments += "--set", "evaluate.detector_baselines=[]", "--set", "evaluate.judge=remote"
    arguments += "--set", "label.scorer=cider"
    online = json.loads(program.langview(*arguments).stdout)["models"]

    node = os.environ | {"HF_HUB_OFFLINE": "1", "LANGVIEW_CACHE": str(tmp_path)}
    offline = json.loads(program.langview(*arguments, env=node).stdout)["models"]

    assert offline == online
    assert [(Path(model["path"]) / "model.safetensors").is_file() for model in offline] == [True, True]
