"""A view's pooled tokens, and the bytes in which they are stored. Nothing here imports torch."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Tokens: TypeAlias = NDArray[np.float16]
"""1 x grid x grid x channels."""


def pack(tokens: NDArray[np.floating]) -> bytes:
    """Encode tokens. The first number is the side of the grid."""
    limit = np.finfo(np.float16).max
    return np.concatenate([[tokens.shape[1]], tokens.ravel().clip(-limit, limit)]).astype("<f2").tobytes()


def unpack(blob: bytes) -> Tokens:
    numbers = np.frombuffer(blob, "<f2")
    return numbers[1:].reshape(1, int(numbers[0]), int(numbers[0]), -1)
