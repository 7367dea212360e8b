"""The frames of many clips, for several models, from one pass over a view."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langview.records import Span, View
from langview.sampling import FrameSpec
from langview.video.frames import MissingFrame, read_frames


def clip_frames(
    view: View, spans: Sequence[Span], specs: Sequence[FrameSpec], decoder: str = "auto"
) -> list[list[NDArray[np.uint8] | MissingFrame]]:
    """Give, for each spec and each span, an array of frames x height x width x RGB.

    A clip that lacks any of its frames is missing as a whole. A spec's arrays lie in order in one block of memory.
    """
    uses: dict[float, list[tuple[int, int, int]]] = {}
    for which, spec in enumerate(specs):
        for clip, span in enumerate(spans):
            for position, time in enumerate(spec.times(span)):
                uses.setdefault(time, []).append((which, clip, position))
    shapes = [spec.picture_shape(view) for spec in specs]
    largest = max(width for width, _ in shapes), max(height for _, height in shapes)

    clips: dict[tuple[int, int], NDArray[np.uint8] | MissingFrame] = {}
    blocks: dict[int, NDArray[np.uint8]] = {}
    times = sorted(uses)
    for time, picture in zip(times, read_frames(view, times, largest, decoder), strict=True):
        fitted: dict[int, NDArray[np.uint8]] = {}
        for which, clip, position in uses[time]:
            frames = clips.get((which, clip))
            if isinstance(frames, MissingFrame):
                continue
            if isinstance(picture, MissingFrame):
                clips[which, clip] = picture
                continue
            if which not in fitted:
                fitted[which] = specs[which].fitted(picture, view)
            if which not in blocks:
                blocks[which] = np.empty((len(spans), specs[which].count, *fitted[which].shape), np.uint8)
            if frames is None:
                frames = clips[which, clip] = blocks[which][clip]
            frames[position] = fitted[which]
    return [[clips[which, clip] for clip in range(len(spans))] for which in range(len(specs))]
