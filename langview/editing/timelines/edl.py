"""A CMX 3600 edit decision list. OpenTimelineIO's adapter writes neither sound nor the drop-frame notes."""

import bisect
from collections.abc import Iterator, Sequence
from fractions import Fraction

from langview.editing.timelines.layout import Layout, Piece, filled, one_line
from langview.runtime.progress import log
from langview.video.headers import format_timecode

_LONGEST_TITLE = 70
_CHANNELS = (1, 2, 3, 4)
_CODES = {(1,): "A", (2,): "A2", (1, 2): "AA", (): "NONE"}


def edl_text(layout: Layout) -> str:
    rate = layout.canvas.rate
    base = round(rate)
    sources = {piece.source for piece in layout.shots}
    if others := sorted({source.rate for source in sources} - {rate}):
        log.warning(
            "An EDL has one frame rate, here %.4g, and the footage has %s. The other timelines mix rates.",
            rate,
            " and ".join(f"{float(other):.4g}" for other in others),
        )
    if len({source.name for source in sources}) < len(sources):
        log.warning("An EDL knows files by name, and two of the take's share one. The other timelines tell them apart.")

    def record(frame: int) -> str:
        return format_timecode(frame, base, layout.drops)

    shots = filled(layout.shots, layout.canvas.frames)
    firsts = [first for first, _, _ in shots]
    locators: dict[int, list[str]] = {}
    for marker in layout.markers:
        shot = firsts[bisect.bisect(firsts, marker.first) - 1]
        locators.setdefault(shot, []).append(f"* LOC: {record(marker.first)} BLUE    {marker.title}")
    events: list[tuple[int, int, Piece | None, list[int]]] = [(first, stop, piece, []) for first, stop, piece in shots]
    events += [(piece.first, piece.stop, piece, channels) for piece, channels in _on_channels(layout.sounds)]

    lines, mode = [f"TITLE: {layout.name[:_LONGEST_TITLE]}", _mode(layout.drops)], layout.drops
    for number, (first, stop, piece, channels) in enumerate(sorted(events, key=lambda event: event[0]), 1):
        code = _CODES[tuple(channel for channel in channels if channel <= 2)] if channels else "V"
        start, drops = _source_start(piece, rate) if piece else (0, mode)
        lines.append("")
        if drops != mode:  # the note holds for the sources of all events after it
            lines.append(_mode(mode := drops))
        times = [format_timecode(frame, base, drops) for frame in (start, start + stop - first)]
        reel = "AX" if piece else "BL"
        lines.append(f"{number:03}  {reel:8} {code:5} C        {' '.join([*times, record(first), record(stop)])}")
        if piece:
            lines.append(f"* FROM CLIP NAME: {piece.source.name}")
            # Not `FROM CLIP:`, which makes Premiere lose the name as well.
            lines.append(f"* OTIO REFERENCE FROM: {one_line(piece.source.location.uri)}")
        if not channels:
            lines += locators.get(first, [])
        elif max(channels) > 2:
            lines.append(f"AUD  {'3' * (3 in channels):5}{'4' * (4 in channels)}".rstrip())
    return "\n".join(lines) + "\n"


def _on_channels(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, list[int]]]:
    """Give each piece the first of the EDL's channels that are free."""
    busy_until, lacking = dict.fromkeys(_CHANNELS, 0), dict[str, None]()
    for piece in pieces:
        wanted = sum(piece.source.header.channels)
        channels = [channel for channel in _CHANNELS if busy_until[channel] <= piece.first][:wanted]
        busy_until |= dict.fromkeys(channels, piece.stop)
        if len(channels) < wanted:
            lacking[piece.source.name] = None
        if channels:
            yield piece, channels
    if lacking:
        log.warning("An EDL has four sound channels, too few for %s. The other timelines have all.", ", ".join(lacking))


def _source_start(piece: Piece, rate: Fraction) -> tuple[int, bool]:
    """An EDL has one rate. A file at another keeps its timecode's hours, minutes and seconds, and its frames scale."""
    source, base = piece.source, round(rate)
    frame = (source.header.start + piece.into / rate) * source.rate
    drops = source.header.drops and base % 30 == 0
    if source.header.drops and not drops:  # drop-frame timecode follows the clock
        return round(frame / source.rate * base), False
    return round(frame * base / max(1, round(source.rate))), drops


def _mode(drops: bool) -> str:
    return "FCM: DROP FRAME" if drops else "FCM: NON-DROP FRAME"
