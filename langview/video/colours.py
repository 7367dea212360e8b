"""What a frame's colour tags mean, decided once for the models, the report and the cut."""

import av
from av.video.reformatter import ColorPrimaries, ColorTrc

BT709, BT601, YCGCO = 1, 6, 8
"""The numbers that files and FFmpeg give to the matrices between YUV and RGB."""
_FCC, _BT601_AS_PAL_NAMES_IT, _SMPTE240M, _BT2020, _BT2020_CONSTANT_LUMINANCE, _ICTCP = 4, 5, 7, 9, 10, 14
_MATRICES = {matrix: matrix for matrix in (BT709, BT601, YCGCO, _FCC, _SMPTE240M, _BT2020)} | {
    _BT601_AS_PAL_NAMES_IT: BT601,
    # FFmpeg's scaler refuses these two. The nearest matrix that it has gets their brightness right.
    _BT2020_CONSTANT_LUMINANCE: _BT2020,
    _ICTCP: _BT2020,
}
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _HDR


def is_high_definition(width: int, height: int) -> bool:
    return max(width, height) >= 1280 or min(width, height) > 576


def matrix_of(frame: av.VideoFrame) -> int:
    """Players take untagged HD for BT.709, where FFmpeg's scaler would take it for BT.601."""
    if frame.format.is_rgb or frame.format.has_palette:
        return int(frame.colorspace)
    if frame.colorspace in _MATRICES:
        return _MATRICES[frame.colorspace]
    if frame.color_primaries == ColorPrimaries.BT2020:
        return _BT2020
    return BT709 if is_high_definition(frame.width, frame.height) else BT601


def is_plainly_tagged(frame: av.VideoFrame) -> bool:
    """Say whether FFmpeg's scaler, left to itself, gives this frame the right colours."""
    matrix = matrix_of(frame)
    return not is_hdr(frame) and (matrix == BT601 or matrix == frame.colorspace == BT709)


def retag(frame: av.VideoFrame) -> None:
    """Name the matrix, and drop the tags that change nothing here: the scaler refuses a log curve or a reserved one."""
    frame.colorspace = matrix_of(frame)
    if not is_hdr(frame):
        frame.color_trc = ColorTrc.UNSPECIFIED
    if not (is_hdr(frame) and frame.color_primaries == ColorPrimaries.BT709):
        frame.color_primaries = ColorPrimaries.UNSPECIFIED
