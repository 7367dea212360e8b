"""OpenTimelineIO, which DaVinci Resolve imports."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from langview.editing.timelines.layout import AudioTrack, Layout, Piece, audio_tracks, filled, is_one_track


def otio_text(layout: Layout) -> str:
    import opentimelineio as otio

    rate, kinds = layout.canvas.rate, otio.schema.TrackKind
    timeline = otio.schema.Timeline(layout.name, global_start_time=otio.opentime.RationalTime(0, float(rate)))
    timeline.tracks.append(_track("Cut", kinds.Video, layout.shots, rate, enabled=True))
    timeline.tracks.extend(
        _track(view, kinds.Video, pieces, rate, enabled=False) for view, pieces in layout.spares.items()
    )
    timeline.tracks.extend(
        _sound_track(f"Sound {number}" if number > 1 else "Sound", sound, rate)
        for number, sound in enumerate(audio_tracks(layout.sounds), 1)
    )
    timeline.tracks.markers.extend(
        otio.schema.Marker(marker.title, _range(marker.first, marker.stop - marker.first, rate), "BLUE")
        for marker in layout.markers
    )
    return f"{timeline.to_json_string()}\n"


def _sound_track(name: str, sound: AudioTrack, rate: Fraction) -> Any:
    """The format cannot name a channel, so that is said in Resolve's own metadata."""
    from opentimelineio import schema

    track = _track(name, schema.TrackKind.Audio, [piece for piece, _ in sound.clips], rate, enabled=True)
    track.metadata["Resolve_OTIO"] = {"Audio Type": sound.kind}
    for clip, (piece, channels) in zip(track.find_clips(), sound.clips, strict=True):
        if not is_one_track(piece.source):
            named = [{"Source Channel ID": index, "Source Track ID": channels.stream} for index in channels.in_stream]
            clip.metadata["Resolve_OTIO"] = {"Channels": named}
    return track


def _track(name: str, kind: str, pieces: Sequence[Piece], rate: Fraction, enabled: bool) -> Any:
    from opentimelineio import schema

    track = schema.Track(name, kind=kind)
    track.enabled = enabled
    for first, stop, piece in filled(pieces, pieces[-1].stop):
        if piece is None:
            track.append(schema.Gap(source_range=_range(0, stop - first, rate)))
            continue
        source, start = piece.source, piece.source.header.start
        available = _range(start * source.rate, source.frames(source.rate), source.rate)
        # A plain path: Resolve does not find a file that is given as a file:// address.
        reference = schema.ExternalReference(source.location.uri, available)
        reference.name = source.name
        clip = schema.Clip(source.name, reference, _range(start * rate + piece.into, piece.length, rate))
        clip.enabled = enabled
        track.append(clip)
    return track


def _range(first: Fraction | int, length: int, rate: Fraction) -> Any:
    from opentimelineio.opentime import RationalTime, TimeRange

    return TimeRange(RationalTime(float(first), float(rate)), RationalTime(length, float(rate)))
