"""`langview label` against scripts that do the same. Each side is a program, timed from its start to its end."""

import difflib
import importlib.util
import json
import os
import statistics
import subprocess
import sys

import langview
from benchmarks.peers.frames import frame_numbers
from benchmarks.peers.inputs import Inputs
from benchmarks.peers.race import Race, Unavailable, require, timed
from langview import runtime
from langview.config import load_settings
from langview.io import pretrained
from langview.models.captioners import engines
from langview.runtime.hardware import cpu_has_bfloat16


def label(inputs: Inputs) -> Race:
    if importlib.util.find_spec("decord") is None:
        raise Unavailable("the plain script needs decord")
    return _race(inputs, {"engine": "transformers"}, "plain_label")


def ray_data_llm(inputs: Inputs) -> Race:
    """One engine on each side, with the same arguments. With no GPU it has all cores, and needs a build for CPUs."""
    if importlib.util.find_spec("vllm") is None:
        raise Unavailable("it needs vLLM")
    engine = {"engine": "vllm", "replicas": 1, "engine_args": {"max_model_len": 1024}}
    if not (hardware := runtime.current_hardware()).gpus:
        engine |= {"gpus": 0, "cpus": hardware.cpus, "precision": "bfloat16" if cpu_has_bfloat16() else "float32"}
        engine["engine_args"] |= {"enforce_eager": True, "skip_mm_profiling": True, "kv_cache_memory_bytes": 1 << 30}
    return _race(inputs, engine, "plain_ray_llm")


def _race(inputs: Inputs, engine: dict, script: str) -> Race:
    take = inputs.for_a_model()
    small = load_settings("cpu").captioners[0].model
    config = {"preset": "cpu", "captioners": [{"name": "c", "model": small} | engine], "label": {"scorer": "cider"}}
    (config_file := inputs.folder() / "config.yaml").write_text(json.dumps(config))
    settings = load_settings(config)
    captioner = engines.resolve(
        settings.captioners[0], settings.label, inputs.workspace(take), runtime.current_hardware()
    )
    spec = engines.frame_spec(captioner)
    rows = [
        {"view": view.name, "uri": view.uri, "start": clip.start, "narrations": clip.narrations}
        | {"frame": frame_numbers(view, clip.span, spec)[0]}
        for view in take.views
        for clip in take.clips
    ]
    job = captioner.model_dump(include={"precision", "prompt", "size", "engine_args", "gpus", "cpus"}) | {
        "model": str(pretrained.fetch(captioner.model, captioner.revision)),
        "max_tokens": captioner.max_caption_tokens,
        "rows": rows,
    }

    def ours():
        work = inputs.workspace(take).root.uri
        seconds, _ = timed(lambda: _program("langview", "label", work, "--config", str(config_file)))()
        return seconds, langview.export(work, "scores").to_pylist()

    plain = timed(lambda: json.loads(_program(f"benchmarks.peers.{script}", given=json.dumps(job)).splitlines()[-1]))
    return Race(f"{len(rows)} clip-views in {captioner.precision}, with start-up", ours, {script: plain}, _alike, 3)


def _program(*arguments: str, given: str = "") -> str:
    """Run a module as a user would, with no limit on its threads."""
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, input=given, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def _alike(our_rows, their_rows) -> None:
    """Scalers and batches differ, so a greedy caption may take another turn. The same caption must score the same."""
    our, their = ({(row["view"], row["start"]): row for row in rows} for rows in (our_rows, their_rows))
    require(our.keys() == their.keys(), "the clip-views differ")
    likeness = {
        key: difflib.SequenceMatcher(None, our[key]["caption"].split(), their[key]["caption"].split()).ratio()
        for key in our
    }
    same = [key for key in our if likeness[key] == 1]
    require(same and statistics.fmean(likeness.values()) > 0.7, "the captions differ")
    require(all(abs(our[key]["score"] - their[key]["score"]) < 1e-9 for key in same), "the scores differ")
