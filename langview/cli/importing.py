"""`langview import`."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.importing import ImportResult, TakePreview

_LINES_OF_A_LIST = 10
_TAKES_SHOWN, _CLIPS_SHOWN, _LETTERS_SHOWN = 5, 3, 80

Prune = Annotated[
    bool, typer.Option("--prune", help="Remove the takes and views that SOURCE no longer has, with their labels.")
]


def import_(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="The footage: a folder, or an address such as s3://… or hf://….")
    ],
    work: common.Work,
    layout: Annotated[
        str | None,
        typer.Option(
            "--layout",
            metavar="NAME",
            help="folder, tables, LeRobot, Ego-Exo4D, LEMMA, Assembly101, WebDataset, a plug-in, or auto.",
        ),
    ] = None,
    sync: common.Sync = None,
    transcribe: common.Transcribe = False,
    takes: common.Takes = None,
    limit: common.Limit = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Work out the frozen mean gap (alpha) anew.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the takes, views and clips that would be made.")
    ] = False,
    prune: Prune = False,
    overwrite: common.Overwrite = False,
    strict: common.Strict = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Read a folder of takes, one take, a views table, or a dataset such as LeRobot's."""
    settings = common.settings_of(config, assignments, sync, transcribe)
    if layout is not None:
        settings["overrides"]["import.layout"] = layout
    settings |= {"refresh": refresh, "prune": prune, "overwrite": overwrite, "dry_run": dry_run}
    result = langview.import_(source, work, takes=takes, limit=limit, **settings)
    if dry_run:
        lines = [*_preview(result), *import_summary(result), "Nothing was written."]
    else:
        lines = [*import_summary(result), *common.skipped(result.problems, work), f"Workspace: {result.path}"]
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def import_summary(result: "ImportResult") -> list[str]:
    length = f"{result.hours:,.2f} hours" + (f" ({result.hours * 3600:,.0f} s)" if result.hours < 0.1 else "")
    changes = {
        "new": result.added,
        "changed": result.changed,
        "renamed": len(result.renamed),
        "removed": result.removed,
    }
    changed = ", ".join(f"{count:,} {what}" for what, count in changes.items() if count) or "nothing changed"
    lines = [
        f"{'Would import' if result.dry_run else 'Imported'} {counted(result.takes, 'take')} ({changed}): "
        f"{counted(result.views, 'view')}, {counted(result.clips, 'clip')}, {length}. "
        f"Takes with poses: {result.takes_with_poses:,}.",
        "Clips by split: " + ", ".join(f"{count:,} {split}" for split, count in result.splits.items()) + ".",
    ]
    if result.takes_split_within:
        which = (
            "all of them train" if result.takes_split_within == result.takes else f"{result.takes_split_within} train"
        )
        lines.append(f"With fewer than five takes at first, {which}, and the last fifth of each validates.")
    if result.takes_held_out:
        lines.append(
            f"The dataset has no narrated test take, so {counted(result.takes_held_out, 'take')} of its own train or "
            "val split went to test."
        )
    if result.takes_without_narrations:
        lines.append(
            f"No narrations in {counted(result.takes_without_narrations, 'take')}: fixed windows can be selected "
            "and cut, but not labelled. --transcribe makes narrations from speech."
        )
    if result.other_takes:
        lines.append(f"Left as they were: {counted(result.other_takes, 'other take')} in the workspace.")
    lines += _listed("Renamed:", [f"{old} is now {new}" for old, new in result.renamed.items()])
    lines += _listed("Missing in whole or in part, and kept as they were:", list(result.missing))
    return lines + _listed("Offsets found from sound:", _offsets(result)) + _listed("Problems:", _problems(result))


def _preview(result: "ImportResult") -> list[str]:
    lines = [f"Layout: {result.layout}", *(line for take in result.preview[:_TAKES_SHOWN] for line in _take(take))]
    if rest := len(result.preview[_TAKES_SHOWN:]):
        lines.append(f"and {counted(rest, 'more take')}, which --json lists.")
    return lines


def _take(take: "TakePreview") -> list[str]:
    splits = " and ".join(dict.fromkeys(clip.split for clip in take.clips))
    lines = [f"{take.name}: {take.duration:,.2f} s, {counted(len(take.clips), 'clip')}, {splits}"]
    for view in take.views:
        files = ", then ".join(f"{file.start:.2f}-{file.end:.2f} s of {file.uri}" for file in view.files)
        lines.append(f"  view {view.name}{' (worn)' if view.ego else ''}: {files or 'not in the take'}")
    for clip in take.clips[:_CLIPS_SHOWN]:
        text = " / ".join(clip.narrations) or "(no narration)"
        lines.append(
            f"  clip {clip.start:.2f}-{clip.end:.2f} s: {text[:_LETTERS_SHOWN]}{text[_LETTERS_SHOWN:] and '…'}"
        )
    return lines + [f"  and {counted(rest, 'more clip')}" for rest in [len(take.clips) - _CLIPS_SHOWN] if rest > 0]


def _offsets(result: "ImportResult") -> list[str]:
    return [
        f"{found.take}/{found.view}: {found.offset:+.3f} s"
        + (f", drift {found.drift * 3.6e6:+.0f} ms an hour" if found.drift else "")
        + f", confidence {found.confidence:.2f}"
        for found in sorted(result.offsets, key=lambda found: found.confidence)
    ]


def _problems(result: "ImportResult") -> list[str]:
    places = defaultdict(list)
    for problem in result.set_aside:
        places[problem.reason].append(f"{problem.take}/{problem.view}" if problem.view else problem.take)
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {reason}"
        for reason, (first, *others) in places.items()
    ]


def _listed(title: str, items: list[str]) -> list[str]:
    shown = (
        items
        if len(items) <= _LINES_OF_A_LIST
        else [*items[:_LINES_OF_A_LIST], f"and {len(items) - _LINES_OF_A_LIST:,} more"]
    )
    return [title, *(f"  {item}" for item in shown)] if items else []
