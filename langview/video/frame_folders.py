"""Footage that is a folder of numbered pictures."""

import io
import math
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from langview.io import Location
from langview.parallel import thread_map
from langview.video.container import Unreadable, blaming_the_file
from langview.video.decoder import MissingFrame, Picture
from langview.video.playhead import SLACK_SECONDS


def read_picture(location: Location, shape: tuple[int, int] | None = None) -> Image.Image:
    """Read one picture as RGB, at a width and height if one is given. Raises Unreadable."""
    with blaming_the_file(location):
        data = location.read_bytes()
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
            image.draft("RGB", shape)  # a JPEG decodes several times faster at a fraction of its size
            return image.convert("RGB").resize(shape or image.size, Image.Resampling.BICUBIC)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise Unreadable("the frame is damaged") from error


def decode_folder(
    folder: Location, frame_names: str, fps: float, times: Sequence[float], shape: tuple[int, int]
) -> Iterator[Picture]:
    def read(time: float) -> Picture:
        file = folder / (frame_names % (math.floor((time + SLACK_SECONDS) * fps) + 1))
        try:
            return np.array(read_picture(file, shape))
        except Unreadable as error:
            return MissingFrame(f"{folder.name}/{file.name}: {error}.")

    return thread_map(read, times, 1 if folder.is_local else 8)
