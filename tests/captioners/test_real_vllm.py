"""The `vllm` and `server` engines on real vLLM, against the `transformers` engine. Skipped where vLLM is missing.

`make test-gpu` runs them on a GPU. With none, this needs a build of vLLM for CPUs. `pytest -s` prints the differences.
"""

import contextlib
import importlib.util
import json
import os
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image

from cluster.local.ports import LOOPBACK, free_ports
from langview.config import load_settings
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError
from langview.inference.stage import ModelLost, Request
from langview.io import pretrained
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.server import ServerEngine
from langview.models.captioners.transformers import TransformersEngine
from langview.models.captioners.vllm import VllmEngine
from langview.runtime.environment import LOOPBACK_ONLY
from langview.runtime.hardware import Hardware, this_machine
from tests.support.program import exported, langview
from tests.support.videos import write_take

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed"),
]

HERE = Hardware((this_machine(),))
SMOLVLM = load_settings("cpu").captioners[0].model
NARRATIONS = ("The person holds up a hand.", "2 cooks grate the Gruyère 🧀")
CACHE_BYTES = 1 << 29
QUICK_START = {
    "enforce_eager": True,
    "skip_mm_profiling": True,
    "max_model_len": 1024,
    "kv_cache_memory_bytes": CACHE_BYTES,
}
# In nats per narration, in float32.
TOLERANCE = 0.05


@pytest.fixture(autouse=True, scope="module")
def on_loopback():
    with mock.patch.dict(os.environ, LOOPBACK_ONLY):
        yield


def settings(model, **changes):
    given = {"name": "a", "model": str(model), "prompt": "What is the person doing?", "max_caption_tokens": 8}
    return CaptionerSettings(**given | changes)


def as_images(**changes):
    return settings(SMOLVLM, frames=2, size=512, **changes)


def as_video(folder, **changes):
    return settings(folder, frames=4, size=96, **changes)


def requests(frames, width, height):
    """Two clips of smooth made-up pictures. The second has no length."""
    spots = np.random.default_rng(0).integers(0, 256, (2, frames, 3, 3, 3), np.uint8)
    clips = [[Image.fromarray(one).resize((width, height), Image.Resampling.BICUBIC) for one in clip] for clip in spots]
    return [
        Request(np.stack(clip), seconds, (CAPTION, *NARRATIONS))
        for clip, seconds in zip(clips, (6.0, 0.0), strict=True)
    ]


def from_transformers(captioner, asked):
    exact = captioner.model_copy(update={"precision": "float32"})
    return TransformersEngine(TransformersEngine.prepare(exact, HERE)).answer(asked)


def own_engine(captioner, precision="float32", **engine_args):
    changes = {"engine": "vllm", "precision": precision, "gpus": min(HERE.gpus, 0.5)}
    changes["engine_args"] = QUICK_START | engine_args
    return contextlib.closing(VllmEngine(VllmEngine.prepare(captioner.model_copy(update=changes), HERE)))


@contextlib.contextmanager
def served(model, log, monkeypatch, *options):
    (port,), key = free_ports(1), secrets.token_hex(8)
    monkeypatch.setenv("VLLM_API_KEY", key)
    command = [
        *(sys.executable, "-m", "vllm.entrypoints.openai.api_server", f"--host={LOOPBACK}", f"--port={port}"),
        *(f"--model={pretrained.fetch(str(model))}", "--served-model-name=served", "--dtype=float32"),
        *("--enforce-eager", "--skip-mm-profiling", "--max-model-len=1024", "--gpu-memory-utilization=0.4"),
        *(f"--kv-cache-memory-bytes={CACHE_BYTES}", *options),
    ]
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as process:
        try:
            while not is_up(f"http://{LOOPBACK}:{port}/health"):
                assert process.poll() is None, log.read_text()
                time.sleep(0.5)
            changes = {"model": "served", "url": f"http://{LOOPBACK}:{port}/v1", "api_key_env": "VLLM_API_KEY"}
            yield lambda captioner: ServerEngine(ServerEngine.prepare(captioner.model_copy(update=changes), HERE))
        finally:
            kill([*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)])


def is_up(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def scores(answers):
    return np.array([[answer[text] for text in NARRATIONS] for answer in answers])


def assert_agree(engine, got, expected):
    between_engines = np.abs(scores(got) - scores(expected)).max()
    between_clips = np.abs(np.diff(scores(expected), axis=0)).max()
    print(f"\n{engine} and transformers differ by {between_engines:.5f}; the two clips by {between_clips:.2f}")
    assert between_engines < TOLERANCE
    assert between_clips > 2 * TOLERANCE, "an engine that ignored the frames would pass"


@pytest.fixture(scope="module")
def on_images():
    asked = requests(2, 512, 512)
    return asked, from_transformers(as_images(), asked)


def test_the_vllm_engine_agrees_with_transformers_on_a_real_model(on_images):
    asked, expected = on_images
    with own_engine(as_images()) as model:
        got = model.answer(asked)

    assert_agree("vllm", got, expected)
    assert [answer[CAPTION] for answer in got] == [answer[CAPTION] for answer in expected]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_in_16_bits_a_real_model_still_tells_the_two_clips_apart(on_images, precision):
    asked, expected = on_images
    with own_engine(as_images(), precision) as model:
        got = model.answer(asked)

    error = np.abs(scores(got) - scores(expected)).max()
    print(f"\nvllm in {precision} and transformers in float32 differ by {error:.5f}")
    assert error < np.abs(np.diff(scores(expected), axis=0)).max() / 2


def test_the_server_engine_agrees_with_transformers_on_a_real_model(on_images, tmp_path, monkeypatch):
    asked, expected = on_images
    one_tile = json.dumps({"do_image_splitting": False, "size": {"longest_edge": 512}})
    with served(SMOLVLM, tmp_path / "log", monkeypatch, f"--mm-processor-kwargs={one_tile}") as client:
        got = client(as_images()).answer(asked)

    assert_agree("server", got, expected)
    assert all(answer[CAPTION] for answer in got)


def test_the_vllm_engine_chooses_native_video_and_merges_an_adapter_that_vllm_cannot_apply(tmp_path, monkeypatch):
    from tests.support.tiny_captioners import write_adapter, write_model

    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    folder, asked = write_model("llava-onevision", tmp_path / "model"), requests(4, 96, 64)
    adapter = str(write_adapter(folder, tmp_path / "adapter"))
    with own_engine(as_video(folder, adapter=adapter)) as model:
        got = model.answer(asked)

    assert_agree("vllm", got, from_transformers(as_video(folder, adapter=adapter, video=True), asked))


def test_internvl_sees_video_as_its_tower_takes_it_and_flashinfers_sampler_is_off(tmp_path, monkeypatch):
    from tests.support.tiny_captioners import write_adapter, write_model

    monkeypatch.delenv("VLLM_USE_FLASHINFER_SAMPLER", raising=False)
    published, asked = write_model("internvl", tmp_path / "published"), requests(4, 96, 64)
    mended = write_model("internvl", tmp_path / "mended", video_as_published=False)
    adapter = str(write_adapter(published, tmp_path / "adapter"))
    with own_engine(as_video(published, adapter=adapter)) as model:
        got = model.answer(asked)
        from vllm import envs

        assert envs.VLLM_USE_FLASHINFER_SAMPLER is False

    assert_agree("vllm", got, from_transformers(as_video(mended, adapter=adapter, video=True), asked))


@pytest.mark.parametrize("family", ["qwen3-vl", "internvl", "llava-onevision"])
def test_the_engines_agree_on_a_single_frame(family, tmp_path):
    from tests.support.tiny_captioners import write_model

    captioner, asked = settings(write_model(family, tmp_path), frames=1, size=96), requests(1, 96, 48)
    with own_engine(captioner) as model:
        got = model.answer(asked)

    assert_agree("vllm", got, from_transformers(captioner, asked))


@pytest.mark.parametrize(
    ("family", "options"), [("qwen3-vl", {}), ("internvl", {}), ("llava-onevision", {"tied": True})]
)
def test_a_clip_of_more_than_16_frames_runs_at_the_published_sizes(family, options, tmp_path):
    from tests.support.tiny_captioners import write_model

    folder = write_model(family, tmp_path, full_size=True, **options)
    captioner, asked = settings(folder, frames=24, size=448, video=True), requests(24, 448, 252)
    with own_engine(captioner, max_model_len=-1, skip_mm_profiling=False) as model:
        got = model.answer(asked)

    assert_agree("vllm", got, from_transformers(captioner, asked))


def test_label_runs_vllm_in_a_ray_actor_and_leaves_none_of_its_processes(tmp_path):
    from tests.support.tiny_captioners import write_model

    common = {"model": str(write_model("internvl", tmp_path / "model")), "precision": "float32", "replicas": 1}
    captioners = [
        common | {"name": "vllm", "engine": "vllm", "gpus": min(HERE.gpus, 0.5), "engine_args": QUICK_START},
        common | {"name": "transformers", "video": True, "gpus": 0},
    ]
    config = {"preset": "cpu", "captioners": captioners, "label": {"frames": 4, "size": 64, "scorer": "likelihood"}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    began = time.time()

    langview("import", write_take(tmp_path / "take"), tmp_path / "work")
    langview("label", tmp_path / "work", "--config", tmp_path / "config.yaml", "--strict")

    rows = exported(tmp_path / "work", "scores")
    got, expected = ([row["score"] for row in rows if row["captioner"] == name] for name in ("vllm", "transformers"))
    print(f"\nthrough `label`, they differ by {np.abs(np.subtract(got, expected)).max():.5f}")
    assert len(got) == 8
    np.testing.assert_allclose(got, expected, atol=TOLERANCE)
    new = [process for process in psutil.process_iter() if process.create_time() > began and "VLLM" in process.name()]
    assert psutil.wait_procs(new, timeout=20)[1] == []


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    from tests.support.tiny_captioners import write_model

    return write_model("qwen3-vl", tmp_path_factory.mktemp("qwen"))


def test_the_server_engine_agrees_with_transformers_on_images_and_native_video(qwen, tmp_path, monkeypatch):
    captioners, asked = [as_video(qwen, video=video) for video in (False, True)], requests(4, 96, 64)
    with served(qwen, tmp_path / "log", monkeypatch, "--trust-request-mm-kwargs") as client:
        got = [client(captioner).answer(asked) for captioner in captioners]
        too_long, _ = client(captioners[1]).answer([Request(asked[0].frames, 1.0, ("word " * 400,)), asked[1]])

    for captioner, answers in zip(captioners, got, strict=True):
        assert_agree("server", answers, from_transformers(captioner, asked))
    assert "answered 400" in str(too_long)


def test_a_model_without_video_refuses_it():
    with pytest.raises(InputError, match="only as images"):
        own_engine(as_images(video=True))


@pytest.mark.parametrize("wrong", [{"no_such_argument": 1}, {"gpu_memory_utilization": 7}])
def test_settings_that_vllm_refuses_are_bad_input(qwen, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        own_engine(as_video(qwen), **wrong)


def test_an_engine_that_runs_out_of_memory_may_be_tried_elsewhere(qwen, monkeypatch):
    monkeypatch.delenv("VLLM_CPU_KVCACHE_SPACE", raising=False)  # it would replace the size below
    with pytest.raises(RunError, match="vLLM did not start"):
        own_engine(as_video(qwen), kv_cache_memory_bytes=1)


def test_a_node_that_has_lost_a_gpu_may_be_tried_elsewhere(qwen):
    with pytest.raises(RunError, match="CUDA finds"):
        VllmEngine(as_video(qwen, engine="vllm", gpus=int(HERE.gpus) + 1))


class TestOneEngineWithAnAdapter:
    @pytest.fixture(scope="class")
    def captioner(self, qwen, tmp_path_factory):
        from tests.support.tiny_captioners import write_adapter

        return as_video(qwen, video=True, adapter=str(write_adapter(qwen, tmp_path_factory.mktemp("adapter"))))

    @pytest.fixture(scope="class")
    def running(self, captioner):
        before = psutil.Process().children(recursive=True)
        with own_engine(captioner) as model:
            yield model, [child for child in psutil.Process().children(recursive=True) if child not in before]

    def test_it_agrees_with_transformers_on_native_video(self, captioner, running):
        asked = requests(4, 96, 64)
        got, expected = running[0].answer(asked), from_transformers(captioner, asked)
        unadapted = from_transformers(captioner.model_copy(update={"adapter": None}), asked)

        assert_agree("vllm", got, expected)
        assert [answer[CAPTION] for answer in got] == [answer[CAPTION] for answer in expected]
        assert np.abs(scores(expected) - scores(unadapted)).max() > 1

    def test_calls_from_many_threads_each_get_their_own_answers(self, running):
        asked = requests(4, 96, 64)
        with ThreadPoolExecutor(8) as threads:
            got = [answer for (answer,) in threads.map(running[0].answer, [[one] for one in asked * 8])]

        np.testing.assert_allclose(scores(got), scores(running[0].answer(asked) * 8), atol=TOLERANCE)

    def test_pixels_go_to_the_engine_once_and_again_only_if_it_has_lost_them(self, running, monkeypatch):
        model, asked, sent, loses = running[0], requests(4, 96, 64)[:1], [], []
        generate = model._model._engine.generate

        def watched(prompt, *arguments, **options):
            sent.append(prompt["mm_kwargs"]["video"][0] is not None)
            unknown = {"mm_hashes": {"video": ["lost"]}} if loses and not sent[-1] else {}
            return generate(prompt | unknown, *arguments, **options)

        monkeypatch.setattr(model._model._engine, "generate", watched)
        kept = model.answer(asked)
        assert sent == [True, False, False]
        loses.append(True)
        np.testing.assert_allclose(scores(model.answer(asked)), scores(kept), atol=TOLERANCE)
        assert sorted(sent[3:]) == [False, False, True, True, True]

    def test_an_overlong_narration_fails_alone(self, running):
        asked = requests(4, 96, 64)[0]
        too_long, fine = running[0].answer([Request(asked.frames, 1.0, ("word " * 400,)), asked])

        assert "longer than the maximum model length" in str(too_long)
        assert set(fine) == set(asked.queries)

    def test_the_death_of_its_processes_is_a_lost_model_and_no_hang(self, running):
        model, processes = running
        model.answer(requests(4, 96, 64))
        kill([process for process in processes if "resource_tracker" not in " ".join(process.cmdline())])

        with pytest.raises(ModelLost):
            model.answer(requests(4, 96, 64))
