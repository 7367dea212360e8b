"""The GPU's benchmarks in tiny form on the CPU, and the sizes that they have on a GPU. No time is asserted."""

import json

import numpy as np
import pytest

import langview
from benchmarks import quantization
from tests.support import here
from tests.support.videos import write_take


def test_each_engine_is_timed_bare_as_released_and_through_the_pipeline(tmp_path, monkeypatch):
    from benchmarks.gpu import suite

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    here.without_ray(monkeypatch)
    found = json.loads(json.dumps(suite.run(tmp_path)))

    peak, ways = found["gpu_peak"], found["gpu_peak"]["engines"]["transformers"]
    assert [list(row) for row in ways.values()] == [["clip_views_per_second", "share"]] * 3, ways
    bare, released, whole = (ways[way]["clip_views_per_second"] for way in ("bare", "released", "pipeline"))
    assert peak["ratio"] == pytest.approx(whole * peak["tflop"] / peak["matrix_tflops"])
    assert found["gpu_engine"]["ratio"] == pytest.approx(bare / released)
    assert (peak["tiny"], peak["target"]) == (True, None)


def test_the_ratios_take_the_fastest_engine_and_pass_over_what_failed():
    from benchmarks.gpu.suite import ratios

    one = {"bare": {"share": 0.6}, "released": {"share": 0.2}, "pipeline": {"share": 0.5}}
    other = {"bare": {"share": 0.4}, "released": {"share": 0.3}, "pipeline": {"failed": ""}}
    unpaired = {"bare": {"share": 0.9}, "released": {"skipped": ""}}
    assert ratios({"a": one, "b": other, "c": unpaired}) == {"gpu_peak": {"ratio": 0.5}, "gpu_engine": {"ratio": 2}}
    assert [each["ratio"] for each in ratios({"c": unpaired}).values()] == [None, None]


@pytest.mark.parametrize(
    ("model", "billions"),
    [
        ("Qwen/Qwen3-VL-8B-Instruct", 8.77),
        ("OpenGVLab/InternVL3_5-8B-HF", 8.53),
        ("llava-hf/llava-onevision-qwen2-7b-ov-hf", 8.03),
    ],
)
def test_the_random_models_have_as_many_weights_as_the_published_ones(model, billions):
    import torch
    import transformers

    from benchmarks.gpu.models import resized
    from langview.models.captioners.arithmetic import ARCHITECTURES
    from tests.support.tiny_captioners import FAMILIES

    architecture = ARCHITECTURES[model]
    config = resized(architecture, FAMILIES[architecture.family](full_size=True)[0])
    with torch.device("meta"):
        built = transformers.AutoModelForImageTextToText.from_config(config)
    assert built.num_parameters() / 1e9 == pytest.approx(billions, abs=0.01)
    matrices = [weight.numel() for weight in built.model.language_model.layers.parameters() if weight.ndim == 2]
    assert architecture.text.weights == sum(matrices)


def test_a_change_is_judged_by_the_order_of_views_and_not_by_a_common_shift():
    exact = [np.array([3.0, 2, 1]), np.array([1.0, 2, np.nan]), np.array([1.0, np.nan])]
    found = quantization.agreement(exact, [np.array([12.0, 13, 11]), np.array([6.0, 7, 8]), np.array([1.0, 2])])
    assert found == pytest.approx(
        {"clips": 2, "same_top": 0.5, "same_order": 5 / 6, "error": (2 / 3) ** 0.5 / 2, "spread": 0.6582}, abs=1e-4
    )


def test_the_same_clips_are_labelled_with_and_without_the_change(tmp_path):
    from tests.support.tiny_captioners import write_model

    captioner = {"name": "tiny", "model": str(write_model("internvl", tmp_path / "model")), "precision": "float32"}
    config = {"preset": "cpu", "captioners": [captioner | {"gpus": 0}], "label": {"size": 64}}
    langview.import_(write_take(tmp_path / "take"), tmp_path / "work")
    found = quantization.measure(tmp_path / "work", config, {"precision": "bfloat16"}, 3)["tiny"]
    assert found["clips"] == 3
    assert 0 < found["error"] < found["spread"]
