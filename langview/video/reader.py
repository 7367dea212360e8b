"""Moving forward through a video stream by time, with PyAV."""

import contextlib
import math
import os
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.video.frame import PictureType

from langview.video.colours import retag
from langview.video.container import Media, tick
from langview.video.discontinuities import REORDERED_FRAMES, across_joins, is_cut_short, whole_until
from langview.video.filters import Deinterlacer, FilterGraph, crop_filters
from langview.video.footage import Unreadable
from langview.video.geometry import NO_CROP, Geometry

SLACK_SECONDS = 0.0006
"""Matroska and people round times to the millisecond, which must not pick the frame before."""

_SEEK_SAVING_SECONDS = 0.5
_BLIND_SEEK_SECONDS = 8.0
_PACKETS_BEFORE_A_PICTURE = 2000
_TICKS_A_SECOND = 1000
_FIELDS_BEFORE = 2
"""Deinterlacing needs the frame before the wanted one. Some headers count fields as frames."""


class _Shown(NamedTuple):
    start: float
    end: float
    frame: av.VideoFrame | None
    """None from where the stream is damaged."""


class VideoReader:
    """Times are seconds from the first frame. A frame is shown from its own time until the next frame's."""

    def __init__(self, media: Media, threads: int | None = None) -> None:
        stream = media.video
        if stream is None:
            raise Unreadable("the file holds no video")
        if stream.codec_context is None:
            raise Unreadable("FFmpeg has no decoder for the file's video")
        stream.codec_context.thread_count = threads or _threads()
        stream.codec_context.thread_type = "AUTO"
        self.stream = stream
        # For DV, among others, FFmpeg gives the tick of the clock as the average.
        rates = [rate for rate in (stream.average_rate, stream.guessed_rate) if rate] or [Fraction(25)]
        self.frame_seconds = 1 / float(next((rate for rate in rates if rate < _TICKS_A_SECOND), rates[0]))
        self.stores_only_decoding_times = media.container.format.name == "avi"
        """FFmpeg makes up the other times of such a file, and with B-frames they are out of order."""
        self._media = media
        self._tick = tick(stream)
        self._wanted = -math.inf
        self._has_timestamps = True
        self.is_interlaced = False
        self._shown = self._decode()
        self._before: _Shown | None = None
        self._now: _Shown | None = None
        self._next = next(self._shown, None)
        if self._next is None:
            raise Unreadable("the file holds no frame that can be decoded")
        self.origin = self._next.start
        """The first frame's time on the stream's own clock."""
        while self._next is not None and self._next.frame is None:
            self._now, self._next = self._next, next(self._shown, None)
        if self._next is None or self._next.frame is None:
            raise Unreadable("the file holds no frame that can be decoded")
        self.first_frame = self._next.frame
        """As it is stored."""
        self.geometry = Geometry.of(media, stream, self.first_frame)
        """That of the latest frame given, or of the first."""
        self._deinterlacer = Deinterlacer(media, stream, self.first_frame)
        self.is_interlaced = self._deinterlacer.is_needed(self.first_frame)
        self._cropper = FilterGraph()
        self._given: tuple[av.VideoFrame, av.VideoFrame] | None = None

    def frame_at(self, seconds: float) -> av.VideoFrame | str:
        """Give the frame on show at a time no earlier than the last one asked for, or why there is none.

        It is deinterlaced, cropped to its clean aperture and tagged with its matrix, but neither turned nor scaled.
        """
        self._wanted = wanted = self.origin + seconds + SLACK_SECONDS
        earliest = wanted - _FIELDS_BEFORE * self.frame_seconds * self.is_interlaced
        if self._next is not None and self._is_worth_seeking(self._next.start, earliest):
            self._seek(earliest)
        while self._next is not None and self._next.start <= wanted:
            self._before, self._now, self._next = self._now, self._next, next(self._shown, None)
        if self._now is None or self._now.frame is None:
            return f"the video is damaged at {seconds:.2f} s"
        end = self._now.end
        if self.is_interlaced and self._before:  # a frame whose fields are stored apart claims the length of one
            end = max(end, 2 * self._now.start - self._before.start)
        if self._next is None and wanted > end:
            return f"the video ends at {end - self.origin:.2f} s"
        if self._given is None or self._given[0] is not self._now.frame:
            self._given = self._now.frame, self._prepared(self._now.frame)
        return self._given[1]

    def _prepared(self, frame: av.VideoFrame) -> av.VideoFrame:
        if (frame.width, frame.height) != self.geometry.stored:  # as when a phone is turned during a call
            pixel_aspect = self.stream.codec_context.sample_aspect_ratio or Fraction(1)
            self.geometry = Geometry((frame.width, frame.height), NO_CROP, pixel_aspect, self.geometry.turns)
        before, after = (shown.frame if shown else None for shown in (self._before, self._next))
        for each in (before, frame, after) if self.is_interlaced else (frame,):
            if each:
                retag(each)
        whole = self._deinterlacer.apply(before, frame, after)
        return self._cropper.apply(whole, crop_filters(whole, self.geometry))

    def _is_worth_seeking(self, position: float, wanted: float) -> bool:
        if wanted - position < _SEEK_SAVING_SECONDS or not self._has_timestamps:
            return False
        index = self.stream.index_entries
        if not len(index) or index[len(index) - 1].timestamp * self._tick < wanted - _BLIND_SEEK_SECONDS:
            return wanted - position > _BLIND_SEEK_SECONDS
        key_frame = index.search_timestamp(round(wanted / self._tick))
        return key_frame >= 0 and index[key_frame].timestamp * self._tick > position + _SEEK_SAVING_SECONDS

    def _seek(self, wanted: float) -> None:
        """Land at or before `wanted`. Some containers land late, and a file that is cut short lands nowhere."""
        back = 0.0
        while self._media.seek(self.stream, max(wanted - back, self.origin - 1)):
            self._shown = self._decode(from_key_frame=True)
            self._now, self._next = None, next(self._shown, None)
            if (self._next is not None and self._next.start <= wanted) or wanted - back < self.origin - 1:
                return
            back = max(1.0, 3 * back)

    def _decode(self, from_key_frame: bool = False) -> Iterator[_Shown]:
        """Yield frames in order of time. Whatever was predicted from a damaged frame counts as damaged."""
        end = None if from_key_frame else (self.stream.start_time or 0) * self._tick
        held: list[_Shown] = []  # B-frames lean on the frame after them, so they wait for it
        damaged_since: float | None = None
        for item in self._frames(from_key_frame):
            if isinstance(item, av.VideoFrame):
                shown = self._timed(item, end or 0.0)
                self.is_interlaced |= item.interlaced_frame
                if item.key_frame and damaged_since is not None and shown.start > damaged_since:
                    damaged_since = None
                if not item.is_corrupt:
                    if damaged_since is None:
                        end = shown.end
                        held.append(shown)
                        if item.pict_type != PictureType.B or len(held) > REORDERED_FRAMES:
                            yield from held
                            held = []
                    continue
                item = shown.start
            if damaged_since is None:
                start = held[0].start if held else item if end is None else end
                yield _Shown(start, start, None)
                held = []
            damaged_since = item if damaged_since is None else max(item, damaged_since)
        yield from held

    def _timed(self, frame: av.VideoFrame, otherwise: float) -> _Shown:
        stamp = frame.dts if self.stores_only_decoding_times else frame.best_effort_timestamp
        start = otherwise if stamp is None else stamp * self._tick
        if stamp is None and frame.key_frame:
            self._has_timestamps = False
        return _Shown(start, start + ((frame.duration or 0) * self._tick or self.frame_seconds), frame)

    def _frames(self, from_key_frame: bool) -> Iterator[av.VideoFrame | float]:
        """Yield decoded frames and, for each packet that is damaged, its time."""
        codec = self.stream.codec_context
        latest = -math.inf
        last_times: deque[float] = deque(maxlen=REORDERED_FRAMES)
        barren = 0
        for packet in across_joins(self._media, self._media.packets(self.stream)):
            if from_key_frame and not self._media.can_start_at(packet):
                continue
            from_key_frame = False
            time = (packet.pts if packet.pts is not None else packet.dts or 0) * self._tick
            last_times.append(time)
            # A frame that a later one replaces before the wanted time is needed only if others lean on it.
            is_replaced = packet.pts is not None and time < latest <= self._wanted
            codec.skip_frame = "NONREF" if is_replaced and not self.is_interlaced else "DEFAULT"
            if self._media.stepped_over and time - latest > 1.5 * self.frame_seconds and len(last_times) > 1:
                yield time - self.frame_seconds / 2
            latest = max(latest, time)
            try:
                frames = None if packet.is_corrupt else codec.decode(packet)
            except av.FFmpegError:
                frames = None
            barren = 0 if frames else barren + 1
            if barren > _PACKETS_BEFORE_A_PICTURE and self._wanted == -math.inf:
                return
            yield from [time] if frames is None else frames
        limit = math.inf
        if last_times and is_cut_short(self._media, self.stream, latest + self.frame_seconds):
            limit = 0.0 if self.stores_only_decoding_times else whole_until(last_times, self.frame_seconds)
        with contextlib.suppress(av.FFmpegError):
            yield from (frame for frame in codec.decode(None) if (frame.pts or 0) * self._tick < limit)


def _threads() -> int:
    """Keep to the CPUs that Ray or the user reserved for this process."""
    reserved = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(reserved)) if reserved.isdecimal() else min(4, os.cpu_count() or 1)
