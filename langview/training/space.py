"""Between the settings and a search: a section's values to try, and the settings at a point."""

import functools
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langview.config import Settings, load_settings
from langview.config.train import Choice, Range
from langview.errors import InputError
from langview.training.search import Interval, Point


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

    def as_in(
        self, base: Settings, space: Mapping[str, tuple[Choice, ...] | Range | None], earlier: Mapping[str, Any] | None
    ) -> Settings:
        """Give the searched keys the values that they have in `earlier`, some dumped settings.

        No trial uses those values, but they name the sweep, and a run takes on those of its best trial.
        """
        if earlier is None:
            return base
        values = self.values(base, space)
        return self.settings_at(
            base, {key: functools.reduce(operator.getitem, key.split("."), earlier[self.section]) for key in values}
        )

    def overrides(self, point: Mapping[str, Any]) -> dict[str, Any]:
        return {f"{self.section}.{key}": value for key, value in point.items()}

    def values(
        self, base: Settings, space: Mapping[str, tuple[Choice, ...] | Range | None]
    ) -> dict[str, Sequence[Any] | Interval]:
        """Check every value before any trial starts."""
        values: dict[str, Sequence[Any] | Interval] = {}
        for key, given in space.items():
            if given is None:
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
        if not values:
            raise InputError(f"{self.listed_in}: there is no key to search.")
        return values

    def _checked(self, base: Settings, key: str, value: object) -> Any:
        return functools.reduce(getattr, [self.section, *key.split(".")], self.settings_at(base, {key: value}))


def shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "null" if value is None else str(value)


def logs_name(point: Point, key: str) -> str:
    """Name a trial's folder of logs, which is how TensorBoard lists it."""
    title = re.sub(r"[^\w.,=+-]", "_", ",".join(f"{name}={shown(value)}" for name, value in point.items()))
    return f"{title[:160]}-{key[:6]}"
