"""Counting what the units report as they finish, and stopping a job that cannot succeed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from langview.errors import InputError, RunError
from langview.inference.parcel import Manifest, Replica
from langview.inference.units import Survey
from langview.records import Problem
from langview.runtime.progress import log, progress

RETRIES = 4
"""How often Ray sends a unit again after its worker died."""
_LOADS_ON_A_CLUSTER = 3
_LOADS_OF_A_MODEL_THAT_WORKED = 10
_MOST_LOADS = 40
_FRUITLESS_PASSES = 3


@dataclass
class ExecutionResult:
    computed: dict[str, int]
    """Clip-views answered in this run, by stage."""
    problems: dict[str, list[Problem]] = field(default_factory=dict)
    """By take."""

    def add_problems(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            known = self.problems.setdefault(problem.take, [])
            if problem not in known:  # each pass meets the same unreadable video
                known.append(problem)


class Tally:
    """Follows stages through a pass, and through those that redo what a replica with no model handed back."""

    def __init__(self, names: Sequence[str], todo: Survey, result: ExecutionResult, can_grow: bool = False) -> None:
        self._result = result
        self._watches = [_Watch(name, todo.done[name], todo.left[name], can_grow) for name in names]
        self.bad_nodes: set[str] = set()
        """Those on which a model failed to load."""

    def follow(self, manifests: Iterable[Manifest], todo: Survey, replicas: Mapping[str, int]) -> Survey:
        """Take in a pass over `todo`, begun with so many replicas of each stage. Give what is to be done again."""
        awaited = Counter({key: len(units) for key, units in todo.units.items()})
        again = Survey()
        with progress(", ".join(replicas), todo.left.total(), "clip-views") as advance:
            for manifest in manifests:
                if manifest.fatal is not None:
                    raise (InputError if manifest.fatal_is_input else RunError)(manifest.fatal)
                awaited[manifest.take, manifest.view] -= 1
                self._result.add_problems(manifest.problems)
                for watch in self._watches:
                    answered = manifest.answered.get(watch.name, 0)
                    self._result.computed[watch.name] += answered
                    watch.see(answered, manifest.failures.get(watch.name, []))
                    if watch.name in manifest.unloaded:
                        replica = manifest.replicas[watch.name]
                        self.bad_nodes.add(replica.node)
                        watch.see_failed_load(replica, manifest.unloaded[watch.name], replicas[watch.name])
                if manifest.unloaded:
                    again.units.setdefault((manifest.take, manifest.view), []).append(manifest.position)
                    again.left[next(iter(manifest.unloaded))] += manifest.planned
                else:
                    advance(manifest.planned)
        for (take, view), count in (+awaited).items():
            reason = f"a worker died on each of {RETRIES + 1} tries at {count} unit(s) of work"
            self._result.add_problems([Problem(take=take, view=view, stage="model", reason=reason)])
            for watch in self._watches:
                watch.see(0, [f"{watch.name}: {reason}"])
        for watch in self._watches:
            watch.end_pass()
        for positions in again.units.values():
            positions.sort()
        return again


class _Watch:
    """Tells a model that fails on everything, or loads nowhere, from one that fails on some clips or some nodes."""

    def __init__(self, name: str, done: int, left: int, can_grow: bool) -> None:
        self.name = name
        self._has_worked = done > 0
        # A second run asks only what failed before, so a model that has worked is allowed a long streak.
        self._long_streak = max(256, (done + left) // 50)
        self._streak = 0
        self._cause = ""
        self._allowed_loads = _LOADS_ON_A_CLUSTER if can_grow else 1
        self._failed_loads = Counter[Replica]()
        """In this pass, since the last answer."""
        self._fruitless_passes = 0
        self._load_cause = ""

    def see(self, answered: int, failures: list[str]) -> None:
        if answered:
            self._has_worked, self._allowed_loads, self._fruitless_passes = True, _LOADS_OF_A_MODEL_THAT_WORKED, 0
            self._failed_loads.clear()
        self._streak = 0 if answered else self._streak + len(failures)
        self._cause = failures[-1] if failures else self._cause
        if self._streak >= (self._long_streak if self._has_worked else 32):
            raise self._error()

    def see_failed_load(self, replica: Replica, cause: str, replicas: int) -> None:
        self._failed_loads[replica] += 1
        given_up = sum(count >= self._allowed_loads for count in self._failed_loads.values())
        if given_up >= replicas or self._failed_loads[replica] >= _MOST_LOADS:
            raise RunError(f"{self.name}: {cause}")
        if cause != self._load_cause:
            log.warning("A replica of %s could not load, and its work will be done again: %s", self.name, cause)
        self._load_cause = cause

    def end_pass(self) -> None:
        if self._streak and not self._has_worked:
            raise self._error()
        self._fruitless_passes += bool(self._failed_loads)
        self._failed_loads.clear()
        if self._fruitless_passes >= min(self._allowed_loads, _FRUITLESS_PASSES):
            raise RunError(f"{self.name}: {self._load_cause}")

    def _error(self) -> RunError:
        return RunError(f"{self.name} failed on {self._streak} clip-view(s) in a row. The last time, {self._cause}")
