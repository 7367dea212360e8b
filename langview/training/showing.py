"""The loop's reports as a progress bar."""

import contextlib
from collections.abc import Callable, Iterator

from langview.runtime.progress import progress
from langview.training.worker import Report


@contextlib.contextmanager
def steps_shown(title: str, total: int, unit: str = "steps") -> Iterator[Callable[[Report], None]]:
    """Show progress from the first report on, so that the workers' start does not count in the rate."""
    with contextlib.ExitStack() as stack:
        advance: Callable[[int], None] | None = None
        done = 0

        def on_report(report: Report) -> None:
            nonlocal advance, done
            if advance is None:
                advance = stack.enter_context(progress(title, total - report["steps"], unit))
            else:
                advance(max(0, report["steps"] - done))  # after a lost worker, some steps are done twice
            done = max(done, report["steps"])

        yield on_report
