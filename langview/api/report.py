"""`report`: one HTML file about a run."""

from dataclasses import asdict, dataclass

from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.io import PathLike
from langview.labeling.current import make_current
from langview.models.selector.card import read_card
from langview.models.selector.examples import labels_run
from langview.reporting.page import write_report
from langview.studying.store import Store
from langview.studying.summary import verdicts
from langview.workspace import Workspace


@dataclass(frozen=True)
class ReportResult:
    takes: int
    clips: int
    shown: int
    """How many of the clips the page shows with pictures."""
    path: str


def report(
    work: PathLike, *, name: str = "main", config: ConfigLike = None, overrides: Overrides = None
) -> ReportResult:
    """Write a run's report: figures, charts and clips, in one HTML file that opens offline.

    Args:
        work: The workspace.
        name: The run.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        The report's path, and how many clips it shows.

    Raises:
        InputError: The run has neither labels nor selections, or they are stale.
    """
    settings = load_settings(config, overrides)
    workspace = Workspace.open(work)
    run = workspace.run(name)
    card = read_card(run.selector)
    make_current(workspace, labels_run(workspace, run, card.settings.get("labels")) if card else run, selections=False)
    make_current(workspace, run, labels=False)
    unreadable: list[InputError] = []
    studied = [asdict(verdict) for verdict in verdicts(Store(run, unreadable.append))]
    written = write_report(workspace, run, settings, studied, unreadable)
    return ReportResult(written.summary.takes, written.summary.clips, written.shown, run.report.uri)
