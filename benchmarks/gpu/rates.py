"""Clip-views a second, of an engine alone and of the whole pipeline, and the device's own rate on matrices."""

import contextlib
import gc
import itertools
import string
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import langview
from benchmarks.peers.race import require
from langview import runtime
from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Request
from langview.models.captioners.arithmetic import NARRATION_TOKENS
from langview.models.captioners.engines import ENGINES
from langview.runtime.hardware import Hardware
from langview.workspace import Workspace
from tests.support.videos import write_video

VIEWS = 4
_NARRATIONS = 7
_CLIP_SECONDS = 0.5


def matrix_flops(device: str, precision: str, side: int, seconds: float) -> float:
    """Measure over `seconds`, since a card slows down as it meets its limit of power."""
    one, other = torch.randn(2, side, side, device=device, dtype=getattr(torch, precision))
    (one @ other)[0, 0].item()
    products, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        for _ in range(10):
            product = one @ other
        product[0, 0].item()  # waits for the device
        products += 10
    return 2 * side**3 * products / (time.perf_counter() - began)


def narration(random: np.random.Generator) -> str:
    """The models have a token for each letter. Random letters share no beginning, so nothing is saved on them."""
    return "".join(random.choice(list(string.ascii_letters), NARRATION_TOKENS // _NARRATIONS))


def bare(
    captioner: CaptionerSettings, hardware: Hardware, unit: int, seconds: float, threads: int | None = None
) -> tuple[float, list[float]]:
    """Give the rate on ready frames, and the scores of the same first units whatever the engine."""
    engine = ENGINES.get(captioner.engine)
    threads = threads or engine.resources(captioner, hardware).concurrency
    noise = np.random.default_rng(0).integers(0, 256, (captioner.frames, *_picture(captioner)[::-1], 3), np.uint8)

    def request(number: int) -> Request:
        random, frames = np.random.default_rng(number), noise.copy()
        frames[:, :8] = random.integers(0, 256, frames[:, :8].shape, np.uint8)  # or a cache would answer
        return Request(frames, _CLIP_SECONDS, tuple(narration(random) for _ in range(_NARRATIONS)))

    def ask(number: int) -> list[float]:
        answers = model.answer([request(number * unit + at) for at in range(unit)])
        for answer in answers:
            require(not isinstance(answer, Exception), f"a clip-view failed: {answer}")
        return [score for answer in answers for score in answer.values()]

    def keep_asking(_: int) -> None:
        while True:
            ask(next(numbers))
            if time.perf_counter() - began > seconds:
                return

    free_the_device()
    with contextlib.closing(engine(captioner)) as model, ThreadPoolExecutor(threads) as pool:
        scores, numbers = ask(0) + ask(1), itertools.count(2)
        began = time.perf_counter()
        list(pool.map(keep_asking, range(threads)))
        return (next(numbers) - 2) * unit / (time.perf_counter() - began), scores


def write_footage(folder: Path, captioner: CaptionerSettings, clips: int) -> Path:
    """Write a synthetic take in which no two frames are alike."""
    folder.mkdir()
    fps, random = round(captioner.frames / _CLIP_SECONDS), np.random.default_rng(0)
    for view in range(VIEWS):
        first = view * clips * captioner.frames
        write_video(folder / f"cam{view}.mp4", clips * _CLIP_SECONDS, fps=fps, size=_picture(captioner), first=first)
    rows = (f"{at * _CLIP_SECONDS},{(at + 1) * _CLIP_SECONDS},{narration(random)}\n" for at in range(clips))
    (folder / "narrations.csv").write_text("start,end,text\n" + "".join(rows))
    return folder


def through_the_pipeline(captioner: CaptionerSettings, footage: Path, work: Path, clips: int) -> float:
    """Give the rate of `label` on one replica, from decoding to the stored labels. Start-up is left aside."""
    label = {"scorer": "contrast", "others": _NARRATIONS - 1}
    config = {"preset": "cpu", "captioners": [captioner.model_dump(exclude_defaults=True)], "label": label}
    free_the_device()
    langview.import_(footage, work, config=config)
    try:
        done = langview.label(work, limit=clips, config=config)
    finally:
        runtime.disconnect()  # its workers would keep the GPU
    require(done.computed[captioner.name] == clips * VIEWS, f"`label` skipped clip-views, and ran {done.computed}")
    timing = Workspace.open(work).run(done.name).timings()["label"]
    return clips * VIEWS / (timing.seconds - sum(each.start_up_seconds for each in timing.passes))


def free_the_device() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _picture(captioner: CaptionerSettings) -> tuple[int, int]:
    return captioner.size, captioner.size * 9 // 16
