"""What is measured and in which order, and the two ratios."""

import importlib.util
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.gpu import rates
from benchmarks.gpu.models import shrunk, write_random_model
from benchmarks.peers.race import Disagreement, Unavailable, require
from benchmarks.sizing import captioners_of
from langview.errors import LangViewError
from langview.models.captioners.arithmetic import ARCHITECTURES
from langview.runtime.hardware import GIB, Hardware, this_machine

TARGETS = {"gpu_peak": 0.5, "gpu_engine": 2}
# With these, each engine scores as it did in release 4faec85.
_AS_RELEASED = {
    "transformers": {"packed": False},
    "vllm": {"max_num_batched_tokens": 2048, "max_num_seqs": 128, "mm_processor_cache_gb": 0},
}
_LAST_START_SECONDS = 450
_TOLERANCE = 0.02  # of a score: the two sum in another order, in 16 bits


@dataclass(frozen=True)
class Scale:
    matrix_side: int
    unit: int
    seconds: float
    clips: int


FULL, TINY = Scale(8192, 16, 12, 240), Scale(256, 2, 0.2, 8)


def run(scratch: Path, name: str = "qwen3-vl") -> dict[str, dict]:
    """With no GPU the model is tiny, which shows that all works and says nothing of speed."""
    began, has_gpu, hardware = time.monotonic(), torch.cuda.is_available(), Hardware((this_machine(),))
    known = {each.name: each for each in captioners_of("gpu") + captioners_of("gpu-small")}
    if name not in known:
        raise Unavailable(f"there is no captioner {name!r}; choose from {', '.join(known)}")
    captioner, architecture = known[name], ARCHITECTURES[known[name].model]
    if has_gpu:
        scale, device, card = FULL, "cuda", torch.cuda.get_device_name()
        own = {"precision": "bfloat16" if hardware.gpus_have_bfloat16 else "float16", "gpus": 1}
        if torch.cuda.mem_get_info()[0] < 2 * architecture.text.weights + 7 * GIB:
            raise Unavailable(f"{name} does not fit the {card}; try --captioner qwen3-vl-2b")
    else:
        scale, device, card, architecture = TINY, "cpu", "CPU", shrunk(architecture)
        own = {"precision": "float32", "gpus": 0, "frames": 2, "size": 128}
    folder = write_random_model(architecture, scratch / "model", device, own["precision"])
    # With a token for each letter, this prompt is as long as the real one is with a real tokenizer.
    captioner = captioner.model_copy(update=own | {"model": str(folder), "prompt": "Go", "video": True, "replicas": 1})
    flops = architecture.flops(captioner)
    peak = rates.matrix_flops(device, own["precision"], scale.matrix_side, scale.seconds / 4)
    footage = rates.write_footage(scratch / "footage", captioner, scale.clips)
    print(f"{card}: {peak / 1e12:.3g} TFLOP/s on matrices. A clip-view is {flops / 1e12:.3g} TFLOP.", file=sys.stderr)

    engines = ["transformers", *(["vllm"] if has_gpu and importlib.util.find_spec("vllm") else [])]
    found, scores = {engine: {} for engine in engines}, {}

    def bare(engine: str, arguments: dict, threads: int | None = None) -> float:
        settings = captioner.model_copy(update={"engine": engine, "engine_args": arguments})
        rate, given = rates.bare(settings, hardware, scale.unit, scale.seconds, threads)
        require(np.allclose(given, scores.setdefault("first", given), _TOLERANCE), "its scores differ from the first's")
        return rate

    def pipeline(engine: str) -> float:
        rate = found[engine]["bare"].get("clip_views_per_second", 0)
        clips = min(scale.clips, max(TINY.clips, round(3 * scale.seconds * rate / rates.VIEWS)))
        settings = captioner.model_copy(update={"engine": engine})
        return rates.through_the_pipeline(settings, footage, scratch / engine, clips)

    def note(engine: str, way: str, measure: Callable[..., float], *arguments: object) -> None:
        if time.monotonic() - began > _LAST_START_SECONDS:
            row = {"skipped": "no time was left"}
        else:
            try:
                rate = measure(engine, *arguments)
                row = {"clip_views_per_second": rate, "share": rate * flops / peak}
            except (Disagreement, LangViewError, RuntimeError) as error:
                row = {"failed": str(error)}
        found[engine][way] = row
        print(f"  {engine:13}{way:9}{_said(row)}", file=sys.stderr, flush=True)

    for engine in engines:
        note(engine, "bare", bare, {})
        note(engine, "released", bare, _AS_RELEASED[engine], 1 if engine == "transformers" else None)
        note(engine, "pipeline", pipeline)
    if has_gpu:
        note("transformers", "compiled", bare, {"compile": True})

    work = f"{name} with random weights on the {card}" + ("" if has_gpu else ", tiny, so no target applies")
    facts = {"work": work, "tiny": not has_gpu, "matrix_tflops": peak / 1e12, "tflop": flops / 1e12, "engines": found}
    return {
        key: result | facts | {"target": TARGETS[key] if has_gpu else None} for key, result in ratios(found).items()
    }


def ratios(found: dict[str, dict[str, dict]]) -> dict[str, dict]:
    """Take the fastest engine on each side. Of an engine whose release was not timed, neither side counts."""
    shares = [{way: row["share"] for way, row in ways.items() if "share" in row} for ways in found.values()]
    whole = [own["pipeline"] for own in shares if "pipeline" in own]
    paired = [(own["bare"], own["released"]) for own in shares if own.keys() >= {"bare", "released"}]
    none = {"ratio": None, "failed": "no engine got through it"}
    ours, released = map(max, zip(*paired, strict=True)) if paired else (0, 0)
    return {
        "gpu_peak": {"ratio": max(whole)} if whole else none,
        "gpu_engine": {"ratio": ours / released} if paired else none,
    }


def _said(row: dict) -> str:
    if "share" not in row:
        return ": ".join(*row.items())
    return f"{row['clip_views_per_second']:.1f} clip-views a second, {row['share']:.2f} of the matrix rate"
