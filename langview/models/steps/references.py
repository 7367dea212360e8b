"""Which videos a command works on, and what they are scored against."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.models.steps.formats import read_names, read_truth, spelt_as_in
from langview.models.steps.segments import Segments
from langview.records import Split
from langview.workspace import workspace


@dataclass(frozen=True)
class Choice:
    """Which videos a trial is on."""

    glob: str | None
    limit: int | None
    split: Split | None = None

    def __post_init__(self) -> None:
        workspace.check_limit(self.limit)

    def matching(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if workspace.matches(name, self.glob)][: self.limit]

    def among(self, names: Sequence[str], origin: Location) -> list[str]:
        return workspace.matching(names, self.glob, origin, "video")[: self.limit]


def locations(paths: "PathLike | Sequence[PathLike]") -> list[Location]:
    return [Location.of(path) for path in ([paths] if isinstance(paths, str | os.PathLike | Location) else paths)]


def split_named(split: str | None) -> Split | None:
    try:
        return None if split is None else parse_split(split)
    except ValueError as error:
        raise InputError(f"the split {split!r} {error}.") from None


def read_references(files: Sequence[Location], split: str | None, videos: Location | None) -> dict[str, list[Segments]]:
    """Give each video's true steps from every file that has any, the fewest first. `videos` lists those to keep."""
    if not files:
        raise InputError("name at least one file of true steps.")
    references: dict[str, list[Segments]] = {}
    for file in files:
        for name, steps in read_truth(file, split_named(split)).items():
            if len(steps):
                references.setdefault(name, []).append(steps)
    for annotated in references.values():  # the first wins a tie, which the order of the files must not decide
        annotated.sort(key=lambda steps: (len(steps), steps.spans.tolist(), steps.sentences, steps.duration or 0))
    if videos is None:
        return references
    kept = {}
    for name in read_names(videos):
        if (known := spelt_as_in(references, name)) not in references:
            raise InputError(f"{videos}: {files[0]} has no true steps for {name!r}.")
        kept[known] = references[known]
    return kept
