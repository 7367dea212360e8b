"""What import learns about footage. Times are seconds on the take's clock unless a field says otherwise."""

import bisect
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from langview.keys import digest

Split = Literal["train", "val", "test"]
Span = tuple[float, float]


class Record(BaseModel):
    """Stored as it is, so a field added later needs a default."""

    model_config = ConfigDict(frozen=True)


class Footage(Record):
    """One video or sound file, or one folder of numbered frames."""

    uri: str
    fingerprint: str
    duration: float
    frame_names: str | None = None
    """For a folder: the pattern of its frames' names, such as `img_%05d.jpg`. The first is number 1."""
    version: str | None = None
    """`Location.version` at import. While it holds, the file need not be read to know that it is the same."""
    checksum: str | None = None
    """A hash of all the bytes of a local file whose fingerprint leaves some out."""

    @property
    def ends(self) -> str:
        """The size and the hash of both ends, without what tells apart two files that differ only in the middle."""
        return "-".join(self.fingerprint.split("-")[:2])

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Keys are made of dumps, and touching a file must change no key. Only the stored take has every field."""
        left_out = () if info.context == "stored" else ("version", "checksum")
        return {name: value for name, value in dump(self).items() if name not in left_out}


class Pose(Record):
    """A camera's world-to-camera matrix (3 x 4 by rows, OpenCV axes) at one time."""

    time: float = 0.0
    world_to_camera: tuple[float, ...]
    reach: float | None = None
    """For a moving camera: the seconds either side of `time` for which the pose holds."""


class Track(Record):
    """Files that play in a row, and how their clock relates to the take's."""

    files: tuple[Footage, ...]
    offset: float = 0.0
    """The second of the files, counted from their first frame, at which the take's time 0 falls."""
    drift: float = 0.0
    """Seconds that this recorder's clock gains per second of the take."""
    sync_confidence: float | None = None
    """Where the offset was found from sound: 0 if another offset fits as well, towards 1 if none comes close."""

    @property
    def uri(self) -> str:
        return self.files[0].uri

    @property
    def duration(self) -> float:
        return sum(file.duration for file in self.files)

    @property
    def span(self) -> Span:
        """The part of the take that the files cover. It may begin before 0."""
        return -self.offset / (1 + self.drift), (self.duration - self.offset) / (1 + self.drift)

    def file_time(self, time: float) -> float:
        """Turn a time of the take into seconds from the first frame of the first file."""
        return self.offset + time * (1 + self.drift)


class View(Track):
    """One camera of a take. Width and height are upright, as a player shows them."""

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
        return digest([file.fingerprint for file in self.files], self.offset, self.drift)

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

    @property
    def span(self) -> Span:
        return self.start, self.end


class Step(Record):
    start: float
    end: float
    text: str


class Take(Record):
    """One recording. Its clips are sorted by span, and no two share one."""

    name: str
    views: tuple[View, ...]
    clips: tuple[Clip, ...]
    steps: tuple[Step, ...] = ()
    sound: Track | None = None
    """A separate sound recording."""

    @property
    def duration(self) -> float:
        """The time at which the last camera stops."""
        return max((view.span[1] for view in self.views), default=0.0)


class Problem(Record):
    """Something that was set aside, and why."""

    take: str
    view: str | None = None
    stage: str
    reason: str
