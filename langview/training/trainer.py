"""Training what is left of a job, with its progress shown."""

import contextlib
from collections.abc import Callable, Iterator

from langview.runtime.progress import log, progress
from langview.training.checkpoints import read_state
from langview.training.launch import launch
from langview.training.resources import Resources
from langview.training.search import Fitting
from langview.training.worker import Report


def train_to_the_end(job: Fitting, resources: Resources, retries: int, steps: int, unit: str = "steps") -> None:
    """`steps` counts those of the whole job. No worker starts where its checkpoint is finished."""
    state = read_state(job.checkpoint)
    if state is not None:
        if state.finished:
            return
        log.info("Going on from the checkpoint, in epoch %d.", len(state.history) + 1)
    with steps_shown("Training", steps, unit) as on_report:
        launch(job, resources, on_report, retries)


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
