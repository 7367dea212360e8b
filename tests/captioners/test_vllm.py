"""What the `vllm` engine decides before vLLM starts. test_real_vllm.py has the rest."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from langview.config import load_settings
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.placement import schedule_passes
from langview.inference.stage import Stage
from langview.models.captioners.vllm import VllmEngine
from langview.models.captioners.vllm_arguments import engine_arguments, read_adapter, takes_large_steps
from langview.runtime.hardware import Gpu, Hardware, Node
from langview.video.sampling import FrameSpec

GPU_NODE = Node(8, 1, 48 << 30)


def prepared(**settings):
    given = {"name": "big", "engine": "vllm", "model": "m", "frames": 8, "size": 448} | settings
    return VllmEngine.prepare(CaptionerSettings(**given), Hardware((GPU_NODE,)))


def arguments(captioner):
    images = SimpleNamespace(do_image_splitting=True)
    return engine_arguments(captioner, Path("m"), False, SimpleNamespace(image_processor=images))


def test_a_fraction_of_a_gpu_takes_that_fraction_of_its_memory():
    whole, half = arguments(prepared()), arguments(prepared(gpus=0.5))

    assert half["gpu_memory_utilization"] == whole["gpu_memory_utilization"] / 2 < 0.5


@pytest.mark.parametrize(("gib", "gpus", "large"), [(80, 1, True), (45, 1, True), (45, 0.5, False), (22, 1, False)])
def test_a_replica_with_little_memory_keeps_vllms_small_steps(gib, gpus, large):
    assert takes_large_steps(prepared(gpus=gpus), Gpu("card", gib << 30, (9, 0))) == large


def test_several_gpus_mean_tensor_parallelism_inside_one_actor():
    captioner = prepared(gpus=4, quantization="fp8", replicas=2)
    needs, given = VllmEngine.resources(captioner, Hardware((GPU_NODE,))), arguments(captioner)

    assert (needs.gpus, needs.replicas) == (4, 2)
    assert (given["tensor_parallel_size"], given["distributed_executor_backend"]) == (4, "mp")
    assert (given["quantization"], given["dtype"]) == ("fp8", "bfloat16")
    assert given["gpu_memory_utilization"] < 1


def test_engine_args_win_and_leave_image_splitting_off():
    given = arguments(prepared(engine_args={"max_model_len": 512, "mm_processor_kwargs": {"max_pixels": 9}}))

    assert given["max_model_len"] == 512
    assert given["mm_processor_kwargs"] == {"do_image_splitting": False, "max_pixels": 9}


def test_an_argument_that_ray_must_know_of_is_refused_with_the_setting_to_use():
    with pytest.raises(InputError, match=r"set `gpus`, not `engine_args\.tensor_parallel_size`"):
        prepared(engine_args={"tensor_parallel_size": 2})


def adapter(folder, ranks):
    weights = {f"base_model.{name}.weight": np.zeros((rank, 1024), np.float32) for name, rank in ranks.items()}
    save_file(weights, folder / "adapter_model.safetensors")
    return read_adapter(str(folder))


def test_vllm_makes_room_for_the_adapters_rank_and_layers_alone(tmp_path):
    given = adapter(tmp_path, {"0.q_proj.lora_A": 8, "1.q_proj.lora_A": 8, "0.v_proj.lora_A": 48}).engine_arguments

    assert (given["max_lora_rank"], given["lora_target_modules"]) == (64, ["q_proj", "v_proj"])


@pytest.mark.parametrize("more", [{"lm_head.lora_A": 8}, {"visual.0.qkv.lora_A": 8}, {"norm": 1}, {"up.lora_A": 600}])
def test_an_adapter_that_vllm_would_die_of_or_ignore_is_left_to_be_merged(tmp_path, more):
    assert adapter(tmp_path, {"0.q_proj.lora_A": 8} | more).engine_arguments is None


def test_an_adapter_must_be_safetensors(tmp_path):
    (tmp_path / "adapter_model.bin").touch()

    with pytest.raises(InputError, match=r"there is no readable adapter_model\.safetensors"):
        read_adapter(str(tmp_path))


@pytest.mark.parametrize(("gpus", "passes"), [(1, [1, 1, 1]), (2, [2, 1]), (3, [3])])
def test_the_captioners_of_the_gpu_preset_share_a_decode_where_gpus_allow(gpus, passes):
    hardware = Hardware((GPU_NODE,) * gpus)
    stages = [
        Stage(
            captioner.name,
            captioner.name,
            FrameSpec(8, 448),
            load=None,
            resources=VllmEngine.resources(captioner, hardware),
        )
        for captioner in load_settings("gpu").captioners
    ]

    assert list(map(len, schedule_passes(stages, hardware))) == passes


def test_a_node_without_vllm_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)

    with pytest.raises(InputError, match=r"pip install '\.\[vllm\]'"):
        VllmEngine(prepared())
