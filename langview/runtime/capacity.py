"""Asking a cluster for room, and waiting for it.

The request is a placement group that is pending. An autoscaler answers it with nodes, and unlike
`request_resources` it is not overwritten by Ray Data.
"""

import math
import os
import time
from dataclasses import dataclass
from typing import Any, Self

from langview import runtime
from langview.errors import InputError, RunError
from langview.runtime.hardware import Hardware
from langview.runtime.progress import duration, log

POLL_SECONDS = 1.0
_PATIENCE = "LANGVIEW_CLUSTER_PATIENCE_SECONDS"
_PATIENCE_SECONDS = 1800  # a cloud's GPU machine takes some ten minutes to start and to pull the image
_QUIET_SECONDS = 3.0
_SECONDS_BETWEEN_NOTICES = 60.0
_LEAST_CPUS = 0.01


@dataclass(frozen=True)
class Bundle:
    """What one worker needs, on one node."""

    gpus: float = 0.0
    cpus: float = _LEAST_CPUS

    def places(self, hardware: Hardware) -> int:
        """Count the bundles that the nodes could hold if they were idle."""
        shares = [(node.cpus / self.cpus, node.gpus / self.gpus if self.gpus else math.inf) for node in hardware.nodes]
        return sum(math.floor(min(share) + 1e-9) for share in shares)

    def __str__(self) -> str:
        cpus = f"{math.ceil(self.cpus)} CPU(s)"
        return f"{self.gpus:g} GPU(s){f' and {cpus}' if self.cpus > 1 else ''}" if self.gpus else cpus


class Reservation:
    """Bundles that are asked for, and held once they are granted, until the block ends."""

    def __init__(self, bundle: Bundle) -> None:
        self._amounts = {"CPU": bundle.cpus} | ({"GPU": bundle.gpus} if bundle.gpus else {})
        self._groups: list[Any] = []
        self._ready: list[Any] = []

    def ask(self, count: int) -> None:
        """Raise the request to `count` bundles."""
        from ray.util.placement_group import placement_group

        while len(self._groups) < count:
            self._groups.append(placement_group([self._amounts]))
            self._ready.append(self._groups[-1].ready())

    def granted(self, seconds: float = 0.0) -> int:
        """Count the bundles that are granted, after waiting this long for all."""
        import ray

        return len(ray.wait(self._ready, num_returns=len(self._ready), timeout=seconds)[0]) if self._ready else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        from ray.util.placement_group import remove_placement_group

        for group in self._groups:
            remove_placement_group(group)


class CapacityWait:
    """Says what a job is waiting for, and ends it where that does not come."""

    def __init__(self, purpose: str, bundle: Bundle, count: int = 1) -> None:
        self._wanted = f"{f'{count} workers of ' if count > 1 else ''}{bundle} {purpose}"
        self._bundle, self._count = bundle, count
        self._seconds = patience_seconds()
        self._since: float | None = None
        self._next_notice = self._next_look = 0.0

    def lacking(self) -> None:
        """Note that the room is still not there."""
        now = time.monotonic()
        if self._since is None:
            self._since, self._next_notice = now, now + min(_QUIET_SECONDS, self._seconds / 2)
        if now - self._since >= self._seconds:
            raise RunError(
                f"waited {duration(self._seconds)} for {self._wanted}, in vain. {self._cause()} "
                f"Finished work is kept. {_PATIENCE} sets the wait."
            )
        if now >= self._next_notice:
            self._next_notice = now + _SECONDS_BETWEEN_NOTICES
            left = duration(self._since + self._seconds - now)
            log.info(
                "Waiting for %s, for up to %s. The cluster has %s.", self._wanted, left, runtime.current_hardware()
            )

    def watch(self) -> None:
        """Call this often while work runs: it waits, as above, while too many nodes have left."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + POLL_SECONDS
        if self._bundle.places(runtime.current_hardware()) < self._count:
            self.lacking()
        else:
            self._since = None

    def _cause(self) -> str:
        hardware = runtime.current_hardware()
        if self._bundle.places(hardware) >= self._count:
            return f"The cluster has {hardware}, but other work holds them."
        if hardware.autoscales:
            return (
                f"The cluster still has {hardware}: it has no such node type, is at its largest, or the cloud has "
                "no quota or capacity (`ray status` shows which)."
            )
        return f"The cluster has {hardware}, and no node joined it."


def wait_for(purpose: str, bundle: Bundle, count: int = 1) -> Hardware:
    """Ask for `count` bundles, and give the hardware once they are free. What cannot grow is given at once."""
    hardware = runtime.current_hardware()
    if not hardware.can_grow:
        return hardware
    patience = CapacityWait(purpose, bundle, count)
    with Reservation(bundle) as reservation:
        reservation.ask(count)
        while reservation.granted(POLL_SECONDS) < count:
            patience.lacking()
    return runtime.current_hardware()


def patience_seconds() -> float:
    text = os.environ.get(_PATIENCE) or str(_PATIENCE_SECONDS)
    if not text.strip().isdecimal():
        raise InputError(f"{_PATIENCE} is {text!r}, but it must be a whole number of seconds.")
    return float(text)
