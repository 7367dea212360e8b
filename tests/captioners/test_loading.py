"""Loading models whose files have the quirks of the published ones."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError
from langview.inference.stage import Request
from langview.io import pretrained
from langview.keys import digest
from langview.models.captioners.engines import output_key
from langview.models.captioners.loading import load_errors, model_folder
from langview.models.captioners.transformers_model import Prompter, load_model
from langview.models.captioners.vllm_arguments import engine_arguments, set_environment
from tests.support.tiny_captioners import IMAGENET, write_adapter, write_model

CPU = torch.device("cpu")
WIDE_AND_GREY = Request(np.full((2, 32, 96, 3), 51, np.uint8), 1.0, ("cuts",))


@pytest.fixture(scope="module")
def internvl(tmp_path_factory):
    return write_model("internvl", tmp_path_factory.mktemp("internvl"))


@pytest.fixture
def copy(internvl, tmp_path):
    return shutil.copytree(internvl, tmp_path / "model")


def settings(model, **changes):
    given = {"name": "a", "model": str(model), "prompt": "What?", "frames": 2, "size": 96, "precision": "float32"}
    return CaptionerSettings(**given | changes)


@pytest.mark.parametrize("video", [True, False])
def test_internvl_sees_each_frame_as_one_tile_of_its_towers_size_and_colours(internvl, video):
    pixels = Prompter(settings(internvl, video=video), internvl).inputs([WIDE_AND_GREY])["pixel_values"]

    assert pixels.shape == (2, 3, 56, 56)
    grey = (0.2 - np.array(IMAGENET["image_mean"])) / IMAGENET["image_std"]
    np.testing.assert_allclose(pixels.mean((0, 2, 3)), grey, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "video", "expected"),
    [
        ("internvl", True, IMAGENET),
        ("internvl", False, {"crop_to_patches": False}),
        ("qwen3-vl", True, {}),
        ("llava-onevision", True, {}),
    ],
)
def test_vllm_is_told_only_what_the_published_processor_has_wrong(family, video, expected, tmp_path):
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(write_model(family, tmp_path))

    assert engine_arguments(settings(tmp_path), tmp_path, video, processor)["mm_processor_kwargs"] == expected


def test_of_the_outputs_in_an_older_workspace_only_internvls_are_made_again(copy, tmp_path):
    def keeps_its_key(model, identity):
        older = digest("captioner", {"model": identity})
        return output_key(CaptionerSettings(name="a", model=model)) == older

    other = str(write_model("qwen3-vl", tmp_path / "not-internvl"))

    assert keeps_its_key("Qwen/Qwen3-VL-8B-Instruct", "Qwen/Qwen3-VL-8B-Instruct")
    assert keeps_its_key(other, pretrained.identify(other))
    assert not keeps_its_key("OpenGVLab/InternVL3_5-8B-HF", "OpenGVLab/InternVL3_5-8B-HF")
    assert not keeps_its_key(str(copy), pretrained.identify(str(copy)))


def test_flashinfers_sampler_is_off(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    set_environment()

    assert os.environ["VLLM_USE_FLASHINFER_SAMPLER"] == "0"


def test_internvl_keeps_its_own_output_layer_though_its_config_calls_it_tied(internvl):
    model, _ = load_model(settings(internvl), CPU)
    (stored,) = (weight for name, weight in load_file(internvl / "model.safetensors").items() if "lm_head" in name)

    assert torch.equal(model.lm_head.weight, stored)
    assert not torch.equal(model.get_input_embeddings().weight, stored)


def test_a_missing_weight_is_refused_and_not_made_up(copy):
    weights = load_file(copy / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if "projector.linear_2" not in name}
    save_file(kept, copy / "model.safetensors", {"format": "pt"})

    with pytest.raises(InputError, match=r"lack 2 weight\(s\), such as .*linear_2"):
        load_model(settings(copy), CPU)


@pytest.mark.parametrize("file", ["config.json", "chat_template.jinja"])
def test_a_model_that_lacks_a_file_is_bad_input(copy, file):
    (copy / file).unlink()

    with pytest.raises(InputError, match="cannot be loaded as set"):
        load_model(settings(copy), CPU)


def test_weights_that_are_cut_short_or_absent_are_refused_before_any_engine_starts(copy):
    file = copy / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors: this file is missing or damaged"):
        model_folder(settings(copy))

    file.unlink()
    with pytest.raises(InputError, match="no safetensors weights"):
        model_folder(settings(copy))

    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "second.safetensors"}}))
    with pytest.raises(InputError, match=r"second\.safetensors: this file is missing"):
        model_folder(settings(copy))


@pytest.mark.parametrize(("size", "cause"), [(64, "has another shape"), ("wide", "intermediate_size")])
def test_a_wrong_figure_in_the_config_is_bad_input(copy, size, cause):
    config = json.loads((copy / "config.json").read_text())
    config["text_config"]["intermediate_size"] = size
    (copy / "config.json").write_text(json.dumps(config))

    with pytest.raises(InputError, match=cause):
        load_model(settings(copy), CPU)


def test_the_adapter_of_another_model_is_bad_input(internvl, tmp_path):
    file = write_adapter(internvl, tmp_path) / "adapter_model.safetensors"
    save_file({name: weight.repeat(2, 2) for name, weight in load_file(file).items()}, file)

    with pytest.raises(InputError, match="no adapter for this model"):
        load_model(settings(internvl, adapter=str(tmp_path)), CPU)


@pytest.mark.parametrize(("path", "kind"), [(None, InputError), ("_C.so", RunError)])
def test_a_missing_package_is_bad_input_but_a_missing_driver_is_one_nodes_trouble(path, kind):
    with pytest.raises(kind), load_errors(settings("m")):
        raise ImportError("missing", path=path)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_hub_models_code_is_fetched_only_where_it_is_trusted(internvl, monkeypatch, trusted):
    asked = []
    monkeypatch.setattr(pretrained, "fetch", lambda *_, with_code: asked.append(with_code) or internvl)
    model_folder(settings("some/model", engine_args={"trust_remote_code": trusted}))

    assert asked == [trusted]


def test_an_unknown_engine_argument_is_bad_input(internvl):
    with pytest.raises(InputError, match="no_such_argument"):
        load_model(settings(internvl, engine_args={"no_such_argument": 1}), CPU)


@pytest.mark.parametrize(
    "trouble",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("CUDA error: uncorrectable ECC error encountered"),
        OSError(errno.EIO, "Input/output error"),
        ConnectionError("reset"),
        MemoryError(),
    ],
)
def test_the_trouble_of_a_node_may_be_tried_elsewhere(internvl, monkeypatch, trouble):
    def fail(*_):
        raise trouble

    monkeypatch.setattr(torch.nn.Module, "to", fail)

    with pytest.raises(RunError, match=f"did not load on this node: {type(trouble).__name__}"):
        load_model(settings(internvl), CPU)
