"""Which runs' labels and selectors have a row: those that are current, whole, and have not seen the evaluated clips."""

from collections.abc import Iterable
from dataclasses import dataclass

from langview.errors import StaleError
from langview.evaluation.cautions import not_held_out
from langview.evaluation.choices import MakeCurrent
from langview.evaluation.scope import Scope
from langview.labeling.stamps import is_partial
from langview.models.selector.card import Card
from langview.parallel import thread_map
from langview.records import Take
from langview.workspace import Run, Workspace


@dataclass(frozen=True)
class Entries:
    rows: set[str]
    """`labels:RUN` and `selector:RUN`."""
    warnings: list[str]


def entries(
    workspace: Workspace,
    tested: Run,
    runs: dict[str, Card | None],
    scope: Scope,
    split_is_named: bool,
    make_current: MakeCurrent,
) -> Entries:
    """Stale results are refused in the run under test. In another, which may be given up, they cost only its row."""
    left_out: dict[str, str] = {}
    rows = set()
    for name, card in runs.items():
        run = workspace.run(name)
        if card:  # it is asked anew where its selections are stale
            rows.add(f"selector:{name}")
        stored = {"labels": run.label_files.names(), "selector": [] if card else run.selection_files.names()}
        for kind in (kind for kind, takes in stored.items() if not scope.picked.keys().isdisjoint(takes)):
            rows.add(row := f"{kind}:{name}")
            try:
                make_current(row, scope.picked)
            except StaleError as error:
                if name == tested.name:
                    raise
                left_out[row] = str(error)
            else:
                if gap := unreached(workspace, row, scope.takes):
                    left_out[row] = gap
    flattered = {row: cause for row, cause in not_held_out(workspace, scope, runs).items() if row in rows}
    if not split_is_named:
        advice = (
            "Hold narrated takes out as `test` in splits.csv, import and train again; "
            f"or `--set evaluate.split={scope.split}` shows the row all the same."
        )
        left_out = {row: f"{cause} {advice}" for row, cause in flattered.items()} | left_out
    warnings = [f"No {row}: {cause}" for row, cause in left_out.items()]
    return Entries(rows - left_out.keys(), warnings + [flattered[row] for row in flattered if row not in left_out])


def unreached(workspace: Workspace, method: str, takes: Iterable[Take]) -> str | None:
    """Say what to run, if a trial has left a run's labels or selector without some of these clips.

    Clips that failed do not count, since they may fail for good.
    """
    kind, _, rest = method.partition(":")
    name = rest.partition(":")[0]
    if kind not in ("labels", "selector") or name not in workspace.run_names():
        return None
    run, verb = workspace.run(name), "label" if kind == "labels" else "select"

    def was_skipped(take: Take) -> bool:
        found = run.labels(take.name) if kind == "labels" else run.selections(take.name)
        if found is None:
            return any(clip.narrations for clip in take.clips)
        return is_partial(take, found) and not run.problems.read(verb, take.name)

    if any(thread_map(was_skipped, takes, workspace.threads)):
        return f"It has results for only some of the clips. `langview {verb} WORK --name {name}` adds the rest."
    return None
