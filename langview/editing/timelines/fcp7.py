"""Final Cut Pro 7's XML, which Premiere imports.

OpenTimelineIO's adapter reads this in the tests. It does not write it, because it leaves out what is disabled
and the sizes and channels of the files, and fails on a camera whose rate is not one of SMPTE's.
"""

import itertools
from fractions import Fraction
from xml.etree.ElementTree import Element

from langview.editing.timelines.layout import AudioTrack, Layout, Piece, Source, audio_tracks
from langview.editing.timelines.markup import add, add_texts, document
from langview.video.headers import PictureFormat, format_timecode, has_timecode, is_ntsc
from langview.video.render.edit import Canvas

_SAMPLE_RATE = 48_000
# The format knows a pixel's shape only by a name, and by whether it is anamorphic.
_PIXEL_ASPECTS = {
    Fraction(1): ("square", False),
    Fraction(10, 11): ("NTSC-601", False),
    Fraction(40, 33): ("NTSC-601", True),
    Fraction(59, 54): ("PAL-601", False),
    Fraction(118, 81): ("PAL-601", True),
    Fraction(4, 3): ("HD-(1440x1080)", False),
    Fraction(3, 2): ("HD-(1280x1080)", False),
}
_SAME_ASPECT = 0.03  # standard definition is counted as 720 pixels wide, or as 704


def fcp7_text(layout: Layout) -> str:
    canvas = layout.canvas
    root = Element("xmeml", version="4")
    sequence = add(root, "sequence", id="sequence-1", explodedTracks="true")
    add_texts(sequence, {"name": layout.name, "duration": canvas.frames})
    _add_rate(sequence, canvas.rate)
    _add_timecode(sequence, 0, canvas.rate, layout.drops)
    media, items = add(sequence, "media"), _Items(canvas)

    video = add(media, "video")
    _add_picture(add(video, "format"), canvas.rate, PictureFormat(canvas.width, canvas.height))
    for name, pieces in [("Cut", layout.shots), *layout.spares.items()]:
        track, enabled = add(video, "track", **{"MZ.TrackName": name}), pieces is layout.shots
        for piece in pieces:
            _add_motion(items.add(track, piece, enabled), piece.source, canvas)
        add_texts(track, {"enabled": enabled, "locked": False})

    audio = add_texts(add(media, "audio"), {"numOutputChannels": 2})
    _add_samples(add(audio, "format"), _SAMPLE_RATE)
    for sound in audio_tracks(layout.sounds):
        _add_sound(audio, items, sound)

    for marker in layout.markers:
        add_texts(
            add(sequence, "marker"), {"name": marker.title, "comment": "", "in": marker.first, "out": marker.stop}
        )
    return document(root)


class _Items:
    """Numbers the clip items, and describes each file where it is first used."""

    def __init__(self, canvas: Canvas) -> None:
        self._rate = canvas.rate
        self._numbers = itertools.count(1)
        self._files: dict[Source, int] = {}

    def add(self, track: Element, piece: Piece, enabled: bool) -> Element:
        source, is_new = piece.source, piece.source not in self._files
        number = self._files.setdefault(source, len(self._files) + 1)
        item = add(track, "clipitem", id=f"clipitem-{next(self._numbers)}")
        add_texts(item, {"masterclipid": f"masterclip-{number}", "name": source.name, "enabled": enabled})
        add_texts(item, {"duration": max(source.frames(self._rate), piece.into + piece.length)})
        # Premiere and Resolve count `in` and `out` at the sequence's rate, whatever the item declares.
        _add_rate(item, self._rate)
        add_texts(item, {"start": piece.first, "end": piece.stop, "in": piece.into, "out": piece.into + piece.length})
        file = add(item, "file", id=f"file-{number}")
        if is_new:
            self._describe(file, source)
        return item

    def _describe(self, file: Element, source: Source) -> None:
        header = source.header
        rate = source.rate if has_timecode(source.rate) else self._rate
        add_texts(file, {"name": source.name, "pathurl": source.url("localhost")})
        _add_rate(file, rate)
        add_texts(file, {"duration": source.frames(rate)})
        _add_timecode(file, round(header.start * rate), rate, header.drops)
        media = add(file, "media")
        if header.picture:
            _add_picture(add(media, "video"), rate, header.picture)
        if channels := sum(header.channels):
            add_texts(_add_samples(add(media, "audio"), header.sample_rate), {"channelcount": channels})


def _add_sound(audio: Element, items: _Items, sound: AudioTrack) -> None:
    """The format has a track for each channel. Premiere joins a pair again by these attributes."""
    for side in range(sound.width):
        joined = {"currentExplodedTrackIndex": side, "totalExplodedTrackCount": sound.width}
        track = add(audio, "track", **joined, premiereTrackType=sound.kind)
        for piece, channels in sound.clips:
            item = items.add(track, piece, enabled=True)
            item.set("premiereChannelType", sound.kind.lower())
            add_texts(add(item, "sourcetrack"), {"mediatype": "audio", "trackindex": channels.in_file[side] + 1})
        add_texts(track, {"enabled": True, "locked": False})
        if sound.width > 1:
            add_texts(track, {"outputchannelindex": side + 1})


def _add_motion(item: Element, source: Source, canvas: Canvas) -> None:
    """Premiere shows an imported file at its own size and as it is stored, unless the XML fits and turns it."""
    picture = source.header.picture
    assert picture is not None
    width, height = float(picture.width * picture.pixel_aspect), float(picture.height)
    if picture.clockwise % 180:
        width, height = height, width
    scale = round(100 * min(canvas.width / width, canvas.height / height), 3)
    if scale == 100 and not picture.clockwise:
        return
    effect = add_texts(add(add(item, "filter"), "effect"), {"name": "Basic Motion", "effectid": "basic"})
    add_texts(effect, {"effectcategory": "motion", "effecttype": "motion", "mediatype": "video"})
    for name, value in ("Scale", scale), ("Rotation", picture.clockwise):
        parameter = add(effect, "parameter", authoringApp="PremierePro")
        add_texts(parameter, {"parameterid": name.lower(), "name": name, "value": f"{value:g}"})


def _add_rate(parent: Element, rate: Fraction) -> None:
    add_texts(add(parent, "rate"), {"timebase": round(rate), "ntsc": is_ntsc(rate)})


def _add_timecode(parent: Element, frame: int, rate: Fraction, drops: bool) -> None:
    timecode = add(parent, "timecode")
    _add_rate(timecode, rate)
    text = format_timecode(frame, round(rate), drops)
    add_texts(timecode, {"string": text, "frame": frame, "displayformat": "DF" if drops else "NDF"})


def _add_picture(parent: Element, rate: Fraction, picture: PictureFormat) -> None:
    """A shape of pixel that has no name is left unsaid, for the editor to read from the file."""
    element = add(parent, "samplecharacteristics")
    _add_rate(element, rate)
    add_texts(element, {"width": picture.width, "height": picture.height})
    nearest = min(_PIXEL_ASPECTS, key=lambda aspect: abs(aspect - picture.pixel_aspect))
    if abs(nearest / picture.pixel_aspect - 1) < _SAME_ASPECT:
        name, anamorphic = _PIXEL_ASPECTS[nearest]
        if nearest == Fraction(4, 3) and picture.height == 720:
            name = "HD-(960x720)"
        add_texts(element, {"anamorphic": anamorphic, "pixelaspectratio": name})
    add_texts(element, {"fielddominance": picture.first_field or "none"})


def _add_samples(parent: Element, rate: int) -> Element:
    add_texts(add(parent, "samplecharacteristics"), {"depth": 16, "samplerate": rate})
    return parent
