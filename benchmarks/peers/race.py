"""Running ours and its peers in turn, and the ratio of their times."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Runner = Callable[[], tuple[float, Any]]
"""Does the work, and gives the seconds that count and the result."""


class Unavailable(Exception):
    """The benchmark cannot run on this machine."""


class Disagreement(Exception):
    """The two sides did not do the same work, so their times mean nothing."""


@dataclass(frozen=True)
class Race:
    work: str
    ours: Runner
    peers: Mapping[str, Runner]
    """Of several, the fastest counts."""
    check: Callable[[Any, Any], None]
    """Takes our result and a peer's, and raises Disagreement."""
    repeats: int = 5


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> Runner:
    def run() -> tuple[float, Any]:
        began = clock()
        result = work()
        return clock() - began, result

    return run


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Disagreement(otherwise)


def run(race: Race, repeats: int | None = None) -> dict[str, Any]:
    """The order is reversed in every other repeat, so that neither side always meets a warm machine."""
    runners = [("ours", race.ours), *race.peers.items()]
    seconds: dict[str, list[float]] = {name: [] for name, _ in runners}
    for repeat in range(repeats or race.repeats):
        results = {}
        for name, runner in runners[:: -1 if repeat % 2 else 1]:
            took, results[name] = runner()
            seconds[name].append(took)
        for name in race.peers:
            try:
                race.check(results["ours"], results[name])
            except Disagreement as error:
                raise Disagreement(f"{name}: {error}") from None
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    best = min(race.peers, key=medians.__getitem__)
    ratios = [theirs / ours for theirs, ours in zip(seconds[best], seconds["ours"], strict=True)]
    spread = {"ratio": statistics.median(ratios), "low": min(ratios), "high": max(ratios), "repeats": len(ratios)}
    return spread | {"peer": best, "seconds": medians, "work": race.work}
