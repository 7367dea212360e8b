"""The search space of a sweep, the grid and Optuna that pick points in it, and the record of how each trial did."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel

from langview.config import Settings, load_settings
from langview.config.sweep import Choice, Range
from langview.errors import InputError
from langview.io import Location
from langview.training.checkpoints import History
from langview.training.resources import Resources
from langview.training.spec import TrainSpec
from langview.workspace.files import json_bytes, read_json
from langview.workspace.settings import Change

Point: TypeAlias = dict[str, Any]
"""A value for each searched key."""

SEED = "seed"
PROPOSALS = 16
"""The settings that Optuna tries, unless `sweep.trials` says otherwise."""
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
    status: Literal["unfinished", "finished", "stopped", "failed", "skipped"] = "unfinished"
    metrics: list[float] = []
    """After each epoch, that of the weights kept so far. Higher is better."""
    failure: str | None = None

    @property
    def is_settled(self) -> bool:
        """A failure is tried again by the next call."""
        return self.status in ("finished", "stopped")


@dataclass(frozen=True)
class TrialPlan:
    """How to run a trial at any point."""

    spec_at: Callable[[Point], TrainSpec[Any]]
    metric: str
    """A column of the history, higher being better."""
    resources: Resources
    retries: int


@dataclass(frozen=True)
class TuneJob:
    """What is left of a sweep, for Ray Tune to run."""

    plan: TrialPlan
    next_point: Callable[[Sequence[Trial]], Point | None]
    """Given the trials so far, the next to try, or None if there is no other."""
    trials: int
    grace_epochs: int | None
    on_epoch: Callable[[Trial, History], None]
    on_change: Callable[[Trial], None]
    """Called when a trial is added, and when it ends."""


def read_trials(file: Location) -> list[Trial]:
    return [Trial.model_validate(trial) for trial in read_json(file) or []]


def write_trials(file: Location, trials: Sequence[Trial]) -> None:
    file.write_bytes(json_bytes([trial.model_dump() for trial in trials]))


def covers(values: Sequence[Any] | Interval, others: Sequence[Any] | Interval) -> bool:
    """Say whether all of `others` are among `values`."""
    if not isinstance(values, Interval):
        return not isinstance(others, Interval) and all(value in values for value in others)
    ends = (others.low, others.high) if isinstance(others, Interval) else others
    return all(value is not None and values.low <= value <= values.high for value in ends)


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


@dataclass(frozen=True)
class Searched:
    """The section whose keys a sweep changes."""

    section: str
    listed_in: str
    """The setting that holds the space."""
    shared_keys: Collection[str]
    shared: str
    """What those keys settle, which is the same for all trials."""

    def settings_at(self, base: Settings, point: Point) -> Settings:
        try:
            return load_settings(base, self.overrides(point))
        except InputError as error:
            raise InputError(f"{self.listed_in}: {str(error).removeprefix('--set: ')}") from None

    def as_in(self, base: Settings, earlier: Settings | None) -> Settings:
        """Give the keys in which trials differ the values that they have in `earlier`.

        No trial uses those values, but they name the sweep, and a run takes on those of its best trial.
        """
        if earlier is None:
            return base
        keys = [*self.values(base, self.space_of(base)), *[SEED] * bool(self.named_seeds(base))]
        return self.settings_at(base, {key: self.value_of(earlier, key) for key in keys})

    def space_of(self, settings: Settings) -> Mapping[str, tuple[Choice, ...] | Range | None]:
        space: Mapping[str, Any] = functools.reduce(getattr, self.listed_in.split("."), settings)  # type: ignore[arg-type]
        return space

    def with_space(self, settings: Settings, space: Mapping[str, Any]) -> Settings:
        section, _, name = self.listed_in.partition(".")
        return settings.model_copy(update={section: getattr(settings, section).model_copy(update={name: space})})

    def value_of(self, settings: Settings, key: str) -> Any:
        node: Any = getattr(settings, self.section)
        for part in key.split("."):
            node = node.get(part) if isinstance(node, Mapping) else getattr(node, part)
        return node

    def named_seeds(self, settings: Settings) -> tuple[int, ...]:
        """Give `sweep.seeds`. A seed is no setting to choose, so those in the space are repeats too."""
        given = settings.sweep.seeds or self.space_of(settings).get(SEED) or ()
        if isinstance(given, Range):
            raise InputError(f"{self.listed_in}: a seed is not searched. List some in `sweep.seeds`.")
        return tuple(dict.fromkeys(self._checked(settings, SEED, seed) for seed in given))

    def seeds(self, settings: Settings) -> tuple[int, ...]:
        return self.named_seeds(settings) or (self.value_of(settings, SEED),)

    def overrides(self, point: Mapping[str, Any]) -> dict[str, Any]:
        return {f"{self.section}.{key}": value for key, value in point.items()}

    def values(
        self, base: Settings, space: Mapping[str, tuple[Choice, ...] | Range | None]
    ) -> dict[str, Sequence[Any] | Interval]:
        """Check every value before any trial starts."""
        values: dict[str, Sequence[Any] | Interval] = {}
        for key, given in space.items():
            if given is None or key == SEED:
                continue
            if key in self.shared_keys:
                raise InputError(f"{self.listed_in}: `{key}` cannot be searched. All trials share their {self.shared}.")
            if not given:
                raise InputError(f"{self.listed_in}: `{key}` has no values. List some, or take the key out with null.")
            if not isinstance(given, Range):
                values[key] = list(dict.fromkeys(self._checked(base, key, value) for value in given))
            elif base.sweep.search != "optuna" or key.startswith("encoder."):
                raise InputError(
                    f"{self.listed_in}: `{key}` needs a list. A range is for `sweep.search=optuna`, and no encoder."
                )
            else:
                low, high = self._checked(base, key, given.low), self._checked(base, key, given.high)
                values[key] = Interval(low, high, given.log, whole=isinstance(low, int))
        if not values and not self.named_seeds(base):
            raise InputError(f"{self.listed_in}: there is no key to search.")
        return values

    def _checked(self, base: Settings, key: str, value: object) -> Any:
        return self.value_of(self.settings_at(base, {key: value}), key)


def unsearched(changes: Sequence[Change], searched: Collection[str]) -> list[Change]:
    """Leave out the changes to the searched keys, and to what lies below them."""
    return [change for change in changes if not any(f"{change.key}.".startswith(f"{key}.") for key in searched)]


def shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "null" if value is None else str(value)


def logs_name(point: Point, key: str) -> str:
    """Name a trial's folder of logs, which is how TensorBoard lists it."""
    title = re.sub(r"[^\w.,=+-]", "_", ",".join(f"{name}={shown(value)}" for name, value in point.items()))
    return f"{title[:160]}-{key[:6]}"
