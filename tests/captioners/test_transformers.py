"""The real model, against the plainest way to ask it the same thing."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def test_packed_likelihoods_equal_one_whole_pass_each(captioner, frames):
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


def tiny(folder, video=True, **engine_args):
    from langview.models.captioners.transformers_model import TransformersCaptioner

    given = {"precision": "float32", "frames": 2, "prompt": PROMPT, "video": video, "engine_args": engine_args}
    return TransformersCaptioner(CaptionerSettings(name="c", model=str(folder), **given))


def varied_requests():
    """The third is too long. The last has longer times, and so for Qwen3-VL a longer prompt."""
    clips = np.random.default_rng(0).integers(0, 256, (5, 2, 64, 96, 3), np.uint8)
    many = tuple(f"He cuts {count} leeks" for count in range(18))
    asked = [("He stirs the pot", "He cuts", "A cut", "He cut"), many, ("word " * 400,), ("H",), ("He cuts",)]
    return [Request(*one) for one in zip(clips, (1.0, 1.0, 1.0, 1.0, 600.0), asked, strict=True)]


@pytest.mark.parametrize("family", ["qwen3-vl", "internvl", "llava-onevision"])
def test_clips_score_alike_alone_or_together_and_packed_or_from_a_cache(family, tmp_path):
    from tests.support.tiny_captioners import write_model

    folder, requests = write_model(family, tmp_path), varied_requests()
    for video in (False, True):
        packed, cached, passes = tiny(folder, video), tiny(folder, video, packed=False), []
        alone = cached.answer(requests)
        assert abs(alone[0]["He cuts"] - alone[4]["He cuts"]) > 0.05, "an engine that mixed the clips up would pass"
        del alone[2]
        expected = [pytest.approx(answer, abs=1e-4) for answer in alone]

        for model, at_once in (packed, 1), (packed, 5), (cached, 5):
            model._scored_at_once = at_once
            found = model.answer(requests)
            assert "too long" in str(found.pop(2))
            assert found == expected

        packed._model.register_forward_hook(lambda *_, passes=passes: passes.append(1))
        assert packed.answer(requests[:2] + requests[3:]) == expected
        assert len(passes) == 1


def test_a_model_with_a_sliding_window_is_not_packed(tmp_path):
    from tests.support.tiny_captioners import write_model

    file = write_model("internvl", tmp_path) / "config.json"
    config, requests = json.loads(file.read_text()), varied_requests()[:1]
    (unlimited,) = tiny(tmp_path).answer(requests)
    config["text_config"] |= {"use_sliding_window": True, "sliding_window": 8, "layer_types": ["sliding_attention"] * 2}
    file.write_text(json.dumps(config))

    assert tiny(tmp_path).answer(requests) == tiny(tmp_path, packed=False).answer(requests)
    assert tiny(tmp_path).answer(requests) != [pytest.approx(unlimited, abs=0.01)]


def test_one_thread_prepares_its_batch_while_another_has_the_model(tmp_path):
    from tests.support.tiny_captioners import write_model

    model, requests = tiny(write_model("qwen3-vl", tmp_path)), varied_requests()[:2]
    expected, prepare, prepared = model.answer(requests), model._prompter.inputs, threading.Semaphore(0)

    def counted(*arguments, **options):
        inputs = prepare(*arguments, **options)
        prepared.release()
        return inputs

    def hold_the_first_pass(*_):
        hook.remove()
        assert prepared.acquire(timeout=60) and prepared.acquire(timeout=60)

    model._prompter.inputs, hook = counted, model._model.register_forward_pre_hook(hold_the_first_pass)
    with ThreadPoolExecutor(2) as threads:
        assert [answer for (answer,) in threads.map(model.answer, [requests[:1], requests[1:]])] == expected


@given(st.lists(st.lists(st.integers(0, 2), max_size=4), min_size=1, max_size=6))
def test_in_the_tree_each_token_follows_just_what_precedes_it_in_its_own_answer(answers):
    from langview.models.captioners.transformers_packing import tree_of

    tree = tree_of(answers)
    for number, answer in enumerate(answers):
        own = tree.answers == number
        assert tree.targets[own].tolist() == answer
        for length, node in enumerate(tree.predictors[own]):
            seen = [at for at in range(node) if node <= tree.last_below[at]]
            assert tree.tokens[seen].tolist() == answer[:length]
            assert tree.depths[seen].tolist() == list(range(1, length + 1))


def test_narrations_that_begin_alike_share_those_tokens():
    from langview.models.captioners.transformers_packing import tree_of

    assert tree_of([[5, 6, 7, 9], [4, 9], [5, 6, 8, 9]]).tokens.tolist() == [4, 5, 6, 7, 8]


def test_packing_and_compiling_change_no_key():
    from langview.models.captioners.transformers import TransformersEngine

    given = {"packed": False, "compile": True, "attn_implementation": "eager"}
    assert TransformersEngine.recipe(given, "engine_args") == {"engine_args": {"attn_implementation": "eager"}}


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
