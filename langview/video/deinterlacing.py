"""Whole pictures from interlaced frames, with FFmpeg's `bwdif`."""

import av
import av.filter

from langview.video.container import Media
from langview.video.filters import chain, kind_of

_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
"""By FFmpeg's numbers for the order of fields."""


class Deinterlacer:
    """Gives each frame's first field, filled in from the frames on both sides. Others pass unchanged."""

    def __init__(self, media: Media, stream: av.VideoStream, first: av.VideoFrame) -> None:
        # ProRes, Motion JPEG and others may leave it to the container to say that they are interlaced.
        container_says = not first.interlaced_frame and any(
            kind in media.container.format.name for kind in ("mov", "matroska")
        )
        self._parity = _PARITIES.get(stream.codec_context.field_order) if container_says else None
        self._graph = av.filter.Graph()
        self._latest: av.VideoFrame | None = None

    def is_needed(self, frame: av.VideoFrame) -> bool:
        return frame.interlaced_frame or self._parity is not None

    def parity(self, frame: av.VideoFrame) -> str | None:
        """Give `tff` or `bff`, or None for a whole picture. PyAV hides which field a frame says is first."""
        if not frame.interlaced_frame:
            return self._parity
        graph = chain(frame, [("select", "eq(interlace_type,TOPFIRST)")])
        graph.vpush(frame)
        try:
            graph.vpull()
        except av.BlockingIOError:
            return "bff"
        return "tff"

    def apply(self, before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None) -> av.VideoFrame:
        if not self.is_needed(frame):
            return frame
        before, after = (other if other and kind_of(other) == kind_of(frame) else None for other in (before, after))
        if self._latest is not frame:  # the filter holds the two frames that it was last given
            self._graph = chain(frame, [("bwdif", f"mode=send_frame:deint=all:parity={self._parity or 'auto'}")])
            if before:
                self._graph.vpush(before)
            self._graph.vpush(frame)
            if before:
                self._graph.vpull()
        self._graph.vpush(after)
        self._latest = after
        return self._graph.vpull()
