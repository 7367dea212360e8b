"""SODA's table: the best one-to-one matching that keeps both lists in order.

A cell's move from its left neighbour is a running maximum along the row, so a row is one array operation.
"""

import numpy as np

from langview.models.steps.segments import Floats


def table(gains: Floats) -> Floats:
    """Fill S[i,j] = max(S[i-1,j], S[i,j-1], S[i-1,j-1] + gains[i,j]), below and right of a border of zeros."""
    best = np.zeros((gains.shape[0] + 1, gains.shape[1] + 1))
    for row, gain in enumerate(gains):
        np.maximum.accumulate(np.maximum(best[row, 1:], best[row, :-1] + gain), out=best[row + 1, 1:])
    return best


def total(gains: Floats) -> float:
    return float(table(gains if gains.shape[0] <= gains.shape[1] else gains.T)[-1, -1])


def pairs(gains: Floats) -> list[tuple[int, int]]:
    """Trace the best matching back, as rows and columns. A pair that gains nothing is left out."""
    best, found = table(gains), []
    row, column = gains.shape
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            found.append((row, column))
    return found[::-1]
