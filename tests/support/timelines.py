"""Reading timelines back, as an editor would: by each file's own timecode."""

import os
from fractions import Fraction
from typing import NamedTuple
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import av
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


def with_timecode(path, timecode):
    """Copy a video into a QuickTime file that has a timecode track."""
    with av.open(str(path)) as source, av.open(str(path.with_suffix(".mov")), "w") as sink:
        sink.metadata["timecode"] = timecode
        streams = [sink.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size:
                packet.stream = streams[packet.stream.index]
                sink.mux(packet)
    path.unlink()
    return path.with_suffix(".mov")


def assert_valid_fcpxml(path):
    """Check by Apple's DTD, where LANGVIEW_FCPXML_DTD names a copy of it."""
    if path.suffix == ".fcpxml" and (dtd := os.environ.get("LANGVIEW_FCPXML_DTD")):
        from lxml import etree

        etree.DTD(dtd).assertValid(etree.parse(path))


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
        if element.tag != "gap":
            # As in Resolve, an asset-clip plays all of its file, whatever its srcEnable says.
            (part,) = [element] if element.tag == "asset-clip" else element.findall("video") + element.findall("audio")
            asset, source, length = assets[part.get("ref")], time(element, "start"), time(element, "duration")
            assert time(asset, "start") <= source <= time(asset, "start") + time(asset, "duration") - length
            assert (start / frame).denominator == (length / frame).denominator == 1
            if part is not element:
                assert part.get("offset") == part.get("start") == asset.get("start")
                assert part.get("duration") == asset.get("duration")
            item = Item(float(start), float(start + length), _path(asset[0].get("src")), float(source))
            if part.tag != "audio" and asset.get("hasVideo"):
                (found.spares if element.get("enabled") == "0" else found.shots).append(item)
            if part.tag != "video" and asset.get("hasAudio"):
                found.sounds.append(item)
        for child in element.findall("asset-clip") + element.findall("clip"):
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
