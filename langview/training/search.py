"""Which settings a sweep tries, and its record of how each did."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel

from langview.io import Location
from langview.workspace.files import json_bytes, read_json

Point: TypeAlias = dict[str, Any]
"""A value for each searched key."""

_TRIES_FOR_A_NEW_POINT = 200


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Space:
    values: Mapping[str, Sequence[Any] | Interval]
    identity: Callable[[Point], Hashable]
    """Equal for points that would train alike. Only one of them is tried."""


class Trial(BaseModel):
    point: Point
    status: Literal["unfinished", "finished", "stopped", "failed"] = "unfinished"
    metrics: list[float] = []
    """After each epoch, that of the weights kept so far. Higher is better."""
    failure: str | None = None

    @property
    def is_settled(self) -> bool:
        """A failure is tried again by the next call."""
        return self.status in ("finished", "stopped")


def read_trials(file: Location) -> list[Trial]:
    return [Trial.model_validate(trial) for trial in read_json(file) or []]


def write_trials(file: Location, trials: Sequence[Trial]) -> None:
    file.write_bytes(json_bytes([trial.model_dump() for trial in trials]))


def grid(space: Space, limit: int | None = None) -> list[Point]:
    """List the distinct points. Each next one has the least-tried values, so that a part of the grid still spans it."""
    lists = {key: values for key, values in space.values.items() if not isinstance(values, Interval)}
    distinct: dict[Hashable, Point] = {}
    for values in itertools.product(*lists.values()):
        point = dict(zip(lists, values, strict=True))
        distinct.setdefault(space.identity(point), point)
    left, uses, chosen = list(distinct.values()), Counter[tuple[str, Any]](), []
    for _ in range(min(len(left), limit or len(left))):
        chosen.append(left.pop(min(range(len(left)), key=lambda at: sum(uses[item] for item in left[at].items()))))
        uses.update(chosen[-1].items())
    return chosen


def propose(space: Space, trials: Sequence[Trial], seed: int) -> Point | None:
    """Ask Optuna for a point unlike those of `trials`, or give None where it finds none.

    The study is built anew from the record each time, so there is no other state to keep for a resume.
    """
    import optuna
    from optuna import distributions

    def distribution(values: Sequence[Any] | Interval) -> distributions.BaseDistribution:
        if not isinstance(values, Interval):
            return distributions.CategoricalDistribution(values)
        if values.whole:
            return distributions.IntDistribution(int(values.low), int(values.high), values.log)
        return distributions.FloatDistribution(values.low, values.high, values.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges = {key: distribution(values) for key, values in space.values.items()}
    seed += len(trials)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=seed))
    for trial in trials:
        if trial.is_settled:
            study.add_trial(optuna.create_trial(params=trial.point, distributions=ranges, value=trial.metrics[-1]))
    tried = {space.identity(trial.point) for trial in trials}
    for attempt in range(_TRIES_FOR_A_NEW_POINT):
        if attempt == 10:  # it keeps coming back to its favourite
            study.sampler = optuna.samplers.RandomSampler(seed)
        point = study.ask(ranges).params
        if space.identity(point) not in tried:
            return point
    return None
