"""FCPXML 1.9, which Final Cut Pro imports. OpenTimelineIO's adapter gets NTSC rates wrong, so this does without."""

import bisect
from fractions import Fraction
from xml.etree.ElementTree import Element

from langview.editing.timelines.layout import Channels, Layout, Piece, Source, audio_tracks, filled, is_one_track
from langview.editing.timelines.markup import add, document
from langview.runtime.progress import log
from langview.video.headers import PictureFormat

_CONFORMABLE = ("23.98", "24", "25", "29.97", "30", "47.95", "48", "50", "59.94", "60")


def fcpxml_text(layout: Layout) -> str:
    canvas, rate = layout.canvas, layout.canvas.rate
    if any(piece.source.header.in_quicktime_tag for piece in layout.shots):
        log.info("Final Cut cannot see a camera's timecode, so its files start at 0. For Resolve, write .otio.")
    root = Element("fcpxml", version="1.9")
    resources = _Resources(add(root, "resources"), PictureFormat(canvas.width, canvas.height), rate)
    project = add(add(add(root, "library"), "event", name=layout.name), "project", name=layout.name)
    sequence = add(
        project,
        "sequence",
        format=resources.project_format,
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
            item = resources.add_picture(spine, piece, offset)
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
            resources.add_picture(item, piece, offset).attrib.update(lane=str(lane), enabled="0")
    for lane, track in enumerate(audio_tracks(layout.sounds), 1):
        for piece, channels in track.clips:
            item, offset = place(piece.first)
            resources.add_sound(item, piece, offset, channels).set("lane", str(-lane))
    for marker in layout.markers:
        item, start = place(marker.first)
        add(item, "chapter-marker", start=_time(start), duration=_time(1 / rate), value=marker.title, posterOffset="0s")
    return document(root)


class _Resources:
    """Declares each format and each file once.

    An `asset-clip` plays all of its file: Resolve ignores `srcEnable` there. So a part of a file is a `clip`
    that holds only that `video` or `audio`, over the file's whole length, so that it can be trimmed outwards.
    """

    def __init__(self, element: Element, picture: PictureFormat, rate: Fraction) -> None:
        self._element, self._rate = element, rate
        self._ids: dict[object, str] = {}
        self.project_format = self._format(picture, rate)

    def add_picture(self, parent: Element, piece: Piece, offset: Fraction) -> Element:
        source = piece.source
        is_whole = not source.header.channels
        clip = self._add_clip(parent, piece, offset, is_whole, self._format_of(source))
        if source.rate != self._rate:
            # Otherwise Final Cut changes the speed of a file whose rate is close to the project's, and it drifts.
            name = f"{float(source.rate):.4g}"
            add(clip, "conform-rate", scaleEnabled=0, srcFrameRate=name if name in _CONFORMABLE else None)
        if not is_whole:
            self._add_part(clip, "video", source)
        return clip

    def add_sound(self, parent: Element, piece: Piece, offset: Fraction, channels: Channels) -> Element:
        source = piece.source
        if not source.header.picture and is_one_track(source):
            clip = self._add_clip(parent, piece, offset, True, None)
            clip.set("audioRole", "dialogue")
            return clip
        clip = self._add_clip(parent, piece, offset, False, self.project_format)
        numbers = ", ".join(str(channel + 1) for channel in channels.in_stream)
        self._add_part(clip, "audio", source, srcID=channels.stream + 1, srcCh=numbers, role="dialogue")
        return clip

    def _add_clip(self, parent: Element, piece: Piece, offset: Fraction, is_whole: bool, format: str | None) -> Element:
        return add(
            parent,
            "asset-clip" if is_whole else "clip",
            ref=self._asset(piece.source) if is_whole else None,
            offset=_time(offset),
            name=piece.source.name,
            start=_time(_start(piece, self._rate)),
            duration=_time(piece.length / self._rate),
            format=format,
            tcFormat="DF" if piece.source.header.drops else "NDF",
        )

    def _add_part(self, clip: Element, kind: str, source: Source, **attributes: object) -> None:
        start = _time(source.header.start)
        add(clip, kind, ref=self._asset(source), offset=start, start=start, duration=_length(source), **attributes)

    def _format_of(self, source: Source) -> str | None:
        return self._format(source.header.picture.upright, source.rate) if source.header.picture else None

    def _format(self, picture: PictureFormat, rate: Fraction) -> str:
        if (key := (picture, rate)) not in self._ids:
            aspect = picture.pixel_aspect
            add(
                self._element,
                "format",
                id=self._new(key),
                frameDuration=_time(1 / rate),
                fieldOrder=picture.first_field and f"{picture.first_field} first",
                width=picture.width,
                height=picture.height,
                **({} if aspect == 1 else {"paspH": aspect.numerator, "paspV": aspect.denominator}),
            )
        return self._ids[key]

    def _asset(self, source: Source) -> str:
        if source not in self._ids:
            header, picture = source.header, self._format_of(source)
            asset = add(self._element, "asset", id=self._new(source), name=source.name)
            asset.attrib.update(start=_time(header.start), duration=_length(source))
            if picture:
                asset.attrib.update(hasVideo="1", format=picture, videoSources="1")
            if any(header.channels):
                asset.attrib.update(hasAudio="1", audioSources=str(len(header.channels)))
                asset.attrib.update(audioChannels=str(sum(header.channels)), audioRate=str(header.sample_rate))
            add(asset, "media-rep", kind="original-media", src=source.url())
        return self._ids[source]

    def _new(self, key: object) -> str:
        self._ids[key] = f"r{len(self._ids) + 1}"
        return self._ids[key]


def _start(piece: Piece, rate: Fraction) -> Fraction:
    return piece.source.header.start + piece.into / rate


def _length(source: Source) -> str:
    return _time(source.frames(source.rate) / source.rate)


def _time(seconds: Fraction) -> str:
    return f"{seconds}s"
