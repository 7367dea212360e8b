"""`langview.study`."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass

from langview.api.export import existing_run, make_method_current
from langview.config import ConfigLike, Overrides, load_settings
from langview.io import PathLike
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

    `ready` is given the page's address. Port 0 is any free one. With `summary`, nothing is served.
    """
    settings = load_settings(config, overrides)
    workspace = Workspace.open(work)
    run = existing_run(workspace, name)
    store = Store(run)
    if not summary:
        from langview.studying.pairs import prepare
        from langview.studying.server import Server
        from langview.studying.session import Session

        comparisons = prepare(workspace, run, store, settings.study, functools.partial(make_method_current, workspace))
        with Server(Session(workspace, store, comparisons, settings), port) as server:
            for each in comparisons:
                drawn = f"{len(each.pairs):,} of the {each.clips - each.same:,} clips in which they differ"
                log.info("%s vs %s: %s.", each.method, each.against, drawn)
            with contextlib.suppress(KeyboardInterrupt):
                ready(server.url)
                server.serve_forever()
    return StudyResult(verdicts(store))
