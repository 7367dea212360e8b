"""Measuring passes as they run, and keeping the figures with a run."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextvars import ContextVar

from langview.inference.parcel import Manifest, Replica
from langview.inference.placement import Pass
from langview.workspace import Run
from langview.workspace.runs import PassTime, PoolTime, Timing

_passes: ContextVar[list[PassTime]] = ContextVar("passes")


@contextlib.contextmanager
def recorded(run: Run, stage: str, rest: str, asked: str = "", only_with_passes: bool = False) -> Iterator[None]:
    """Store the time that the block takes, with that of each pass that runs within it."""
    began, passes = time.monotonic(), list[PassTime]()
    token = _passes.set(passes)
    try:
        yield
    finally:
        _passes.reset(token)
    if passes or not only_with_passes:
        run.save_timing(stage, Timing(seconds=time.monotonic() - began, rest=rest, asked=asked, passes=tuple(passes)))


class PassTimer:
    """Adds up what the workers report. Only durations travel, so the nodes' clocks need not agree."""

    def __init__(self, plan: Pass) -> None:
        self._plan = plan
        self._began = time.monotonic()
        self._flowing_since = float("inf")
        self._last = self._began
        self._seconds = defaultdict[str, float](float)
        self._answered = Counter[str]()
        self._replicas = defaultdict[str, set[Replica]](set)

    def see(self, manifest: Manifest) -> Manifest:
        self._last = time.monotonic()
        for part, seconds in manifest.seconds.items():
            self._seconds[part] += seconds
        self._answered.update(manifest.answered)
        for name, replica in manifest.replicas.items():
            self._replicas[name].add(replica)
        worked = sum(seconds for part, seconds in manifest.seconds.items() if part.endswith(("/model", "/write")))
        self._flowing_since = min(self._flowing_since, self._last - worked)
        return manifest

    def stop(self) -> None:
        if not self._answered.total():
            return
        pools = [
            PoolTime(
                name=pool.stage.name,
                key=pool.stage.key,
                slots=len(self._replicas[pool.stage.name]) * pool.stage.resources.concurrency
                if pool.most
                else pool.slots,
                clip_views=self._answered[pool.stage.name],
                load_seconds=self._seconds[f"{pool.stage.name}/load"],
                model_seconds=self._seconds[f"{pool.stage.name}/model"],
                write_seconds=self._seconds[f"{pool.stage.name}/write"],
            )
            for pool in self._plan.pools
        ]
        found = PassTime(
            start_up_seconds=self._flowing_since - self._began,
            working_seconds=self._last - self._flowing_since,
            decoders=self._plan.decoders,
            decode_seconds=self._seconds["decode"],
            decode_cpu_seconds=self._seconds["decode cpu"],
            pools=tuple(pools),
        )
        _passes.get([]).append(found)
