"""Each file enters a timeline as it is: with its own timecode, shape, rate and sound, and in its own place."""

import json
import struct
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest

import langview
from langview.config import load_settings
from langview.editing.scores import Scores
from langview.editing.timelines.layout import lay_out
from langview.editing.write import WRITERS, write_cut
from langview.io import Location
from langview.records import Footage, Take, Track
from langview.video.container import open_media
from langview.video.headers import read_header, read_timecode_track
from langview.video.render.edit import Canvas, Edit, Shot, Sound
from tests.support.cuts import EVERY_CLIP, beeps, numbers, score_file
from tests.support.timelines import assert_valid_fcpxml, read_timeline, with_timecode
from tests.support.videos import add_clap, ffmpeg, view_of, write_video

ENDINGS = [".otio", ".xml", ".fcpxml", ".edl"]
NTSC = Fraction(30000, 1001)


def cut_of(take, ending, seconds=1, **changes):
    out = take.parent / f"cut{ending}"
    langview.cut(take, out, scores=score_file(take.parent, ["cam"] * seconds, ["cam"]), overrides=changes)
    return out


def written(folder, edit, ending):
    WRITERS[ending](edit, folder / f"cut{ending}", load_settings())
    assert_valid_fcpxml(folder / f"cut{ending}")
    return folder / f"cut{ending}"


def patch_timecode(path, *, flags=0, count=None, base=None, scale=None):
    """Change the description of a `tmcd` track, or its one sample."""
    with av.open(str(path)) as container:
        sample = container.streams.data[0].index_entries[0].pos
    data = bytearray(path.read_bytes())
    entry = data.index(b"tmcd", data.rindex(b"stsd")) + 4
    struct.pack_into(">I", data, entry + 12, flags)
    if scale is not None:
        struct.pack_into(">I", data, entry + 16, scale)
    if base is not None:
        data[entry + 24] = base
    if count is not None:
        struct.pack_into(">i", data, sample, count)
    path.write_bytes(data)
    return path


def as_sony_writes_it(path, hours, minutes, seconds, frames):
    """Turn a timecode track into one of real-time metadata, whose sample has the timecode from its 14th byte on."""
    data = bytearray(path.read_bytes())
    movie, track = data.rindex(b"moov"), data.rindex(b"trak")
    data[movie:] = data[movie:].replace(b"tref", b"skip")
    data[track:] = data[track:].replace(b"tmcd", b"meta", 1).replace(b"tmcd", b"rtmd")
    sample = bytes([0] * 13 + [hours, minutes, seconds, 0, frames])
    struct.pack_into(">I", data, data.index(b"stsz", track) + 8, len(sample))
    struct.pack_into(">I", data, data.index(b"stco", track) + 12, len(data) + 8)
    path.write_bytes(data + struct.pack(">I4s", 8 + len(sample), b"mdat") + sample)


@pytest.mark.parametrize(("ending", "start"), [(".fcpxml", 0), (".otio", 7384.2), (".xml", 7384.2), (".edl", 7384.2)])
def test_sonys_timecode_is_for_every_editor_but_final_cut(tmp_path, ending, start):
    as_sony_writes_it(with_timecode(write_video(tmp_path / "take/cam.mp4", 1, fps=25), "09:00:00:00"), 2, 3, 4, 5)
    (shot,) = read_timeline(cut_of(tmp_path / "take", ending), 25).shots
    assert shot.source == pytest.approx(start)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_timecode_track_that_ffmpeg_gives_no_tag_for_is_read(tmp_path, ending):
    video = patch_timecode(with_timecode(write_video(tmp_path / "take/cam.mp4", 1, fps=24), "19:00:00:12"), flags=1)
    with av.open(str(video)) as container:
        assert not any("timecode" in stream.metadata for stream in container.streams)
    out = cut_of(tmp_path / "take", ending)
    assert [shot.source for shot in read_timeline(out, 24).shots] == [19 * 3600 + 0.5]
    assert not any(mark in out.read_text() for mark in ('"DF"', ">DF<", "FCM: DROP"))


@pytest.mark.parametrize(
    ("rate", "change", "frame"),
    [(NTSC, {"base": 29}, 108_000), (25, {"count": -25}, 86_399 * 25), (25, {"base": 0}, 90_000)],
    ids=["rounded down", "before midnight", "no base"],
)
def test_odd_timecode_tracks_give_their_frame(tmp_path, rate, change, frame):
    video = patch_timecode(with_timecode(write_video(tmp_path / "a.mp4", 0.2, fps=rate), "01:00:00:00"), **change)
    assert read_header(Location.of(video), Fraction(rate)).start * rate == frame


def test_a_damaged_timecode_track_is_not_read_as_one(tmp_path):
    video = patch_timecode(with_timecode(write_video(tmp_path / "a.mp4", 0.2, fps=25), "01:00:00:00"), scale=0)
    with open_media(Location.of(video)) as media:
        assert read_timecode_track(media) is None


def write_channels(path, counts, *, picture=False, pixel_aspect=1, size=(64, 48), codec_options=None):
    """Write a second with a silent stream for each number of channels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", rate=25, options=codec_options or {}) if picture else None
        sounds = [container.add_stream("pcm_s16le", rate=8000, layout=f"{count}c") for count in counts]
        if video:
            video.width, video.height = size
            video.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
            for _ in range(25):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((*size[::-1], 3), np.uint8))))
            container.mux(video.encode(None))
        for stream, count in zip(sounds, counts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * count), np.int16), "s16", f"{count}c")
            frame.sample_rate = 8000
            container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.fixture
def phone(tmp_path):
    """One camera's files: landscape at 25, portrait at 50, and anamorphic and interlaced at 25."""
    folder = tmp_path / "take/cam"
    with_timecode(write_video(folder / "1.mp4", 1, fps=25, size=(64, 48)), "01:00:00:00")
    with_timecode(write_video(folder / "2.mp4", 1, fps=50, size=(64, 48), rotation=-90), "02:00:00:25")
    interlaced = {"x264-params": "bff=1"}
    write_channels(folder / "3.mov", [], picture=True, pixel_aspect="4/3", size=(48, 48), codec_options=interlaced)
    (folder.parent / "narrations.csv").write_text("start,end,text\n0,1,Chop.\n")
    return folder.parent


SMALL = {"cut.width": 64, "cut.height": 48, "cut.fps": 25, "import.sync": "none"}


@pytest.mark.parametrize("ending", ENDINGS)
def test_files_in_a_row_each_keep_their_timecode_whatever_their_rate(phone, ending):
    shots = read_timeline(cut_of(phone, ending, **SMALL), 25).shots
    assert [(shot.start, shot.end) for shot in shots] == [(0, 1), (1, 2), (2, 3)]
    assert [shot.source for shot in shots] == pytest.approx([3600, 7200.5, 0], abs=0.021)


def test_final_cut_is_told_each_files_shape_rate_pixels_and_fields(phone):
    out = cut_of(phone, ".fcpxml", **SMALL)
    assert_valid_fcpxml(out)
    root = ElementTree.parse(out)
    formats = [root.find(f".//format[@id='{asset.get('format')}']") for asset in root.iter("asset")]
    keys = "width", "height", "frameDuration", "paspH", "paspV", "fieldOrder"
    assert [tuple(map(each.get, keys)) for each in formats] == [
        ("64", "48", "1/25s", None, None, None),
        ("48", "64", "1/50s", None, None, None),
        ("48", "48", "1/25s", "4", "3", "lower first"),
    ]


def test_premiere_is_told_each_files_shape_rate_pixels_and_fields(phone):
    items = list(ElementTree.parse(cut_of(phone, ".xml", **SMALL)).iter("clipitem"))
    keys = "width", "height", "timebase", "pixelaspectratio", "fielddominance"
    assert [tuple(item.findtext(f"file//{key}") for key in keys) for item in items] == [
        ("64", "48", "25", "square", "none"),
        ("64", "48", "50", "square", "none"),
        ("48", "48", "25", "HD-(1440x1080)", "lower"),
    ]
    assert [[value.text for value in item.iter("value")] for item in items] == [[], ["75", "90"], []]


@pytest.mark.parametrize(
    ("aspect", "name", "anamorphic"), [("64/45", "PAL-601", "TRUE"), ("8/9", "NTSC-601", "FALSE"), (2, None, None)]
)
def test_premiere_gets_the_name_of_a_pixels_shape_and_never_a_wrong_one(tmp_path, aspect, name, anamorphic):
    write_channels(tmp_path / "take/cam.mov", [], picture=True, pixel_aspect=aspect)
    file = ElementTree.parse(cut_of(tmp_path / "take", ".xml")).find(".//file")
    assert (file.findtext(".//pixelaspectratio"), file.findtext(".//anamorphic")) == (name, anamorphic)


@pytest.mark.parametrize(("ending", "size"), [(".fcpxml", "resources/format[last()]"), (".xml", ".//file//video/*")])
def test_a_files_size_is_that_of_its_clean_aperture(tmp_path, ending, size):
    video = write_channels(tmp_path / "take/cam.mov", [], picture=True, size=(128, 64))
    add_clap(video, 96, 1, 48, 1, 0, 1, 0, 1)
    root = ElementTree.parse(cut_of(tmp_path / "take", ending))
    assert [root.find(size).get(key) or root.find(size).findtext(key) for key in ("width", "height")] == ["96", "48"]
    assert root.find(".//effect") is None


@pytest.mark.parametrize(
    ("encoding", "name", "field"),
    [
        ("-vf setfield=bff -c:v dvvideo", "a.dv", "lower"),
        ("-vf setfield=bff -c:v dvvideo", "a.avi", "lower"),
        ("-vf setfield=tff -c:v mpeg2video -flags +ildct -top 1", "a.mxf", "upper"),
        ("-vf setfield=bff -c:v libx264 -flags +ildct", "a.mts", "lower"),
        ("-c:v mjpeg -field_order bb", "a.mov", "lower"),
        ("-c:v mjpeg", "a.mov", None),
    ],
)
def test_the_first_field_is_known_whether_the_frames_or_the_container_say_it(tmp_path, encoding, name, field):
    video = ffmpeg(f"-f lavfi -i color=s=720x576:r=25:d=0.2 {encoding}", tmp_path / name)
    assert read_header(Location.of(video), Fraction(25)).picture.first_field == field


@pytest.mark.parametrize("base", [48, 240])
def test_an_action_cameras_fractional_rate_is_not_rounded(tmp_path, base):
    video = tmp_path / "take/cam.mov"
    video.parent.mkdir()
    ffmpeg(f"-f lavfi -i color=s=64x48:d=1 -r {base * 1000}/1001 -timecode 10:00:00:00", video)
    assert ElementTree.parse(cut_of(video.parent, ".fcpxml")).find(".//asset").get("start") == "36036s"


def test_otio_gives_each_files_length_at_its_own_rate(phone):
    clips = json.loads(cut_of(phone, ".otio", **SMALL).read_text())["tracks"]["children"][0]["children"]
    lengths = [clip["media_references"]["DEFAULT_MEDIA"]["available_range"]["duration"] for clip in clips]
    assert [(length["value"], length["rate"]) for length in lengths] == [(25, 25), (50, 50), (25, 25)]


@pytest.fixture
def microphones(tmp_path):
    """A camera's stereo and mono streams for a second, and then two recorders at once, one with six channels."""
    camera = view_of(write_channels(tmp_path / "cam.mov", [2, 1], picture=True))
    six, one = (
        Track(
            files=(Footage(uri=str(write_channels(tmp_path / name, [count])), fingerprint="", duration=1),), offset=-1
        )
        for name, count in (("six.wav", 6), ("one.wav", 1))
    )
    sounds = Sound(0, 25, camera), Sound(25, 50, one), Sound(25, 50, six)
    take = Take(name="take", views=(camera,), clips=())
    return Edit(take, Canvas(64, 48, Fraction(25), 50), (Shot(0, 25, camera),), sounds)


def test_final_cut_hears_every_channel_once_and_no_shots_own_sound(microphones, tmp_path):
    out = written(tmp_path, microphones, ".fcpxml")
    root = ElementTree.parse(out)
    heard = [
        (clip.get("name"), clip.get("lane"), clip[0].get("srcID"), clip[0].get("srcCh"))
        for clip in root.findall(".//clip[audio]")
    ]
    assert heard == [
        ("cam.mov", "-1", "1", "1, 2"),
        ("cam.mov", "-2", "2", "1"),
        *(("six.wav", str(-2 - channel), "1", str(channel)) for channel in range(1, 7)),
    ]
    assert [(clip.get("name"), clip.get("lane")) for clip in root.iter("asset-clip")] == [("one.wav", "-2")]
    assert "srcEnable" not in out.read_text() and len(read_timeline(out, 25).sounds) == 9


def test_premiere_hears_every_channel_once(microphones, tmp_path):
    root = ElementTree.parse(written(tmp_path, microphones, ".xml"))
    tracks = [
        [(item.findtext("name"), int(item.findtext(".//trackindex"))) for item in track.iter("clipitem")]
        for track in root.findall("sequence/media/audio/track")
    ]
    camera = [[("cam.mov", 1)], [("cam.mov", 2)], [("cam.mov", 3), ("one.wav", 1)]]
    assert tracks == camera + [[("six.wav", channel)] for channel in range(1, 7)]
    assert [count.text for count in root.iter("channelcount")] == ["3", "1", "6"]


def test_resolve_hears_every_channel_once(microphones, tmp_path):
    tracks = json.loads(written(tmp_path, microphones, ".otio").read_text())["tracks"]["children"][1:]
    assert [track["metadata"]["Resolve_OTIO"]["Audio Type"] for track in tracks] == ["Stereo"] + ["Mono"] * 7
    heard = [
        (clip["name"], channel["Source Track ID"], channel["Source Channel ID"])
        for track in tracks
        for clip in track["children"]
        for channel in clip["metadata"].get("Resolve_OTIO", {}).get("Channels", [])
    ]
    assert heard == [("cam.mov", 0, 0), ("cam.mov", 0, 1), ("cam.mov", 1, 0), *(("six.wav", 0, n) for n in range(6))]


def test_an_edl_fills_its_four_channels_and_names_what_has_more(microphones, tmp_path, caplog):
    events = [event.splitlines() for event in written(tmp_path, microphones, ".edl").read_text().split("\n\n")[1:]]
    found = [(event[0].split()[2], *(line for line in event if line.startswith("AUD"))) for event in events]
    assert found == [("V",), ("AA", "AUD  3"), ("V",), ("A",), ("A2", "AUD  3    4")]
    assert "too few for six.wav" in caplog.text


def starting(track, *starts):
    files = (file.model_copy(update={"start": start}) for file, start in zip(track.files, starts, strict=True))
    return track.model_copy(update={"files": tuple(files)})


@pytest.fixture
def restarted(tmp_path):
    """The best camera is stopped from 1 to 2 s, and one could not be placed. The recorder has three parts."""
    parts = (write_video(tmp_path / f"{n}.mp4", 1, fps=25, first=100 * n, sound=beeps(1)) for n in (1, 2))
    best = starting(view_of(*parts, name="best"), None, 2.0)
    wide = view_of(write_video(tmp_path / "wide.mp4", 3, fps=25, first=1000))
    lost = view_of(write_video(tmp_path / "lost.mp4", 3, fps=50, size=(128, 32), sound=beeps(3)), placed=False)
    files = [
        Footage(uri=str(write_channels(tmp_path / f"r{n}.wav", [2])), fingerprint="", duration=1) for n in range(3)
    ]
    take = Take(name="take", views=(best, lost, wide), clips=(), sound=Track(files=tuple(files)))
    return take, Scores([(0, 3)], np.array([[[2.0, 3.0, 1.0]]]))


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_clip_lies_in_a_gap_or_comes_from_a_view_that_was_not_placed(restarted, tmp_path, ending):
    out = tmp_path / f"cut{ending}"
    write_cut(*restarted, Location.of(out), load_settings(None, EVERY_CLIP))
    timeline = read_timeline(out, 25)
    shots, spares, sounds = (
        [(item.start, item.end, Path(item.path).stem, item.source) for item in items]
        for items in (timeline.shots, timeline.spares, timeline.sounds)
    )
    assert shots == [(0, 1, "1", 0), (1, 2, "wide", 1), (2, 3, "2", 0)]
    assert spares == ([] if ending == ".edl" else [(0, 1, "wide", 0), (2, 3, "wide", 2)])
    assert sounds == [(n, n + 1, f"r{n}", 0) for n in range(3)]
    assert "lost" not in out.read_text()


def test_the_video_shows_another_view_during_a_gap_even_against_a_pin(restarted, tmp_path):
    settings = load_settings(None, {"cut.pin": ["best"]})
    result, problems = write_cut(*restarted, Location.of(tmp_path / "cut.mp4"), settings)
    assert numbers(result.path) == [*range(100, 125), *range(1025, 1050), *range(200, 225)]
    assert (result.width, result.height, result.fps) == (64, 48, 25)
    assert "no picture for 1 s" in problems[0].reason


def test_no_clip_outlasts_a_file_that_fills_its_last_frame_only_in_part(tmp_path):
    view = view_of(write_video(tmp_path / "cam.mp4", 0.52, fps=25))  # 15.6 frames at 30
    edit = Edit(Take(name="take", views=(view,), clips=()), Canvas(64, 48, Fraction(30), 16), (Shot(0, 16, view),))
    assert [(piece.first, piece.stop, piece.into) for piece in lay_out(edit).shots] == [(0, 15, 0), (15, 16, 14)]
