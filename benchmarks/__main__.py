"""Run LangView and its peers side by side. A ratio above 1 means that LangView is faster."""

import argparse
import contextlib
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

from langview.runtime.environment import LOOPBACK_ONLY, send_no_reports, use_threads

# Each benchmark's module in `peers`, and its target.
BENCHMARKS = {
    "frames": ("frames", 3.5),
    "frames_limit": ("frames", 0.65),
    "frames_sparse": ("frames", 1.0),
    "cider": ("cider", 25),
    "feed": ("pipeline", 0.9),
    "episodes": ("pipeline", 0.7),
    "engine": ("pipeline", 0.9),
    "label": ("scripts", 1.3),
    "ray_data_llm": ("scripts", 1.0),
    "first_result": ("release", 3.0),
}
ON_A_GPU = ("gpu_peak", "gpu_engine")
_ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    given = _arguments()
    send_no_reports()
    os.environ.update(LOOPBACK_ONLY)
    use_threads(1)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    from benchmarks.peers import race
    from benchmarks.peers.inputs import Inputs

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(given.take, given.narrations, Path(scratch), given.clip_views, given.as_is, given.config)
        if on_a_gpu := [name for name in ON_A_GPU if {name, "gpu"} & set(given.names)]:
            for name, result in _on_a_gpu(on_a_gpu, inputs.folder(), given.captioner).items():
                results[name] = result
                print(_line(name, result), file=sys.stderr if given.json else sys.stdout, flush=True)
        for name in filter(BENCHMARKS.__contains__, given.names or BENCHMARKS):
            module, target = BENCHMARKS[name]
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    prepare = getattr(importlib.import_module(f"benchmarks.peers.{module}"), name)
                    results[name] = race.run(prepare(inputs), given.repeats) | {"target": target}
            except race.Unavailable as error:
                results[name] = {"ratio": None, "skipped": str(error)}
            except race.Disagreement as error:
                results[name] = {"ratio": None, "failed": str(error)}
            print(_line(name, results[name]), file=sys.stderr if given.json else sys.stdout, flush=True)
    if given.json:
        print(json.dumps(results))
    return int(any("failed" in result for result in results.values()))


def _on_a_gpu(names: list[str], scratch: Path, captioner: str) -> dict[str, dict]:
    """One run gives both ratios."""
    from benchmarks.gpu import suite
    from benchmarks.peers.race import Unavailable

    try:
        with contextlib.redirect_stdout(sys.stderr):
            found = suite.run(scratch, captioner)
    except Unavailable as error:
        return {name: {"ratio": None, "skipped": str(error)} for name in names}
    return {name: found[name] for name in names}


def _arguments() -> argparse.Namespace:
    data = Path(os.environ.get("LANGVIEW_SAMPLE_DATA") or _ROOT.parent / "shared" / "data")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = [*BENCHMARKS, *ON_A_GPU, "gpu"]
    about = f"{', '.join(known)}. `gpu` is both of the GPU's; with no name, all the others run"
    parser.add_argument("names", nargs="*", metavar="NAME", help=about)
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--repeats", type=int, help="3 or 5, by the benchmark, unless given")
    parser.add_argument("--take", type=Path, default=data / "footage" / "desk", help="the folder of a narrated take")
    parser.add_argument("--as-is", action="store_true", help="do not encode its views as Ego-Exo4D's first")
    parser.add_argument("--narrations", type=Path, default=data / "ego_exo4d_scores" / "clips.parquet")
    parser.add_argument("--clip-views", type=int, default=48, help="how many a real model is given")
    parser.add_argument("--config", default="cpu", help="the settings whose first captioner `engine` runs")
    parser.add_argument("--captioner", default="qwen3-vl", help="the presets' captioner whose sizes `gpu` takes")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    if given.repeats is not None and given.repeats < 1:
        parser.error("--repeats must be at least 1")
    return given


def _line(name: str, result: dict) -> str:
    if result["ratio"] is None:
        return f"{name:14} " + (
            f"skipped: {result['skipped']}" if "skipped" in result else f"FAILED: {result['failed']}"
        )
    if result["target"] is None:
        return f"{name:14} {result['ratio']:.2f}. {result['work']}"
    verdict = "met" if result["ratio"] >= result["target"] else "missed"
    if name in ON_A_GPU:
        return f"{name:14} {result['ratio']:.2f}, target {result['target']:g} {verdict}. {result['work']}"
    times = ", ".join(f"{side} {seconds:.2f} s" for side, seconds in result["seconds"].items())
    spread = f"{result['low']:.2f}-{result['high']:.2f} in {result['repeats']}"
    return (
        f"{name:14} {result['ratio']:.2f} ({spread}), target {result['target']:g} {verdict}. {result['work']}: {times}"
    )


if __name__ == "__main__":
    sys.exit(main())
