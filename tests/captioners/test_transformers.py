"""The real model, against the plainest way to ask it the same thing."""

import numpy as np
import pytest

from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Request
from langview.io import pretrained
from langview.video.frames import read_frames
from tests.support.videos import view_of

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
PROMPT = "What is the person doing?"


@pytest.fixture(scope="module")
def captioner():
    from langview.models.captioners.transformers_model import TransformersCaptioner

    return TransformersCaptioner(CaptionerSettings(name="c", model=MODEL, precision="float32", frames=1, prompt=PROMPT))


@pytest.fixture(scope="module")
def frames(sample_data):
    return np.stack(list(read_frames(view_of(sample_data / "footage" / "desk" / "cam0.mp4"), [5.0], (512, 512))))


def test_likelihoods_from_a_shared_prefix_equal_one_whole_pass_each(captioner, frames):
    import torch
    import transformers

    texts = ("The person touches the computer mouse with the index finger.", "The person types")
    (ours,) = captioner.answer([Request(frames, 1.0, texts)])

    folder = pretrained.fetch(MODEL)
    processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False, size={"longest_edge": 512})
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    prompt = f"<|im_start|>User:<image>{PROMPT}<end_of_utterance>\nAssistant:"
    length = processor(text=prompt, images=[frames[0]], return_tensors="pt")["input_ids"].shape[1]
    for text in texts:
        inputs = processor(text=f"{prompt} {text}", images=[frames[0]], return_tensors="pt")
        with torch.no_grad():
            logprobs = model(**inputs).logits[0, length - 1 : -1].log_softmax(-1)
        assert ours[text] == pytest.approx(
            logprobs.gather(1, inputs["input_ids"][0, length:, None]).sum().item(), abs=1e-2
        )


def test_an_overlong_narration_fails_alone_and_a_special_token_stays_text(captioner, frames):
    overlong, odd = captioner.answer(
        [Request(frames, 1.0, ("word " * 9000,)), Request(frames, 1.0, ("an <image> tag", "Typing", ""))]
    )
    assert "too long" in str(overlong)
    assert odd["an <image> tag"] < 0
    assert any(word in odd[""].lower() for word in ("mouse", "computer", "keyboard", "desk"))


@pytest.mark.parametrize("family", ["qwen3-vl", "internvl", "llava-onevision"])
def test_clips_scored_together_as_on_a_gpu_score_as_they_do_alone(family, tmp_path):
    from langview.models.captioners.transformers_model import TransformersCaptioner
    from tests.support.tiny_captioners import write_model

    model = TransformersCaptioner(
        CaptionerSettings(
            name="c", model=str(write_model(family, tmp_path)), precision="float32", frames=2, prompt=PROMPT, video=True
        )
    )
    clips = np.random.default_rng(0).integers(0, 256, (5, 2, 64, 96, 3), np.uint8)
    many = tuple(f"He cuts {count} leeks" for count in range(18))
    asked = [("He cuts", "He stirs the pot"), many, ("word " * 400,), ("H",), ("He cuts",)]
    requests = [Request(*one) for one in zip(clips, (1.0, 1.0, 1.0, 1.0, 600.0), asked, strict=True)]

    model._scored_at_once = 1
    alone = model.answer(requests)
    model._scored_at_once = 5
    together = model.answer(requests)

    assert "too long" in str(together[2])
    assert [together[at] for at in (0, 1, 3, 4)] == [pytest.approx(alone[at], abs=0.01) for at in (0, 1, 3, 4)]
    assert abs(alone[0]["He cuts"] - alone[4]["He cuts"]) > 0.05, "an engine that mixed the clips up would pass"


def test_attending_head_by_head_equals_torch():
    import torch

    from langview.models.captioners.transformers_model import attend_by_head

    query, key, value = torch.randn(3, 2, 4, 10, 8, generator=torch.Generator().manual_seed(0))
    module = torch.nn.Module()
    module.is_causal = False
    with torch.no_grad():
        ours, _ = attend_by_head(module, query, key, value, None)
    torch.testing.assert_close(
        ours, torch.nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
    )
