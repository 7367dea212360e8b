"""What a file of corrections would change. It is checked as a whole before anything is stored."""

from dataclasses import dataclass, field
from typing import Self

from langview.datasets.readers.judgements import (
    CORRECTION_COLUMNS,
    WITHDRAWAL_COLUMNS,
    rows_by_take,
    typed_names,
    views_in,
    views_named,
    with_clips,
)
from langview.datasets.readers.values import Row, normalise_name, parse_name
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Span, Take
from langview.workspace import Run, Workspace
from langview.workspace.corrections import best_views, corrections
from langview.workspace.judgements import Judgement


@dataclass
class Changes:
    saves: list[Judgement] = field(default_factory=list)
    withdrawals: list[tuple[str, Span]] = field(default_factory=list)
    unchanged: int = 0
    """Rows that ask for what is so already, were not edited in an export, or name no view."""

    @classmethod
    def correcting(cls, workspace: Workspace, run: Run, file: Location, encoding: str | None) -> Self:
        """`run` is the one that the file was exported from, if it is an export that has lost `model_best`."""
        changes = cls()
        by_take = rows_by_take(file, CORRECTION_COLUMNS, workspace.take_names(), encoding)
        for take in thread_map(workspace.take, by_take, workspace.threads):
            rows, known = by_take[take.name], corrections(workspace, take)
            wishes = _wishes(take, rows, run)
            changed = {span: best for span, best in wishes.items() if best != known.get(span, ())}
            changes.saves += [Judgement.of(take, span, best, origin="file") for span, best in changed.items() if best]
            changes.withdrawals += [(take.name, span) for span, best in changed.items() if not best]
            changes.unchanged += len(rows) - len(changed)
        return changes

    @classmethod
    def withdrawing(cls, workspace: Workspace, file: Location, encoding: str | None) -> Self:
        """The rows may also name corrections whose clips have gone."""
        changes, present = cls(), set(workspace.take_names())
        by_take = rows_by_take(file, WITHDRAWAL_COLUMNS, present.union(workspace.judgements.takes()), encoding)
        for name, rows in by_take.items():
            judged = {each.span for each in workspace.judgements.read(name)}
            spans = sorted(judged.union(clip.span for clip in (workspace.take(name).clips if name in present else ())))
            named = judged.intersection(spans[clip] for _, clip in with_clips(name, rows, spans))
            changes.withdrawals += [(name, span) for span in sorted(named)]
            changes.unchanged += len(rows) - len(named)
        return changes

    def apply(self, workspace: Workspace) -> None:
        store = workspace.judgements
        list(thread_map(store.save, self.saves, workspace.threads))
        list(thread_map(lambda clip: store.withdraw(*clip), self.withdrawals, workspace.threads))


def _wishes(take: Take, rows: list[tuple[Row, Span]], run: Run) -> dict[Span, tuple[str, ...]]:
    """Give the best views of each clip that a row corrects, and none for one whose correction it takes back."""
    views, spans = [view.name for view in take.views], [clip.span for clip in take.clips]
    labels = run.labels(take.name)
    own = best_views(labels) if labels else {}
    wishes: dict[Span, tuple[Row, tuple[str, ...]]] = {}
    for row, clip in with_clips(take.name, rows, spans):
        span, best = spans[clip], views_in(row, "best", take.name, views)
        source = normalise_name(row.get("source", parse_name) or "")
        if source != "correction" and (not best or set(best) == _exported_label(row, source, views, own.get(span, ()))):
            continue
        first, earlier = wishes.setdefault(span, (row, best))
        if earlier != best:
            raise row.error(f"{first.place} gives the same clip other views. Keep one of the two.")
        if idle := [view.name for view in take.views if view.name in best and not view.covers(sum(span) / 2)]:
            raise row.error(f"the view {idle[0]!r} was not recording in this clip.")
    return {span: best for span, (_, best) in wishes.items()}


def _exported_label(row: Row, source: str, views: list[str], own: tuple[str, ...]) -> set[str]:
    """Give what `best` was before anybody edited it. Or a whole export would fix every label as it is."""
    if "model_best" not in row.cells:
        return set(own if source == "model" or "confidence" in row.cells else ())
    try:
        return set(views_named(typed_names(row, "model_best"), views))
    except ValueError:  # that view has gone since, and `best` does not name it
        return set()
