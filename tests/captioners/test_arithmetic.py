import numpy as np
import pytest

from benchmarks.sizing import captioners_of, table
from langview.inference.stage import Request
from langview.models.captioners.arithmetic import ARCHITECTURES, Stack, estimated_seconds, gpu_seconds
from langview.runtime.hardware import GIB, Gpu, Hardware, Node

QWEN, INTERNVL, LLAVA = ON_GPUS = captioners_of("gpu")


def node(gpus, card="NVIDIA H100 80GB HBM3"):
    return Hardware((Node(96, gpus, 900 * GIB, Gpu(card, 80 * GIB, (9, 0))),))


def test_a_layers_arithmetic_is_what_torch_counts():
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode

    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen3Config(**sizes, head_dim=16, num_hidden_layers=3, attn_implementation="eager")
    with torch.device("meta"):
        layers = transformers.Qwen3Model(config).layers
        with FlopCounterMode(display=False) as counter:
            for layer in layers:
                layer(torch.zeros(1, 30, 48), position_embeddings=torch.zeros(2, 1, 30, 16).unbind())
    assert Stack(3, 48, 80, 4, 2, 16).flops(30, 30) == counter.get_total_flops()


@pytest.mark.parametrize("captioner", ON_GPUS, ids=lambda captioner: captioner.name)
def test_a_clip_has_as_many_tokens_as_the_processor_gives_it(captioner, tmp_path):
    from langview.models.captioners.transformers_model import Prompter
    from tests.support.tiny_captioners import write_model

    architecture = ARCHITECTURES[captioner.model]
    folder = write_model(architecture.family, tmp_path, full_size=True)
    prompter = Prompter(captioner.model_copy(update={"video": True}), folder)
    tokens = prompter.inputs([Request(np.zeros((8, 252, 448, 3), np.uint8), 1.0, ())])["input_ids"]
    pictures = architecture.pictures(captioner)
    assert tokens[0].bincount().max().item() == pytest.approx(pictures.number * pictures.tokens, abs=1)


def test_a_card_is_known_by_its_whole_name():
    seconds = [gpu_seconds(QWEN, f"NVIDIA {name}") for name in ("H100 80GB HBM3", "H100 PCIe", "A100-SXM4-40GB", "L4")]
    assert [seconds[0] / each for each in seconds] == pytest.approx([1, 756 / 989, 312 / 989, 121 / 989])
    assert gpu_seconds(QWEN, "NVIDIA L40") is None


def test_the_estimate_is_the_sizing_tables_over_the_gpus_that_can_work():
    left = {captioner.name: 3_240_000 for captioner in ON_GPUS}
    qwen, *_, whole = (float(row.split("|")[3].split("/")[0]) for row in table("gpu", 3_240_000, 0.5)[2:])
    assert estimated_seconds(ON_GPUS, left, node(8)) / 3600 == pytest.approx(whole / 8, abs=0.1)
    alone = [QWEN.model_copy(update={"replicas": 1})]
    assert estimated_seconds(alone, left, node(8)) / 3600 == pytest.approx(qwen, abs=0.5)


@pytest.mark.parametrize("change", [{"model": "mine"}, {"engine": "server"}, {"gpus": 0}, {"video": False}])
def test_what_the_arithmetic_does_not_cover_gets_no_estimate(change):
    assert estimated_seconds([QWEN, LLAVA.model_copy(update=change)], {QWEN.name: 1, LLAVA.name: 1}, node(1)) is None
