import argparse
import os
import pathlib
import shutil

import numpy as np
import pytest
import torch

from langview.config.train import EncoderSettings
from langview.errors import InputError
from langview.models.encoders import egovlp
from langview.models.encoders.backbones import Backbone
from langview.models.encoders.encoder import build_encoder, load_encoder, pool
from langview.models.encoders.pinned import pin_encoder
from langview.models.encoders.tokens import pack, unpack
from langview.workspace import Workspace


def tiny_egovlp(frames=2):
    torch.manual_seed(0)
    model = egovlp.SpaceTimeTransformer(frames, 32, width=128, depth=2)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


def test_the_space_time_block_equals_full_attention_under_masks():
    block, frames, patches = tiny_egovlp().blocks[0].double(), 3, 4
    tokens = torch.randn(2, 1 + frames * patches, 128, dtype=torch.float64)

    def attend(layer, values, group):
        allowed = torch.ones(
            len(group) + 1, len(group) + 1, dtype=torch.bool
        )  # the class token sees and is seen by all
        allowed[1:, 1:] = group[:, None] == group
        reference = torch.nn.MultiheadAttention(128, 2, batch_first=True, dtype=torch.float64)
        reference.in_proj_weight, reference.in_proj_bias, reference.out_proj = (
            layer.qkv.weight,
            layer.qkv.bias,
            layer.proj,
        )
        return reference(values, values, values, attn_mask=~allowed)[0]

    numbers = torch.arange(frames * patches)
    timed = tokens + attend(block.timeattn, block.norm3(tokens), numbers % patches)
    spaced = tokens + attend(block.attn, block.norm1(timed), numbers // patches)
    expected = spaced + block.mlp["fc2"](torch.nn.functional.gelu(block.mlp["fc1"](block.norm2(spaced))))
    torch.testing.assert_close(block(tokens, frames), expected)


def save_as_its_authors_do(model, path, **extras):
    weights = {f"module.video_model.{name}": value for name, value in model.state_dict().items()}
    weights |= {"module.video_model.blocks.1.attn.alpha_i2t": torch.zeros(1), "module.cls_token": torch.ones(1, 1, 128)}
    torch.save(
        {
            "state_dict": weights,
            "config": argparse.Namespace(folder=pathlib.Path("runs"), best=np.float64(0.5)),
            **extras,
        },
        path,
    )
    return path


def test_a_checkpoint_laid_out_as_its_authors_do_loads(tmp_path):
    model, pixels = tiny_egovlp(), torch.randn(1, 2, 3, 32, 32)
    loaded = egovlp.load(save_as_its_authors_do(model, tmp_path / "model.pth"), 2, 32)
    torch.testing.assert_close(loaded(pixels), model(pixels))


def test_the_time_code_is_stretched_over_more_frames(tmp_path):
    model = tiny_egovlp()
    loaded = egovlp.load(save_as_its_authors_do(model, tmp_path / "model.pth"), 4, 64)
    first, last = model.temporal_embed[0]
    expected = torch.stack([first, 0.75 * first + 0.25 * last, 0.25 * first + 0.75 * last, last])
    torch.testing.assert_close(loaded.temporal_embed[0], expected)
    assert loaded(torch.zeros(1, 4, 3, 64, 64)).shape == (1, 4, 4, 4, 128)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


def test_a_checkpoint_runs_no_code(tmp_path):
    file, trace = tmp_path / "model.pth", str(tmp_path / "ran")
    egovlp.load(save_as_its_authors_do(tiny_egovlp(), file, extra=Calls(shutil.copyfile, str(file), trace)), 2, 32)
    with pytest.raises(InputError, match="runs no code from a checkpoint"):
        egovlp.load(save_as_its_authors_do(tiny_egovlp(), file, extra=Calls(os.mkdir, trace)), 2, 32)
    assert not os.path.exists(trace)


def test_a_wrong_file_is_named(tmp_path):
    (tmp_path / "page.pth").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"page\.pth: this cannot be read as plain weights"):
        egovlp.load(tmp_path / "page.pth", 2, 32)
    torch.save(
        {name: value for name, value in tiny_egovlp().state_dict().items() if name != "norm.bias"}, tmp_path / "a"
    )
    with pytest.raises(InputError, match=r"lacks video_model\.norm\.bias"):
        egovlp.load(tmp_path / "a", 2, 32)


SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "times"),
    [
        ("vit", SMALL | {"patch_size": 8}, 4),
        ("dinov2_with_registers", SMALL | {"patch_size": 8, "num_register_tokens": 12}, 4),
        ("clip", {"vision_config": SMALL | {"patch_size": 8}, "text_config": SMALL}, 4),
        ("resnet", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}, 4),
        ("timesformer", SMALL | {"patch_size": 8, "num_frames": 4}, 4),
        ("videomae", SMALL | {"patch_size": 8, "num_frames": 4}, 2),
        ("vivit", SMALL | {"tubelet_size": [2, 8, 8], "num_frames": 4}, 2),
    ],
)
def test_a_transformers_model_gives_each_token_in_its_own_place(tmp_path, kind, options, times):
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(kind, **options)).save_pretrained(tmp_path / "model")
    settings = EncoderSettings(model=str(tmp_path / "model"), frames=4, size=32)
    pinned = pin_encoder(Workspace.create(tmp_path / "work"), settings)
    encoder = load_encoder(pinned)
    frames = torch.full((2, 4, 32, 32, 3), 120, dtype=torch.uint8)
    frames[1, 3, :8, 24:, 0] = 255  # the last frame's top right corner
    tokens = encoder(frames)
    assert tokens.shape == (2, times, 4, 4, 16)
    change = (tokens[1] - tokens[0]).norm(dim=-1)
    assert np.unravel_index(int(change.argmax()), change.shape) == (times - 1, 0, 3)

    rebuilt = build_encoder(pinned, encoder.layout)
    rebuilt.load_state_dict(encoder.state_dict())
    torch.testing.assert_close(rebuilt(frames), tokens)


class RandomProjection(Backbone):
    def build(self, checkpoint):
        layers, projection = torch.nn.Module(), torch.randn(3, 8)  # no weight, so no selector's folder holds it
        layers.forward = lambda pixels: pixels.movedim(2, -1) @ projection
        return layers


def test_what_a_plug_in_draws_at_random_is_the_same_when_it_is_rebuilt(tmp_path):
    pinned = pin_encoder(Workspace.create(tmp_path), EncoderSettings(model=f"{__name__}:RandomProjection", size=16))
    encoder, frames = load_encoder(pinned), torch.zeros(1, 1, 16, 16, 3, dtype=torch.uint8)
    torch.manual_seed(1)
    torch.testing.assert_close(build_encoder(pinned, encoder.layout)(frames), encoder(frames))


@pytest.mark.parametrize(("side", "channels", "grid"), [(16, 384, 4), (14, 768, 3), (16, 1024, 2), (2, 64, 2)])
def test_a_clip_view_takes_at_most_16_kb(side, channels, grid):
    tokens = torch.randn(1, 2, side, side, channels)
    blob = pack(pool(tokens)[0].numpy())
    assert len(blob) <= 16_000
    expected = torch.nn.functional.adaptive_avg_pool2d(tokens.mean(1).permute(0, 3, 1, 2), grid).permute(0, 2, 3, 1)
    np.testing.assert_allclose(unpack(blob), expected, atol=2e-3)
