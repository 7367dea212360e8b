"""HDR brought to the range of an ordinary picture.

FFmpeg's scaler can do this too, but spends seconds on a table each time that a file is opened.
The curves are those of ITU-R BT.2100.
"""

import functools

import numpy as np
from numpy.typing import NDArray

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


def tone_map(picture: NDArray[np.uint16], is_hlg: bool, is_wide_gamut: bool) -> NDArray[np.uint8]:
    """Turn 16-bit RGB in HLG or PQ into 8-bit RGB in BT.709."""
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
