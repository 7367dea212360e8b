"""A named experiment: its settings, labels, selector and selections, with its problems and timings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from langview.errors import InputError
from langview.io import Location
from langview.records import Problem, Record
from langview.workspace.files import damaged, json_bytes, read_json
from langview.workspace.results import TakeLabels, TakeSelections
from langview.workspace.take_files import TakeFiles, packing

_TRIAL = "+trial"
_NAME = re.compile(r"\w[\w.+=-]{0,99}(\+trial)?")
PROBLEM_SCHEMA = pa.schema([(name, pa.string()) for name in ("take", "view", "stage", "reason")])


class ProblemLog:
    """What was skipped, by stage and take. Doing a take again replaces its problems."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def replace(self, stage: str, take: str, problems: Sequence[Problem]) -> None:
        files = TakeFiles(self._folder / stage)
        if problems:
            files.write(take, pa.Table.from_pylist([problem.model_dump() for problem in problems], PROBLEM_SCHEMA))
        else:
            files.delete(take)

    def replace_all(self, stage: str, problems: Iterable[Problem]) -> None:
        """Replace the problems of a stage that is one piece of work over all takes."""
        by_take: dict[str, list[Problem]] = {take: [] for take in self.takes(stage)}
        for problem in problems:
            by_take.setdefault(problem.take, []).append(problem)
        self.replace_many(stage, by_take)

    def replace_many(self, stage: str, by_take: Mapping[str, Sequence[Problem]]) -> None:
        known = set(self.takes(stage))
        with packing(len(by_take)):
            for take, found in by_take.items():
                if found or take in known:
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


class PoolTime(Record):
    """One model's replicas. Their seconds are summed."""

    name: str
    key: str
    slots: int
    """How many units they could work on at once."""
    clip_views: int
    load_seconds: float
    model_seconds: float
    write_seconds: float


class PassTime(Record):
    """One pipeline: a decode, and the models behind it. The decoders' seconds are summed."""

    start_up_seconds: float
    """Until work flowed: Ray, its actors, and loading the weights."""
    working_seconds: float
    decoders: int
    decode_seconds: float
    decode_cpu_seconds: float
    pools: tuple[PoolTime, ...]


class Timing(Record):
    """Where a stage's time went, the last time that it had work to do."""

    seconds: float
    rest: str
    """What the time outside the passes was spent on."""
    asked: str = ""
    """The kind of question put to the models. A rate holds only for the same kind."""
    passes: tuple[PassTime, ...] = ()


class Run:
    def __init__(self, runs: Location, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a run: use up to 100 letters, digits and the signs _ . + = -")
        self.name = name
        self.folder = runs / name
        self.selector = self.folder / "selector"
        self.report = self.folder / "report.html"
        self.problems = ProblemLog(self.folder / "problems")
        self.label_files = TakeFiles(self.folder / "labels")
        self.selection_files = TakeFiles(self.folder / "selections")

    @property
    def is_trial(self) -> bool:
        """Whether this run holds the trials that stand beside another. Each may replace the last."""
        return self.name.endswith(_TRIAL)

    @property
    def trial(self) -> "Run":
        return self if self.is_trial else Run(self.folder.parent, self.name + _TRIAL)

    @property
    def tried(self) -> "Run":
        """The run beside which this one stands, or itself."""
        return Run(self.folder.parent, self.name.removesuffix(_TRIAL))

    def settings(self, stage: str) -> dict[str, Any] | None:
        """Give the resolved settings with which a stage last ran, or None where it never has."""
        stored: dict[str, Any] | None = read_json(self.folder / f"{stage}.json")
        return stored

    def save_settings(self, stage: str, settings: dict[str, Any]) -> None:
        (self.folder / f"{stage}.json").write_bytes(json_bytes(settings))

    def timings(self) -> dict[str, Timing]:
        """Give, by stage, where the time went."""
        found = {}
        for file in (entry.location for entry in (self.folder / "timings").entries()):
            if file.suffix == ".json":
                try:
                    found[file.stem] = Timing.model_validate(read_json(file))
                except ValidationError as error:
                    raise damaged(file) from error
        return found

    def save_timing(self, stage: str, timing: Timing) -> None:
        (self.folder / "timings" / f"{stage}.json").write_bytes(json_bytes(timing.model_dump(mode="json")))

    def labels(self, take: str) -> TakeLabels | None:
        table = self.label_files.read(take)
        return None if table is None else TakeLabels.from_table(table)

    def save_labels(self, labels: TakeLabels) -> None:
        self.label_files.write(labels.take, *labels.to_table())

    def selections(self, take: str) -> TakeSelections | None:
        table = self.selection_files.read(take)
        return None if table is None else TakeSelections.from_table(table)

    def save_selections(self, selections: TakeSelections) -> None:
        self.selection_files.write(selections.take, *selections.to_table())

    def forget(self, take: str) -> None:
        self.label_files.delete(take)
        self.selection_files.delete(take)
        self.problems.forget(take)
