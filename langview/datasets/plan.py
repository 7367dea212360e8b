"""What a source says about its takes, before any video is opened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from langview.errors import InputError
from langview.io import Location
from langview.records import Pose, Problem, Split, Step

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
    """Set where the one file is a folder of numbered frames."""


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

    def note(self, reason: str, view: str | None = None) -> None:
        self.problems.append(Problem(take=self.name, view=view, stage=STAGE, reason=reason))
