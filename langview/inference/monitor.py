"""Following a pass by what its units report: counting, timing, and stopping a job that cannot succeed."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from langview.errors import InputError, RunError
from langview.inference.blocks import Replica, UnitReport
from langview.inference.placement import Pass
from langview.inference.units import Backlog
from langview.records import Problem
from langview.runtime.progress import log, progress
from langview.workspace import Run
from langview.workspace.runs import PassTime, PoolTime, Timing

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

    def add(self, later: "ExecutionResult") -> None:
        """Take in the result of other stages."""
        self.computed |= later.computed
        for problems in later.problems.values():
            self.add_problems(problems)

    def add_problems(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            known = self.problems.setdefault(problem.take, [])
            if problem not in known:  # each pass meets the same unreadable video
                known.append(problem)


class PassMonitor:
    """Follows stages through a pass, and through those that redo what a replica with no model handed back."""

    def __init__(self, names: Sequence[str], todo: Backlog, result: ExecutionResult, can_grow: bool = False) -> None:
        self._result = result
        self._breakers = [_CircuitBreaker(name, todo.done[name], todo.left[name], can_grow) for name in names]
        self.bad_nodes: set[str] = set()
        """Those on which a model failed to load."""

    def follow(self, reports: Iterable[UnitReport], todo: Backlog, replicas: Mapping[str, int]) -> Backlog:
        """Take in a pass over `todo`, begun with so many replicas of each stage. Give what is to be done again."""
        awaited = {name: set(positions) for name, positions in todo.units.items()}
        again = Backlog()
        with progress(", ".join(replicas), todo.left.total(), "clip-views") as advance:
            for report in reports:
                if report.fatal is not None:
                    raise (InputError if report.fatal_is_input else RunError)(report.fatal)
                awaited[report.take, report.view].discard(report.position)
                self._result.add_problems(report.problems)
                for breaker in self._breakers:
                    answered = report.answered.get(breaker.name, 0)
                    self._result.computed[breaker.name] += answered
                    breaker.see(answered, report.failures.get(breaker.name, []))
                    if breaker.name in report.unloaded:
                        replica = report.replicas[breaker.name]
                        self.bad_nodes.add(replica.node)
                        breaker.see_failed_load(replica, report.unloaded[breaker.name], replicas[breaker.name])
                if report.unloaded:
                    again.units.setdefault((report.take, report.view), []).append(report.position)
                    again.left[next(iter(report.unloaded))] += report.planned
                else:
                    advance(report.planned)
        for (take, view), lost in ((name, positions) for name, positions in awaited.items() if positions):
            if not todo.one_by_one:
                again.units.setdefault((take, view), []).extend(lost)
                again.left[self._breakers[-1].name] += len(lost)
                again.one_by_one = True
                continue
            reason = f"a worker died on every try at {len(lost)} unit(s) of work"
            self._result.add_problems([Problem(take=take, view=view, stage="model", reason=reason)])
            for breaker in self._breakers:
                breaker.see(0, [f"{breaker.name}: {reason}"])
        for breaker in self._breakers:
            breaker.end_pass()
        for positions in again.units.values():
            positions.sort()
        return again


class _CircuitBreaker:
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


_passes: ContextVar[list[PassTime]] = ContextVar("passes")


@contextlib.contextmanager
def record_timing(run: Run, stage: str, rest: str, asked: str = "", only_with_passes: bool = False) -> Iterator[None]:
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

    def see(self, report: UnitReport) -> UnitReport:
        self._last = time.monotonic()
        for part, seconds in report.seconds.items():
            self._seconds[part] += seconds
        self._answered.update(report.answered)
        for name, replica in report.replicas.items():
            self._replicas[name].add(replica)
        worked = sum(seconds for part, seconds in report.seconds.items() if part.endswith(("/model", "/write")))
        self._flowing_since = min(self._flowing_since, self._last - worked)
        return report

    def stop(self, replicas_each: int = 1) -> None:
        """Keep the figures. A process that had the CPUs of several replicas counts as so many, for later estimates."""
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
                model_seconds=self._seconds[f"{pool.stage.name}/model"] * replicas_each,
                write_seconds=self._seconds[f"{pool.stage.name}/write"] * replicas_each,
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
