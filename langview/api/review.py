"""`langview.review`."""

from collections.abc import Callable
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides, load_settings
from langview.io import PathLike
from langview.metrics.ranking import Accuracy
from langview.reviewing.session import Session
from langview.serving.server import Server
from langview.workspace import Workspace


@dataclass(frozen=True)
class ReviewResult:
    corrected: int
    """How many clips of the reviewed takes now have a correction."""
    sample: Accuracy
    """Of the run's own choices, on the clips that were judged blind."""


def review(
    work: PathLike,
    *,
    name: str = "main",
    order: str | None = None,
    against: str | None = None,
    takes: str | None = None,
    port: int = 0,
    ready: Callable[[str], object] = print,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> ReviewResult:
    """Serve the page on which a person watches clips and corrects them, on loopback, until interrupted.

    Args:
        work: The workspace.
        name: The run whose labels are shown, or whose selections where it has no labels.
        order: The clips that the page opens with: `doubtful` (the default), `differ`, `sample` or `take`.
        against: For `differ`: the other run, or `selector:RUN`.
        takes: Only the takes whose names match this glob.
        port: The page's port. 0 is any free one.
        ready: Is called with the page's address, which holds its token.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        How many clips are corrected, and the accuracy on the random sample.

    Raises:
        InputError: The run lacks what the order needs, its results are stale, or the port is taken.
    """
    settings = load_settings(config, overrides)
    workspace = Workspace.open(work, to_write=True)
    run, names = workspace.existing_run(name), list(workspace.pick(takes))
    with Server(port) as server:
        session = Session(workspace, run, names, settings, order, against)
        server.serve(session, ready)
    return ReviewResult(session.corrected(), session.accuracy())
