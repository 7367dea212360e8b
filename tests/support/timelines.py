"""Reading timelines back, as an editor would: by each file's own timecode."""

from fractions import Fraction
from typing import NamedTuple
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import opentimelineio as otio


class Item(NamedTuple):
    """In seconds. `source` is on the file's timecode."""

    start: float
    end: float
    path: str
    source: float


class Timeline(NamedTuple):
    shots: list
    sounds: list
    spares: list
    markers: list


def read_timeline(path, rate):
    if path.suffix == ".fcpxml":
        return _read_fcpxml(path)
    options = {".edl": {"rate": float(rate)}}.get(path.suffix, {})
    adapter = {".edl": "cmx_3600", ".xml": "fcp_xml", ".otio": "otio_json"}[path.suffix]
    timeline = otio.adapters.read_from_string(path.read_text(encoding="utf-8"), adapter, **options)
    found = Timeline([], [], [], [(_seconds(mark), mark.name) for mark in timeline.tracks.markers])
    for track in timeline.tracks:
        if track.name == "A2":  # an EDL's second channel
            continue
        time = -track.source_range.start_time.to_seconds() if track.source_range else 0
        for item in track:
            start, time = time, time + item.duration().to_seconds()
            found.markers.extend((_seconds(mark), mark.name) for mark in item.markers)
            if url := getattr(getattr(item, "media_reference", None), "target_url", None):
                assert _is_enabled(item) == _is_enabled(track)
                kind = (
                    found.spares if not _is_enabled(track) else found.shots if track.kind == "Video" else found.sounds
                )
                kind.append(Item(start, time, _path(url), item.source_range.start_time.to_seconds()))
    return found


def _is_enabled(item):
    """The adapter for Final Cut Pro 7 leaves this in the metadata."""
    return item.enabled and item.metadata.get("fcp_xml", {}).get("enabled") != "FALSE"


def _seconds(marker):
    return marker.marked_range.start_time.to_seconds()


def _path(url):
    if not url.startswith("file:"):
        return url
    assert url.isascii() and " " not in url
    return unquote(urlparse(url).path)


def _read_fcpxml(path):
    """OpenTimelineIO's adapter cannot read NTSC rates. A child's offset is on its parent's own clock."""

    def time(element, name):
        return Fraction(element.get(name).removesuffix("s"))

    def visit(element, start):
        if element.tag == "asset-clip":
            asset, source, length = assets[element.get("ref")], time(element, "start"), time(element, "duration")
            assert time(asset, "start") <= source <= time(asset, "start") + time(asset, "duration") - length
            assert (start / frame).denominator == (length / frame).denominator == 1
            is_sound = element.get("srcEnable") == "audio" or not asset.get("hasVideo")
            assert is_sound or element.get("srcEnable") == "video" or not asset.get("hasAudio")
            kind = found.spares if element.get("enabled") == "0" else found.sounds if is_sound else found.shots
            kind.append(Item(float(start), float(start + length), _path(asset[0].get("src")), float(source)))
        for child in element.findall("asset-clip"):
            visit(child, start + time(child, "offset") - time(element, "start"))
        for child in element.findall("chapter-marker"):
            found.markers.append((float(start + time(child, "start") - time(element, "start")), child.get("value")))

    root, found = ElementTree.parse(path).getroot(), Timeline([], [], [], [])
    assets = {asset.get("id"): asset for asset in root.iter("asset")}
    sequence = root.find("library/event/project/sequence")
    frame = time(root.find(f"resources/format[@id='{sequence.get('format')}']"), "frameDuration")
    for element in sequence.find("spine"):
        visit(element, time(element, "offset"))
    return found
