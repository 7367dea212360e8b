"""Small videos whose frames show their own number, and takes made of them."""

import shlex
import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from langview.io import Location
from langview.records import Footage, View
from langview.video.probe import probe_video
from tests.support.tools import need

_ROWS, _COLUMNS = 4, 4


def numbered_frame(number, size=(64, 48)):
    """Draw a number below 65,536 as a grid of black and white cells, which outlasts scaling and compression."""
    width, height = size
    bits = (number >> np.arange(_ROWS * _COLUMNS) & 1).reshape(_ROWS, _COLUMNS)
    cells = bits[np.arange(height) * _ROWS // height][:, np.arange(width) * _COLUMNS // width]
    return np.repeat((cells * 255).astype(np.uint8)[..., None], 3, axis=2)


def frame_number(picture):
    """Read the number back from an RGB picture of any size."""
    height, width = picture.shape[:2]
    rows = (2 * np.arange(_ROWS) + 1) * height // (2 * _ROWS)
    columns = (2 * np.arange(_COLUMNS) + 1) * width // (2 * _COLUMNS)
    bits = picture[rows][:, columns].mean(axis=2).ravel() > 127
    return int(bits @ (1 << np.arange(_ROWS * _COLUMNS)))


def write_video(
    path,
    seconds=2.0,
    *,
    fps=10,
    size=(64, 48),
    first=0,
    times=None,
    sound=None,
    sound_rate=16000,
    sound_start=0.0,
    sound_codec="aac",
    codec="libx264",
    gop=12,
    rotation=0,
    mirrored=False,
    options=None,
    codec_options=None,
):
    """Write frames numbered from `first`, evenly or at the given `times`. `sound` is mono, between -1 and 1."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = Fraction(fps).limit_denominator(1001)
    unit = 1 / rate if times is None else Fraction(1, 30000)
    stamps = range(round(seconds * rate)) if times is None else [round(time / unit) for time in times]
    with av.open(str(path), "w", options=options or {}) as container:
        tuning = {"preset": "veryfast", "x264-params": "scenecut=0:b-adapt=0"} if codec == "libx264" else {}
        video = container.add_stream(
            codec, rate=rate, options={"g": str(gop), "threads": "1"} | tuning | (codec_options or {})
        )
        video.width, video.height = size
        video.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        video.codec_context.time_base = unit
        if rotation or mirrored:
            video.set_display_rotation(rotation, hflip=mirrored)
        audio = None if sound is None else container.add_stream(sound_codec, rate=sound_rate, layout="mono")
        if audio:
            container.mux(_encoded(audio, sound, sound_rate, sound_start))
        for number, stamp in enumerate(stamps, first):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number, size), format="rgb24")
            frame.pts, frame.time_base = stamp, unit
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def write_sound(path, sound, rate=16000, codec="pcm_s16le"):
    with av.open(str(path), "w") as container:
        container.mux(_encoded(container.add_stream(codec, rate=rate, layout="mono"), sound, rate, 0.0))
    return Path(path)


def _encoded(stream, sound, rate, start):
    frame = av.AudioFrame.from_ndarray(np.asarray(sound, np.float32)[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate), Fraction(1, rate)
    return stream.encode(frame) + stream.encode(None)


def write_take(folder, *, views=("left", "right"), clips=4, seconds=None, first=0, **video):
    """Write a take with one narrated clip a second. View i's frames are numbered from `first` + 1000 i."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index, view in enumerate(views):
        write_video(folder / f"{view}.mp4", seconds or clips, first=first + 1000 * index, **video)
    if clips:
        rows = [f"{index},{index + 1},The cook does step {index} of {folder.name}.\n" for index in range(clips)]
        (folder / "narrations.csv").write_text("start,end,text\n" + "".join(rows), encoding="utf-8")
    return folder


def view_of(*paths, **fields):
    """Make a view of files that play in a row, without importing them."""
    locations = [Location.of(path) for path in paths]
    facts = [probe_video(location) for location in locations]
    files = [
        Footage(uri=location.uri, fingerprint=location.fingerprint(), **known.of_the_file)
        for location, known in zip(locations, facts, strict=True)
    ]
    picture = facts[0].model_dump(include={"width", "height", "fps", "has_audio"})
    return View(**{"name": locations[0].stem, "files": files} | picture | fields)


def ffmpeg(arguments, path):
    """Write a file with FFmpeg's own program."""
    need("ffmpeg")
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *shlex.split(arguments), path], check=True)
    return Path(path)


def decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def add_clap(path, *fractions):
    """Give a QuickTime file a clean aperture: its width, height and offsets, each as two whole numbers."""
    data = bytearray(path.read_bytes())
    movie = data.rindex(b"moov")
    entry = data.index(b"stsd", movie) + 12
    for at in [*(data.index(name, movie) - 4 for name in b"moov trak mdia minf stbl stsd".split()), entry]:
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + 40)
    data[entry + 86 : entry + 86] = struct.pack(">I4s8i", 40, b"clap", *fractions)
    path.write_bytes(data)
    return path
