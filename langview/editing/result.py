"""What `cut` returns."""

from dataclasses import dataclass

from langview.video.render_edit import Chapter


@dataclass(frozen=True)
class Shot:
    start: float
    end: float
    view: str


@dataclass(frozen=True)
class CutResult:
    """Times are seconds, the same in the take and in the video."""

    shots: tuple[Shot, ...]
    chapters: tuple[Chapter, ...]
    duration: float
    width: int
    height: int
    fps: float
    has_sound: bool
    problems: int
    path: str
    chapter_files: tuple[str, ...]
    """The chapters as WebVTT, and as a list for YouTube where they can meet its rules."""
    subtitles: str | None = None
    """The transcript as SubRip, where the take was transcribed."""
