"""Dataset-wide statistics, frozen when first used so that a new take changes no old result."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from langview.io import Location
from langview.workspace.files import damaged, json_bytes, parquet_bytes, read_json, read_parquet
from langview.workspace.take_files import TakeFiles


class Frozen:
    """Where two jobs freeze the same thing at once, the first to finish decides for both."""

    def __init__(self, folder: Location, keep: bool = True) -> None:
        self._folder = folder
        self._keep = keep

    def trial(self) -> "Frozen":
        """Give the same statistics for a dry run: what is not frozen yet is computed, and not kept."""
        return Frozen(self._folder, keep=False)

    def value(self, name: str, compute: Callable[[], Any]) -> Any:
        """Give a JSON value, computing it if this is its first use."""
        location = self._folder / f"{name}.json"
        if (stored := read_json(location)) is None:
            stored = json.loads(self._create(location, json_bytes({"value": compute()})))
        return _value_in(location, stored)

    def peek(self, name: str) -> Any:
        """Give a JSON value, or None where it has not been used yet."""
        location = self._folder / f"{name}.json"
        return None if (stored := read_json(location)) is None else _value_in(location, stored)

    def table(self, name: str, compute: Callable[[], pa.Table]) -> pa.Table:
        """Give a table, computing it if this is its first use."""
        location = self._folder / f"{name}.parquet"
        try:
            return read_parquet(location)
        except FileNotFoundError:
            return read_parquet(location, self._create(location, parquet_bytes(compute())))

    def has_table(self, name: str) -> bool:
        return (self._folder / f"{name}.parquet").exists()

    def of_take(self, name: str, take: str) -> pa.Table | None:
        return TakeFiles(self._folder / name).read(take)

    def keep_for_take(self, name: str, take: str, table: pa.Table) -> None:
        if self._keep:
            TakeFiles(self._folder / name).write(take, table)

    def thaw(self, name: str) -> None:
        """Forget a value, or a whole group such as `label` for all names that begin with `label/`."""
        for ending in ("json", "parquet"):
            (self._folder / f"{name}.{ending}").delete()
        (self._folder / name).delete_tree()

    def _create(self, location: Location, data: bytes) -> bytes:
        return location.create(data) if self._keep else data


def _value_in(location: Location, stored: Any) -> Any:
    if not isinstance(stored, dict) or "value" not in stored:
        raise damaged(location)
    return stored["value"]
