"""What a frame's colour tags mean, decided once for the models, the report and the cut, and tone mapping of HDR."""

import functools

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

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

_WHITE_NITS = 450.0
"""Well above the 203 of a white page, to leave room for skies. FFmpeg's perceptual mapping is about as bright."""
_PEAK_NITS = 1000.0
_KNEE = 0.35
"""The share of white up to which light is kept as it is."""
_STEPS = 1 << 14
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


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


def tone_map(picture: NDArray[np.uint16], is_hlg: bool, is_wide_gamut: bool) -> NDArray[np.uint8]:
    """Turn 16-bit RGB in HLG or PQ into 8-bit RGB in BT.709, by the curves of ITU-R BT.2100.

    FFmpeg's scaler can do this too, but spends seconds on a table each time that a file is opened.
    """
    light = _to_light(is_hlg).take(picture).reshape(-1, 3)
    if is_hlg:
        light *= ((light @ _LUMINANCE) ** 0.2)[:, None]  # HLG holds the scene's light; a display adds contrast
    if is_wide_gamut:
        light = light @ _BT2020_TO_BT709.T
    # The table is indexed by the square root, which spends its steps on the shadows.
    np.sqrt(light.clip(0, 1, out=light), out=light)
    light *= _STEPS - 1
    return _to_signal().take(light.astype(np.uint16)).reshape(picture.shape)


@functools.cache
def _to_light(is_hlg: bool) -> NDArray[np.float32]:
    """Give the light for each 16-bit value, as a share of the peak."""
    signal = np.linspace(0, 1, 1 << 16)
    if is_hlg:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (1 / 78.84375)
        share = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = share * 10_000 / _PEAK_NITS
    return np.asarray(light, np.float32)


@functools.cache
def _to_signal() -> NDArray[np.uint8]:
    """Keep the shadows and middle tones, and roll the highlights off so that the peak is white."""
    peak = _PEAK_NITS / _WHITE_NITS
    light = np.linspace(0, 1, _STEPS) ** 2 * peak
    above, most = np.maximum(light - _KNEE, 0) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    shown = np.minimum(light, _KNEE) + (1 - _KNEE) * above * (1 + above / most**2) / (1 + above)
    return np.asarray(np.rint(255 * shown ** (1 / 2.4)), np.uint8)
