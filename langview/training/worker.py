"""What a training function is told about the process that runs it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

Report: TypeAlias = Mapping[str, Any]
Columns: TypeAlias = Mapping[str, NDArray[Any]]
"""Arrays with the same number of rows."""
Stream: TypeAlias = Callable[[Callable[[int], Columns], int], Iterator[Columns]]
"""Calls a function for 0, 1, 2 and so on up to a count, and gives the rows in that order, in pieces of any size."""


def _stream_here(load: Callable[[int], Columns], count: int) -> Iterator[Columns]:
    return map(load, range(count))


def _tell_nobody(report: Report) -> None:
    pass


@dataclass(frozen=True)
class Worker:
    """One of `count` processes that train together. `Worker()` is this process alone, with no Ray."""

    rank: int = 0
    count: int = 1
    report: Callable[[Report], None] = _tell_nobody
    """Tells the launcher, and waits until it has heard. Only rank 0 calls it."""
    stream: Stream = _stream_here

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def total(self, values: "Tensor") -> "Tensor":
        """Add a tensor up over all workers. Each must call it."""
        if self.count == 1:
            return values
        from torch import distributed

        values = values.clone()
        distributed.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Give every worker's value, by rank. Each must call it."""
        values = [value] * self.count
        if self.count > 1:
            from torch import distributed

            distributed.all_gather_object(values, value)
        return values
