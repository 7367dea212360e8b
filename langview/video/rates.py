"""The rate at which a video moves.

A screen recorder or a phone stores fewer frames while little changes. Its header then gives an average at which nothing
was recorded, or the tick of the container's clock.
"""

import contextlib
import itertools
import math
import operator

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from langview.video.container import Media, open_media, tick
from langview.video.endings import REORDERED_FRAMES
from langview.video.playhead import Playhead

_RUN_FRAMES = 12
_LEAST_SECONDS, _LEAST_SHARE = 0.5, 0.02
"""A rate counts if it is kept up for this long in all, and for this share of the frames."""
_SHORTEST_GAP_SECONDS = 0.0035
"""Frames that come faster than this, among slower ones, were held up and then stamped together."""
_SLOWEST_FIELDS = 40
_ROUNDING_SECONDS = 0.0011
_SMALL_FILE_BYTES = 1 << 24
_PLACES, _PACKETS_AT_A_PLACE = 8, 64


def frame_rate(media: Media, playhead: Playhead, seconds: float) -> float:
    """Give the header's rate, which an editor expects, unless the frames come at another."""
    average, nominal = 1 / playhead.frame_seconds, float(playhead.stream.guessed_rate or 0)
    gaps = _gaps(media, playhead, seconds)
    if not len(gaps):
        return nominal if math.isclose(nominal, average, rel_tol=0.1) else average
    moving = moving_rate(gaps)
    if playhead.is_interlaced and moving > _SLOWEST_FIELDS and _stores_fields(media):
        moving /= 2
    return nominal if math.isclose(nominal, moving, rel_tol=0.03) else round(moving, 3)


def moving_rate(gaps: NDArray[np.float64]) -> float:
    """Give the highest rate that is kept up for a while, from the seconds between each frame and the next."""
    if np.median(gaps) > _SHORTEST_GAP_SECONDS:
        gaps = gaps[gaps > _SHORTEST_GAP_SECONDS]
    runs = sliding_window_view(gaps, min(_RUN_FRAMES, len(gaps)))
    paces = np.median(runs, axis=1)
    order = np.argsort(paces, kind="stable")
    lasted = np.cumsum(paces[order])
    enough = max(int(np.searchsorted(lasted, min(_LEAST_SECONDS, lasted[-1] / 4))), int(_LEAST_SHARE * len(order)))
    gap = float(paces[order[enough]])
    # The fastest runs of an uneven recording are so by chance. Move to the middle of the gaps that are like theirs.
    spread = float(np.median(np.abs(runs[order[: enough + 1]] - gap))) / gap
    for _ in range(8):
        alike = gaps[np.abs(gaps - gap) <= gap * min(0.05 + 4 * spread, 0.5) + _ROUNDING_SECONDS]
        gap = float(alike.mean()) if len(alike) else gap
    return 1 / gap


def _stores_fields(media: Media) -> bool:
    """Say whether fields are packets of their own, as in AVCHD, so that some packets complete no frame."""
    with open_media(media.location, media.part) as again:
        assert again.video is not None
        decoder, counts = again.video.codec_context, []
        for packet in itertools.islice(again.packets(again.video), 2 * REORDERED_FRAMES):
            with contextlib.suppress(av.FFmpegError):
                counts.append(len(decoder.decode(packet)))
        steady = list(itertools.dropwhile(operator.not_, counts))
        return steady.count(0) > len(steady) / 4


def _gaps(media: Media, playhead: Playhead, seconds: float) -> NDArray[np.float64]:
    """Take the times from an index of every frame. A large file with none is read whole only if it proves uneven."""
    stream = playhead.stream
    index = stream.index_entries
    if "mov" in media.container.format.name and len(index) >= stream.frames > 1:
        return _between([entry.timestamp for entry in index], tick(stream))
    if media.size > _SMALL_FILE_BYTES:
        samples = [np.empty(0)]
        for place in range(_PLACES):
            if media.seek(stream, playhead.origin + seconds * place / _PLACES):
                samples.append(_read(media, playhead, _PACKETS_AT_A_PLACE)[REORDERED_FRAMES:-REORDERED_FRAMES])
        gaps = np.concatenate(samples)
        if not len(gaps) or np.ptp(gaps) <= 2 * _ROUNDING_SECONDS:
            return gaps
    with open_media(media.location, media.part) as again:
        return _read(again, playhead, None)


def _read(media: Media, playhead: Playhead, most: int | None) -> NDArray[np.float64]:
    stream = media.video
    assert stream is not None
    packets = itertools.islice(media.packets(stream), most)
    stamps = [packet.dts if playhead.stores_only_decoding_times else packet.pts for packet in packets]
    known = [stamp for stamp in stamps if stamp is not None]
    return _between(known if len(known) == len(stamps) else [], tick(stream))


def _between(stamps: list[int], unit: float) -> NDArray[np.float64]:
    return np.asarray(np.diff(np.unique(stamps)) * unit, np.float64)
