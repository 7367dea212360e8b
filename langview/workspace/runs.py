"""A named experiment: its settings, labels, selector and selections."""

import re
from typing import Any

from pydantic import ValidationError

from langview.errors import InputError
from langview.io import Location
from langview.workspace.files import TakeFiles, damaged, json_bytes, read_json
from langview.workspace.problems import ProblemLog
from langview.workspace.results import TakeLabels, TakeSelections
from langview.workspace.timings import Timing

_TRIAL = "+trial"
_NAME = re.compile(r"\w[\w.+=-]{0,99}(\+trial)?")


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
