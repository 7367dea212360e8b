"""The Hub's real library, against a stand-in for the Hub."""

import hashlib
import json
import time
from urllib.parse import urlsplit

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants, hf_api

from langview.errors import InputError, RunError
from langview.io import pretrained
from tests.support.servers import serving

MODEL, COMMIT = "maker/model", "c" * 40
SHARDS = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
FILES = {
    "config.json": b'{"model_type": "tiny"}',
    "model.safetensors.index.json": json.dumps({"metadata": {}, "weight_map": SHARDS}).encode(),
    SHARDS["a"]: safetensors.numpy.save({"a": np.zeros((2, 3), np.float32)}),
    SHARDS["b"]: safetensors.numpy.save({"b": np.zeros(4, np.float32)}),
    "modeling.py": b"# the maker's own code",
    "pytorch_model.bin": b"a pickle",
}
SAFE_FILES = set(FILES) - {"modeling.py", "pytorch_model.bin"}


class Hub:
    def __init__(self):
        self.files, self.requests = dict(FILES), []
        self.refusal = lambda request: None

    def refuse(self, status, words="", times=10**6, code=None):
        left = iter(range(times))
        reply = status, {"X-Error-Code": code} if code else {}, b""
        self.refusal = lambda request: reply if words in request and next(left, None) is not None else None

    def __call__(self, method, path, headers):
        path = urlsplit(path).path
        self.requests.append(f"{method} {path}")
        if refusal := self.refusal(self.requests[-1]):
            return refusal
        tags = {name: hashlib.sha1(data).hexdigest() for name, data in self.files.items()}
        if "/tree/" in path:
            tree = [{"type": "file", "path": name, "size": len(self.files[name]), "oid": tags[name]} for name in tags]
            return 200, {}, json.dumps(tree).encode()
        name = path.rpartition("/")[2]
        if name not in self.files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{tags[name]}"'}, self.files[name]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(hub := Hub()) as url:
        monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(hf_api.api, "endpoint", url)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        yield hub


def names(folder):
    return {file.name for file in folder.iterdir()}


def test_the_configuration_is_read_without_the_weights(hub):
    assert pretrained.read_config(MODEL) == {"model_type": "tiny"}
    assert pretrained.identify(MODEL) == COMMIT
    assert not [request for request in hub.requests if "safetensors" in request]


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize("words", ["config.json", "/tree/", f"GET /{MODEL}/resolve/{COMMIT}/{SHARDS['b']}"])
def test_a_busy_hub_costs_a_retry(hub, status, words):
    hub.refuse(status, words, times=9)  # more than the library's own retries

    folder = pretrained.fetch(MODEL)

    assert {name: (folder / name).read_bytes() for name in names(folder)} == {name: FILES[name] for name in SAFE_FILES}


def test_weights_are_counted_in_spite_of_a_busy_hub_and_then_without_it(hub):
    hub.refuse(429, SHARDS["a"], times=9)
    assert pretrained.count_weights(MODEL) == 2 * 3 + 4

    pretrained.fetch(MODEL)
    hub.requests.clear()
    assert (pretrained.count_weights(MODEL), hub.requests) == (10, [])


def test_half_a_model_is_never_taken_for_the_whole(hub, monkeypatch):
    monkeypatch.setenv("LANGVIEW_STORE_PATIENCE_SECONDS", "0")
    for name in ("config.json", SHARDS["a"]):
        huggingface_hub.hf_hub_download(MODEL, name)
    hub.refuse(429)

    with pytest.raises(RunError, match=r"limits your requests \(HTTP 429\). Set HF_TOKEN"):
        pretrained.fetch(MODEL)


@pytest.mark.parametrize("revision", [None, COMMIT])
@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (401, "GatedRepo", "is gated. Accept its terms .* HF_TOKEN"),
        (403, "GatedRepo", "is gated"),
        (401, "RepoNotFound", "no such model"),
        (404, "RevisionNotFound", "not that `revision`"),
    ],
)
def test_a_final_answer_is_named_and_not_asked_for_again(hub, revision, status, code, message):
    hub.refuse(status, code=code)

    with pytest.raises(InputError, match=message):
        pretrained.fetch(MODEL, revision)
    assert len(hub.requests) == 1


def test_a_machine_that_is_offline_hears_so_at_once(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    with pytest.raises(RunError, match=r"offline mode is enabled.*`langview download`"):
        pretrained.fetch(MODEL)
    assert hub.requests == []


def test_a_model_of_pickles_is_refused(hub):
    hub.files = {name: FILES[name] for name in ("config.json", "pytorch_model.bin")}

    with pytest.raises(InputError, match="safetensors weights, and no other kind"):
        pretrained.fetch(MODEL)


def test_a_models_code_comes_only_when_it_is_asked_for(hub):
    assert names(pretrained.fetch(MODEL)) == SAFE_FILES
    assert names(pretrained.fetch(MODEL, with_code=True)) == SAFE_FILES | {"modeling.py"}
