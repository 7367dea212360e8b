"""The names under which takes were first imported. Models know takes by these, so renaming trains nothing anew."""

from collections.abc import Iterable

from langview.io import Location
from langview.workspace.files import damaged, json_bytes, read_json


class FirstNames:
    def __init__(self, file: Location) -> None:
        self._file = file
        self._renamed: dict[str, str] = read_json(file) or {}
        if not isinstance(self._renamed, dict):
            raise damaged(file)
        self._taken = set(self._renamed.values())

    def of(self, take: str) -> str:
        if take in self._renamed:
            return self._renamed[take]
        while take in self._taken:  # a new take, under the name that another has left
            take += "/"
        return take

    def in_order(self, takes: Iterable[str]) -> list[str]:
        return sorted(takes, key=self.of)

    def move(self, old: str, new: str) -> None:
        self._save({take: first for take, first in self._renamed.items() if take != old} | {new: self.of(old)})

    def forget(self, take: str) -> None:
        if take in self._renamed:
            self._save({other: first for other, first in self._renamed.items() if other != take})

    def _save(self, renamed: dict[str, str]) -> None:
        self._file.write_bytes(json_bytes(renamed))
        self._renamed, self._taken = renamed, set(renamed.values())
