"""An epoch from the token cache against one that encodes, in one process. `python -m benchmarks.token_cache DIR`"""

import json
import tempfile
import time
from pathlib import Path

from benchmarks import selector_rig
from langview.training.devices import choose_device
from langview.training.loop import train
from langview.training.worker import Worker

TAKES = "take[01]?"


def epoch_seconds(workspace, *, encodes: bool) -> float:
    """Time one pass with its validation and its checkpoint. No token is in memory beforehand but one take's."""
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {"epochs": 1, "min_epoch_steps": 1, "start": "scratch", "encoder.learn": encodes}
        job = selector_rig.job_here(workspace, "main", overrides, Path(scratch), TAKES)
        selector_rig.encode(job)
        device = choose_device()
        task = job.task(Worker(), device)
        if encodes:  # the same frozen encoder: a backward pass through it would flatter the cache
            task.network.encoder.requires_grad_(False)
            task.network.encoder.train = lambda mode: None  # in training mode it would keep notes for that pass
            task.calibrate = lambda batch: None  # it would encode one batch twice
        began = time.perf_counter()
        train(lambda *_: task, job.config, job.checkpoint, job.logs, Worker())
        return time.perf_counter() - began


def main() -> None:
    workspace = selector_rig.prepare(selector_rig.folder_from_arguments(__doc__))
    epoch_seconds(workspace, encodes=False)  # torch imports much on its first step
    cached, encoding = (epoch_seconds(workspace, encodes=encodes) for encodes in (False, True))
    print(json.dumps({"cached_seconds": cached, "encoding_seconds": encoding, "ratio": encoding / cached}, indent=2))


if __name__ == "__main__":
    main()
