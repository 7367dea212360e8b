"""A preset's captioner with random weights, which cost what trained ones do."""

import dataclasses
import functools
from pathlib import Path

import torch

from langview.models.captioners.arithmetic import Architecture, Stack
from tests.support.tiny_captioners import write_model


def shrunk(architecture: Architecture) -> Architecture:
    vision = Stack(2, 128, 128, 2, 2, 64, is_gated=False)
    return dataclasses.replace(architecture, text=Stack(2, 256, 256, 2, 1, 128), vision=vision, vocabulary=512)


def resized(architecture: Architecture, config):
    """Give a tiny model's configuration the sizes of `architecture`."""
    text, vision, values = architecture.text, architecture.vision, config.to_dict()
    values["text_config"].pop("layer_types", None)
    values["text_config"] |= _sizes(text) | {
        "num_key_value_heads": text.key_heads,
        "head_dim": text.head_width,
        "vocab_size": architecture.vocabulary,
    }
    values["vision_config"] |= _sizes(vision)
    if architecture.family == "qwen3-vl":
        values["text_config"]["rope_parameters"]["mrope_section"] = [24, 20, 20]
        own = values["vision_config"]
        own |= {"depth": own.pop("num_hidden_layers"), "num_heads": own.pop("num_attention_heads")}
        own["deepstack_visual_indexes"] = [8, 16, 23] if vision.layers > 23 else [0]
        own |= {"out_hidden_size": text.width, "num_position_embeddings": 48 * 48}
    return type(config).from_dict(values)


def _sizes(stack: Stack) -> dict[str, float]:
    return {
        "num_hidden_layers": stack.layers,
        "hidden_size": stack.width,
        "intermediate_size": stack.inner,
        "num_attention_heads": stack.heads,
        "initializer_range": 0.02,
    }


def write_random_model(architecture: Architecture, folder: Path, device: str, precision: str) -> Path:
    """It is drawn on the device, since a CPU would take minutes."""
    resize = functools.partial(resized, architecture)
    dtype = getattr(torch, precision)
    return write_model(architecture.family, folder, resize=resize, device=device, dtype=dtype, full_size=True)
