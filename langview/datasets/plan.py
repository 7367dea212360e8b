"""What a source says about its takes, before any video is opened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from langview.errors import InputError
from langview.io import Location
from langview.records import Episode, Numbering, Pose, Problem, Span, Split, Step

STAGE = "import"

TakeSplit: TypeAlias = Split | Literal["within"]
"""`within` is for a take whose last fifth validates, and whose other clips train."""
Poses: TypeAlias = Mapping[str, tuple[Pose, ...]]
"""By view: one pose for a fixed camera, or any number in order of time for a moving one."""


@dataclass(frozen=True, slots=True)
class Narration:
    start: float
    end: float | None
    """None where `start` is only a timestamp."""
    text: str
    spoken: str | None = None
    best_exo: str | None = None
    ego_visible: bool | None = None
    good: tuple[str, ...] = ()
    poor: tuple[str, ...] = ()
    """These two name views, for `compare`. Each entry is one name, or several with spaces between."""


@dataclass(frozen=True)
class ViewPlan:
    name: str
    files: tuple[Location, ...]
    ego: bool = False
    offset: float | None = None
    """None unless the user gave one."""
    frame_rate: float | None = None
    """Set where the one file is a folder of numbered frames, or has the pictures in a `column`."""
    spans: tuple[Span | None, ...] = ()
    """For each file, the seconds of it that are used, or None for all. `offset` counts from the first of those."""
    column: str | None = None
    """Where the one file is Parquet: the column that holds a picture in each row. It needs a span."""
    numbering: Numbering | None = None
    """For a folder of frames. With none, they count from 1."""

    @property
    def is_folder(self) -> bool:
        return bool(self.frame_rate) and not self.column

    @property
    def parts(self) -> list[tuple[Location, Span | None]]:
        """Each file, with its span."""
        return list(zip(self.files, self.spans or [None] * len(self.files), strict=True))


@dataclass
class TakePlan:
    """A take with no views is skipped, and its problems say why."""

    name: str
    origin: Location
    """The folder or file to name in a message about the take."""
    views: list[ViewPlan] = field(default_factory=list)
    narrations: list[Narration] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    split: Split | None = None
    sounds: list[ViewPlan] = field(default_factory=list)
    """Sound files that may be a separate recording of the take."""
    poses: Callable[[], Poses] = dict
    """Called late, because a moving camera's poses are large. It may add problems."""
    problems: list[Problem] = field(default_factory=list)
    fault: InputError | None = None
    """A mistake for the user to put right. It stops the import unless the settings say otherwise."""
    episode: Episode | None = None
    best_exo: str | None = None
    is_damaged: bool = False
    holds_takes: bool = False

    def skip(self, reason: str, *, holds_takes: bool = False) -> None:
        """Leave out a damaged take. It is named, the import goes on, and `--prune` keeps what was imported of it.

        Args:
            reason: The file and the cause.
            holds_takes: The plan stands for a file of many takes, whose names cannot be known.
        """
        self.views, self.narrations, self.is_damaged, self.holds_takes = [], [], True, holds_takes
        self.note(reason)

    def note(self, reason: str, view: str | None = None) -> None:
        self.problems.append(Problem(take=self.name, view=view, stage=STAGE, reason=reason))
