"""What import learns about footage. Times are seconds on the take's clock unless a field says otherwise."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from langview.keys import digest

Split = Literal["train", "val", "test"]
Fit = Literal["squash", "letterbox", "keep"]
Span = tuple[float, float]

_ONLY_STORED = ("version", "checksum", "width", "height", "fps", "has_audio", "is_cropped", "is_interlaced", "segments")


def is_same_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Compare two widths and heights, allowing for a few rows of padding or rounding."""
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=0.015)


class Record(BaseModel):
    """Stored as it is, so a field added later needs a default."""

    model_config = ConfigDict(frozen=True)


class Segment(Record):
    """The bytes of a file between two places at which its clock starts again."""

    first: int
    stop: int
    duration: float


class Excerpt(Record):
    """The place of a span in a file that holds more, such as many episodes."""

    start: float
    """Seconds from the file's first frame."""
    file_duration: float
    column: str | None = None
    """Where the file is Parquet: the column that holds a picture in each row."""


class Numbering(Record):
    """How the numbers in the names of a folder's frames go with time."""

    first: int = 1
    step: int | None = 1
    """None where they are uneven, as timestamps are. The frames then follow one another in order of number."""


def excerpt_tag(start: float, column: str | None) -> str:
    """Tell apart the spans of one file. One that begins with the file counts as the file."""
    return f"@{start:.6f}{column or ''}" if start or column else ""


class FileSpan(NamedTuple):
    """Seconds of one file, from its first frame."""

    uri: str
    start: float
    end: float


class Footage(Record):
    """One video or sound file, a span of one, or one folder of numbered frames."""

    uri: str
    fingerprint: str
    duration: float
    frame_names: str | None = None
    """For a folder: the pattern of its frames' names, such as `img_%05d.jpg`, or `*` where they follow none."""
    numbering: Numbering | None = Field(default=None, exclude_if=lambda numbering: numbering is None)
    """With none, a folder's frames count from 1."""
    version: str | None = None
    """`Location.version` at import. While it holds, the file need not be read to know that it is the same."""
    checksum: str | None = None
    """A hash of all the bytes of a local file whose fingerprint leaves some out."""
    start: float | None = None
    """Where it begins on its track's clock, after a stop in recording. None where it follows on with no gap."""
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    has_audio: bool | None = None
    """These four are the file's own. Where they are None, its view's hold. `View.parts` applies them."""
    is_cropped: bool = False
    """Whether the file has a clean aperture that is smaller than its picture."""
    is_interlaced: bool = False
    segments: tuple[Segment, ...] = ()
    """Empty unless the file's clock starts again."""
    excerpt: Excerpt | None = Field(default=None, exclude_if=lambda excerpt: excerpt is None)
    """Set where only a span of the file is used. `duration` is then that span's."""

    @property
    def file_start(self) -> float:
        """The second of the file at which what is used begins."""
        return self.excerpt.start if self.excerpt else 0.0

    @property
    def file_duration(self) -> float:
        return self.excerpt.file_duration if self.excerpt else self.duration

    @property
    def column(self) -> str | None:
        return self.excerpt.column if self.excerpt else None

    @property
    def is_stills(self) -> bool:
        """Whether it is single pictures, which have no sound and which no editor plays."""
        return bool(self.frame_names or self.column)

    @property
    def identity(self) -> str:
        """Names what is used of the file, wherever that lies."""
        whole = self.fingerprint
        if self.numbering:  # the length follows from the rate that was stated
            whole += f"-{self.numbering.first}-{self.numbering.step}-{self.file_duration:.6f}"
        if not self.excerpt:
            return whole
        return f"{whole}{excerpt_tag(self.file_start, self.column)}+{self.duration:.6f}"

    @property
    def stretches(self) -> list[tuple[float, float, range | None]]:
        """For each stretch with a clock of its own: its second in the file, its length, and its bytes if not all."""
        starts = itertools.accumulate((each.duration for each in self.segments), initial=0.0)
        return [
            (start, each.duration, range(each.first, each.stop))
            for start, each in zip(starts, self.segments, strict=False)
        ] or [(0.0, self.file_duration, None)]

    @property
    def ends(self) -> str:
        """The size and the hash of both ends, without what tells apart two files that differ only in the middle."""
        return "-".join(self.fingerprint.split("-")[:2])

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Keys are made of dumps, and touching a file must change no key. Only the stored take has every field."""
        left_out = () if info.context == "stored" else _ONLY_STORED
        return {name: value for name, value in dump(self).items() if name not in left_out}


class Pose(Record):
    """A camera's world-to-camera matrix (3 x 4 by rows, OpenCV axes) at one time."""

    time: float = 0.0
    world_to_camera: tuple[float, ...]
    reach: float | None = None
    """For a moving camera: the seconds either side of `time` for which the pose holds."""


class Track(Record):
    """One device's files in order of time, and how its clock relates to the take's.

    That clock starts at the first frame that is used of the first file, and runs on through any gaps between the files.
    """

    files: tuple[Footage, ...]
    offset: float = 0.0
    """The second of the track's clock at which the take's time 0 falls."""
    drift: float = 0.0
    """Seconds that this recorder's clock gains per second of the take."""
    sync_confidence: float | None = None
    """Where the offset was found from sound: 0 if another offset fits as well, towards 1 if none comes close."""
    placed: bool = True
    """False where sync could not find the offset. Such a track covers no time of the take."""
    unplaced: tuple[Footage, ...] = ()
    """The device's other files, whose place in time is not known."""

    @property
    def uri(self) -> str:
        return self.files[0].uri

    @property
    def all_files(self) -> tuple[Footage, ...]:
        return (*self.files, *self.unplaced)

    @property
    def starts(self) -> list[float]:
        """Where each file begins on the track's clock."""
        starts, end = [], 0.0
        for file in self.files:
            starts.append(end if file.start is None else file.start)
            end = starts[-1] + file.duration
        return starts

    @property
    def duration(self) -> float:
        """From the first frame to the last, gaps included."""
        return self.starts[-1] + self.files[-1].duration

    @property
    def span(self) -> Span:
        """From the first frame to the last, in the take. It may begin before 0. `spans` leaves out the gaps."""
        return (self.take_time(0), self.take_time(self.duration)) if self.placed else (0.0, 0.0)

    @property
    def spans(self) -> list[Span]:
        """The parts of the take that were recorded, each without a break."""
        spans: list[Span] = []
        for file, start in zip(self.files, self.starts, strict=True):
            first, last = self.take_time(start), self.take_time(start + file.duration)
            spans.append((spans.pop()[0] if spans and file.start is None else first, last))
        return spans if self.placed else []

    @property
    def parts(self) -> list[Self]:
        """Each file as a track of its own, in the same place in the take."""
        return [self._part(file, start) for file, start in zip(self.files, self.starts, strict=True)]

    def covers(self, start: float, end: float | None = None) -> bool:
        """Say whether the track was recording at a time, or all through a span."""
        return any(first <= start and (start if end is None else end) <= last for first, last in self.spans)

    def recorded(self, times: Sequence[float] | NDArray[np.float64]) -> NDArray[np.bool_]:
        """Mark the times at which the track was recording. The instant at which it stops is not one."""
        return np.asarray(np.searchsorted(np.ravel(self.spans), times, side="right") % 2 == 1)

    def file_time(self, time: float) -> float:
        """Turn a time of the take into one of the track's clock. `file_spans` gives the files' own seconds."""
        return self.offset + time * (1 + self.drift)

    def file_spans(self, start: float, end: float) -> list[FileSpan]:
        """Give the files that hold a span of the take, and its seconds in each. None, where nothing was recorded."""
        found: list[FileSpan] = []
        for file, begins in zip(self.files, self.starts, strict=True):
            first = round(max(self.file_time(start) - begins, 0.0), 6)
            last = round(min(self.file_time(end) - begins, file.duration), 6)
            if self.placed and (first < last or (first == last and start == end and not found)):
                found.append(FileSpan(file.uri, round(file.file_start + first, 6), round(file.file_start + last, 6)))
        return found

    def take_time(self, seconds: float) -> float:
        return (seconds - self.offset) / (1 + self.drift)

    def _part(self, file: Footage, start: float) -> Self:
        own = {name: getattr(file, name) for name in _ONLY_STORED if name in type(self).model_fields}
        alone = {"files": (file.model_copy(update={"start": None}),), "offset": self.offset - start, "unplaced": ()}
        return self.model_copy(update=alone | {name: value for name, value in own.items() if value is not None})


class View(Track):
    """One camera of a take. Width and height are upright, as a player shows them.

    They and the rate are those of the first file, and `has_audio` says that any file has sound.
    """

    name: str
    width: int
    height: int
    fps: float
    has_audio: bool = False
    ego: bool = False
    poses: tuple[Pose, ...] = ()
    """None where unknown, one for a fixed camera, or several in order of time for a moving one."""

    @property
    def key(self) -> str:
        """Names the pictures and their timing, and neither the view's name nor its place on disk."""
        gaps = [self.starts] if any(file.start is not None for file in self.files) else []
        offset = self.offset if self.placed else None
        return digest([file.identity for file in self.files], offset, self.drift, *gaps, *self._framing)

    @property
    def _framing(self) -> list[object]:
        """What import found that changes the pictures that a model sees. Ordinary footage has none of it."""
        size = self.width, self.height
        bars = (not is_same_shape((file.width or size[0], file.height or size[1]), size) for file in self.files)
        found = [
            (has_bars, file.is_cropped, file.is_interlaced, [each.first for each in file.segments if each.first])
            for has_bars, file in zip(bars, self.files, strict=True)
        ]
        return list(found) if any(map(any, found)) else []

    def world_to_camera(self, time: float) -> NDArray[np.float64] | None:
        """Give the 3 x 4 pose nearest to `time`, or None where the camera has none for that time."""
        index = bisect.bisect(self.poses, time, key=lambda pose: pose.time)
        around = self.poses[max(index - 1, 0) : index + 1]
        known = [pose for pose in around if pose.reach is None or abs(pose.time - time) <= pose.reach]
        if not known:
            return None
        nearest = min(known, key=lambda pose: abs(pose.time - time))
        return np.array(nearest.world_to_camera).reshape(3, 4)


class Clip(Record):
    """A span of a take. With no narrations it can be selected and cut, but not labelled."""

    start: float
    end: float
    narrations: tuple[str, ...] = ()
    split: Split = "train"
    spoken: str | None = None
    """What was said, in its own language, where the narration is a translation. For titles."""
    best_exo: tuple[str, ...] = ()
    """The fixed view that each of the dataset's annotators found best. For evaluation only."""
    ego_visible: bool | None = None
    """Whether the annotators saw the action in the ego view. For evaluation only."""
    good: tuple[str, ...] = ()
    poor: tuple[str, ...] = ()
    """These two are the narrations' columns of the same names, as typed. For `compare` only."""

    @property
    def span(self) -> Span:
        return self.start, self.end


class Step(Record):
    start: float
    end: float
    text: str


class Episode(Record):
    """A take's place in the LeRobot dataset that it came from."""

    number: int
    frames: int
    fps: float
    cameras: tuple[tuple[str, str], ...]
    """Each view's name, and the dataset's key for it."""


class Take(Record):
    """One recording. Its clips are sorted by span, and no two share one."""

    name: str
    views: tuple[View, ...]
    clips: tuple[Clip, ...]
    steps: tuple[Step, ...] = ()
    sound: Track | None = None
    """A separate sound recording: the longest, where there are several."""
    other_sounds: tuple[Track, ...] = ()
    """Further recordings, such as a recorder's other inputs. All are heard together."""
    episode: Episode | None = Field(default=None, exclude_if=lambda episode: episode is None)
    best_exo: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The fixed view that the dataset names as the best of the whole take. For evaluation only."""

    @property
    def view_keys(self) -> list[tuple[str, str]]:
        """Each view's name and key, as the stamp of a result has them."""
        return [(view.name, view.key) for view in self.views]

    @property
    def recordings(self) -> tuple[Track, ...]:
        return (self.sound, *self.other_sounds) if self.sound else ()

    @property
    def tracks(self) -> tuple[Track, ...]:
        return (*self.views, *self.recordings)

    @property
    def duration(self) -> float:
        """The time at which the last camera stops."""
        return max((view.span[1] for view in self.views), default=0.0)


class Problem(Record):
    """Something that was skipped, and why."""

    take: str
    view: str | None = None
    stage: str
    reason: str
