"""Drawing with matplotlib, without a window and without a trace in the user's home."""

import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any


def picture_bytes(draw: Callable[[Any], None], ending: str = ".png") -> bytes:
    """Give `draw` an empty figure, and encode what it makes of it."""
    if "matplotlib" in sys.modules or "MPLCONFIGDIR" in os.environ:
        return _drawn(draw, ending)
    with tempfile.TemporaryDirectory() as scratch:  # or matplotlib would keep its list of fonts in the user's home
        os.environ["MPLCONFIGDIR"] = scratch
        try:
            return _drawn(draw, ending)
        finally:
            del os.environ["MPLCONFIGDIR"]


def _drawn(draw: Callable[[Any], None], ending: str) -> bytes:
    from matplotlib.figure import Figure

    figure, picture = Figure(layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # its own font lacks some scripts, and shows a box
        draw(figure)
        figure.savefig(picture, format=ending[1:], dpi=110)
    return picture.getvalue()
