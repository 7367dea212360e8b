"""FCPXML 1.9, which Final Cut Pro imports. OpenTimelineIO's adapter gets NTSC rates wrong, so this does without."""

import bisect
from fractions import Fraction
from xml.etree.ElementTree import Element

from langview.editing.timelines.layout import Layout, Piece, Source, filled
from langview.editing.timelines.markup import add, document

_CONFORMABLE = ("23.98", "24", "25", "29.97", "30", "47.95", "48", "50", "59.94", "60")


def fcpxml_text(layout: Layout) -> str:
    canvas, rate = layout.canvas, layout.canvas.rate
    root = Element("fcpxml", version="1.9")
    resources = _Resources(add(root, "resources"), rate)
    project = add(add(add(root, "library"), "event", name=layout.name), "project", name=layout.name)
    sequence = add(
        project,
        "sequence",
        format=resources.format(canvas.width, canvas.height, rate),
        duration=_time(canvas.frames / rate),
        tcStart="0s",
        tcFormat="DF" if layout.drops else "NDF",
        audioLayout="stereo",
        audioRate="48k",
    )
    spine = add(sequence, "spine")
    firsts: list[int] = []
    parents: list[tuple[Element, Fraction]] = []
    for first, stop, piece in filled(layout.shots, canvas.frames):
        offset = first / rate
        if piece is None:
            item = add(
                spine, "gap", name="Gap", offset=_time(offset), start="0s", duration=_time((stop - first) / rate)
            )
        else:
            item = resources.add_clip(spine, piece, offset, "video")
        firsts.append(first)
        parents.append((item, _start(piece, rate) if piece else Fraction(0)))

    def place(frame: int) -> tuple[Element, Fraction]:
        """There are no tracks: all else hangs on the spine's item in which it starts, by that one's clock."""
        index = bisect.bisect(firsts, frame) - 1
        item, start = parents[index]
        return item, start + (frame - firsts[index]) / rate

    for lane, pieces in enumerate(layout.spares.values(), 1):
        for piece in pieces:
            item, offset = place(piece.first)
            resources.add_clip(item, piece, offset, "video").attrib.update(lane=str(lane), enabled="0")
    for piece in layout.sounds:
        item, offset = place(piece.first)
        resources.add_clip(item, piece, offset, "audio").attrib.update(lane="-1", audioRole="dialogue")
    for marker in layout.markers:
        item, start = place(marker.first)
        add(item, "chapter-marker", start=_time(start), duration=_time(1 / rate), value=marker.title, posterOffset="0s")
    return document(root)


class _Resources:
    """Declares each format and each file once."""

    def __init__(self, element: Element, rate: Fraction) -> None:
        self._element, self._rate = element, rate
        self._ids: dict[object, str] = {}

    def format(self, width: int, height: int, rate: Fraction) -> str:
        if (key := (width, height, rate)) not in self._ids:
            add(self._element, "format", id=self._new(key), frameDuration=_time(1 / rate), width=width, height=height)
        return self._ids[key]

    def add_clip(self, parent: Element, piece: Piece, offset: Fraction, kind: str) -> Element:
        source = piece.source
        clip = add(
            parent,
            "asset-clip",
            ref=self._asset(source),
            offset=_time(offset),
            name=source.name,
            start=_time(_start(piece, self._rate)),
            duration=_time(piece.length / self._rate),
            format=self._format_of(source),
            tcFormat="DF" if source.header.drops else "NDF",
            srcEnable=kind if source.width and source.header.channels else None,
        )
        if source.rate != self._rate:
            # Otherwise Final Cut changes the speed of a file whose rate is close to the project's, and it drifts.
            name = f"{float(source.rate):.4g}"
            add(clip, "conform-rate", scaleEnabled=0, srcFrameRate=name if name in _CONFORMABLE else None)
        return clip

    def _format_of(self, source: Source) -> str | None:
        return self.format(source.width, source.height, source.rate) if source.width else None

    def _asset(self, source: Source) -> str:
        if source not in self._ids:
            header, picture = source.header, self._format_of(source)
            duration = _time(source.frames(source.rate) / source.rate)
            asset = add(self._element, "asset", id=self._new(source), name=source.name)
            asset.attrib.update(start=_time(header.start), duration=duration)
            if picture:
                asset.attrib.update(hasVideo="1", format=picture, videoSources="1")
            if header.channels:
                asset.attrib.update(hasAudio="1", audioSources="1")
                asset.attrib.update(audioChannels=str(header.channels), audioRate=str(header.sample_rate))
            add(asset, "media-rep", kind="original-media", src=source.url())
        return self._ids[source]

    def _new(self, key: object) -> str:
        self._ids[key] = f"r{len(self._ids) + 1}"
        return self._ids[key]


def _start(piece: Piece, rate: Fraction) -> Fraction:
    return piece.source.header.start + piece.into / rate


def _time(seconds: Fraction) -> str:
    return f"{seconds}s"
