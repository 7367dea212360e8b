"""The driver's peak memory with 65,000 and 650,000 clips x 5 views x 3 captioners. `python -m benchmarks.driver_memory`

`plan` starts a job with everything to do, and stops it once answers flow. `resume` finds every answer stored
(as random numbers), so it checks, scores and aggregates. `again` finds the labels up to date. Linux only.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import large_dataset
from langview import runtime
from langview.config import load_settings
from langview.labeling.scorers import make_scorer
from langview.models.captioners.engines import output_key, resolve
from langview.workspace import Workspace
from tests.support import standin


def watch(driver: subprocess.Popen[bytes], enough: Callable[[], bool] = lambda: False) -> dict[str, float]:
    began, peak_kib = time.monotonic(), 0
    while driver.poll() is None and not enough():
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{driver.pid}/status").read_text()
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.1)
    assert driver.poll() in (None, 0)
    driver.terminate()
    driver.wait()
    return {"peak_mb": round(peak_kib * 1024 / 1e6), "seconds": round(time.monotonic() - began)}


def store_every_answer(workspace: Workspace, config: Path) -> None:
    settings = load_settings(config)
    scorer = make_scorer(workspace, settings.label)
    resolved = [
        resolve(captioner, settings.label, workspace, runtime.current_hardware()) for captioner in settings.captioners
    ]
    stores = [workspace.outputs(output_key(captioner)) for captioner in resolved]
    generator = np.random.default_rng(0)
    for take in workspace.takes():
        asked = zip(take.clips, scorer.queries(take), strict=True)
        questions = [(*clip.span, query) for clip, queries in asked for query in queries]
        for index, view in enumerate(take.views):
            part = stores[0].part(view.key, 0, "whole")
            part = part.parent / "all-whole.parquet"
            stores[0].write(part, dict(zip(questions, (-generator.random(len(questions))).tolist(), strict=True)))
            # The other captioners give the same numbers to other views, which saves writing them.
            for shift, store in enumerate(stores[1:], 1):
                link = store.folder / take.views[index - shift].key / part.name
                link.parent.make_dir()
                os.link(part.uri, link.uri)


def measure(takes: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workspace = large_dataset.write_workspace(folder, takes, pixels=64)
        config = large_dataset.write_config(folder, frames=1, size=32)
        plan = watch(
            large_dataset.start_label(folder), lambda: len(standin.lines(folder / "control", "answers")) > 10_000
        )
        shutil.rmtree(folder / "work" / "outputs")
        store_every_answer(workspace, config)
        resume = watch(driver := large_dataset.start_label(folder))
        result = json.loads(driver.communicate()[0])
        assert result["labelled"] == takes * large_dataset.CLIPS_PER_TAKE, result
        return {
            "clips": result["labelled"],
            "plan": plan,
            "resume": resume,
            "again": watch(large_dataset.start_label(folder)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--takes", type=int, nargs="+", default=[504, 5040])
    for takes in parser.parse_args().takes:
        print(json.dumps(measure(takes)), flush=True)


if __name__ == "__main__":
    main()
