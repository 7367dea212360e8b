"""What was set aside, by stage and take. Doing a take again replaces its problems."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from langview.io import Location
from langview.records import Problem
from langview.workspace.files import TakeFiles

SCHEMA = pa.schema([(name, pa.string()) for name in ("take", "view", "stage", "reason")])


class ProblemLog:
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def replace(self, stage: str, take: str, problems: Sequence[Problem]) -> None:
        files = TakeFiles(self._folder / stage)
        if problems:
            files.write(take, pa.Table.from_pylist([problem.model_dump() for problem in problems], SCHEMA))
        else:
            files.delete(take)

    def replace_all(self, stage: str, problems: Iterable[Problem]) -> None:
        """Replace the problems of a stage that is one piece of work over all takes."""
        by_take: dict[str, list[Problem]] = {take: [] for take in self.takes(stage)}
        for problem in problems:
            by_take.setdefault(problem.take, []).append(problem)
        for take, found in by_take.items():
            self.replace(stage, take, found)

    def takes(self, stage: str) -> list[str]:
        """Name the takes that have problems at a stage."""
        return TakeFiles(self._folder / stage).names()

    def read(self, stage: str, take: str) -> list[Problem]:
        table = TakeFiles(self._folder / stage).read(take)
        return [] if table is None else [Problem(**row) for row in table.to_pylist()]

    def forget(self, take: str) -> None:
        for entry in self._folder.entries():
            TakeFiles(entry.location).delete(take)

    def __iter__(self) -> Iterator[Problem]:
        for entry in self._folder.entries():
            for table in TakeFiles(entry.location).tables():
                yield from (Problem(**row) for row in table.to_pylist())
