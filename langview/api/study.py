"""`langview.study`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides, load_settings
from langview.io import PathLike
from langview.labeling.current import make_method_current
from langview.runtime.progress import log
from langview.studying.store import Store
from langview.studying.summary import Verdict, verdicts
from langview.workspace import Workspace


@dataclass(frozen=True)
class StudyResult:
    comparisons: list[Verdict]
    """Those that have an answer."""


def study(
    work: PathLike,
    *,
    name: str = "main",
    summary: bool = False,
    port: int = 0,
    ready: Callable[[str], object] = print,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> StudyResult:
    """Serve the pairwise viewing study on loopback until interrupted, and then sum up all answers so far.

    Args:
        work: The workspace.
        name: The run.
        summary: Only sum up, and serve nothing.
        port: The page's port. 0 is any free one.
        ready: Is called with the page's address, which holds its token.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        The figures of each comparison that has an answer.

    Raises:
        InputError: There are no pairs to compare, or the port is taken.
    """
    settings = load_settings(config, overrides)
    workspace = Workspace.open(work, to_write=not summary)
    run = workspace.existing_run(name)
    store = Store(run)
    if not summary:
        from langview.serving.server import Server
        from langview.studying.pairs import prepare
        from langview.studying.session import Session

        with Server(port) as server:
            make_current = functools.partial(make_method_current, workspace)
            comparisons = prepare(workspace, run, store, settings.study, make_current)
            for each in comparisons:
                drawn = f"{len(each.pairs):,} of the {each.clips - each.same:,} clips in which they differ"
                log.info("%s vs %s: %s.", each.method, each.against, drawn)
            server.serve(Session(workspace, store, comparisons, settings), ready)
    return StudyResult(verdicts(store))
