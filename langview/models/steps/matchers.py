"""Which query answers for which true step. A table of costs is true steps x queries, with no more rows than columns.

SODA's table is filled so that every true step is matched: S[i,j] = min(S[i,j-1], S[i-1,j-1] + C[i,j]). A row is then
a running minimum, and a batch takes one array operation for each true step.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from langview.config.steps import Matcher
from langview.models.steps.segments import Floats


def hungarian(costs: Floats) -> NDArray[np.int64]:
    """Give each row's column in the cheapest matching, in whatever order."""
    return np.asarray(linear_sum_assignment(costs)[1], np.int64)


def in_order(costs: Floats) -> NDArray[np.int64]:
    """Give each row's column in the cheapest matching whose columns rise with its rows."""
    count, queries = costs.shape
    # Row i needs i columns before it and the other rows' after it, which leaves it this many.
    free = queries - count + 1
    ending_at, best = [], np.zeros(free)
    for row in range(count):
        ending_at.append(best + costs[row, row : row + free])
        best = np.minimum.accumulate(ending_at[-1])
    columns = np.zeros(count, np.int64)
    for row in reversed(range(count)):
        free = int(ending_at[row][:free].argmin()) + 1
        columns[row] = row + free - 1
    return columns


def soft_total(costs: Tensor, counts: Tensor, gamma: float) -> Tensor:
    """Give the last cell of each video's table with a soft minimum: -gamma log sum exp(-x / gamma).

    `costs` is videos x rows x columns, of which the first `counts` rows are real. The gradient is each pair's
    probability of being matched, over all matchings in order.
    """
    scaled = -costs / gamma
    row_of_table = torch.zeros_like(scaled[:, 0])
    last_cells = [row_of_table[:, -1]]
    for row, gains in enumerate(scaled.unbind(1)):
        row_of_table = (row_of_table[:, : gains.shape[1] - row] + gains[:, row:]).logcumsumexp(1)
        last_cells.append(row_of_table[:, -1])
    return -gamma * torch.stack(last_cells, 1).gather(1, counts[:, None])[:, 0]


MATCHERS: dict[Matcher, Callable[[Floats], NDArray[np.int64]]] = {
    "hungarian": hungarian,
    "soda": in_order,
    "softsoda": in_order,
}
"""SoftSODA pairs as SODA does, and adds `soft_total` to the loss."""
