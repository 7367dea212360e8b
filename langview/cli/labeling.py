"""The commands that concern captioners: `label`, `finetune` and `download`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted
from langview.runtime.progress import duration

if TYPE_CHECKING:
    from langview.api.finetune import FinetuneResult
    from langview.api.label import LabelResult


def label(
    work: common.Work,
    captions: Annotated[str | None, typer.Option(metavar="FILE", help="Score these captions; load no model.")] = None,
    scores: Annotated[str | None, typer.Option(metavar="FILE", help="Use these scores; load no model.")] = None,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what is left, and for how long.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Work out the frozen statistics anew.")] = False,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Score every view of every clip, and label each clip with its best views."""
    result = langview.label(
        work,
        captions=captions,
        scores=scores,
        name=name,
        takes=takes,
        limit=limit,
        dry_run=dry_run,
        refresh=refresh,
        overwrite=overwrite,
        **common.settings_of(config, assignments),
    )
    lines = _plan(result) if dry_run else label_summary(result) + common.skipped(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def label_summary(result: "LabelResult") -> list[str]:
    ran = ", ".join(f"{name} on {counted(count, 'clip-view')}" for name, count in result.computed.items() if count)
    return [
        f"Labelled {result.labelled:,} of {counted(result.clips, 'clip')} in {counted(result.takes, 'take')}"
        f" ({counted(result.ties, 'tie')}). {f'Ran {ran}.' if ran else 'No captioner had to run.'}",
        f"Labels: {result.path}",
    ]


def _plan(result: "LabelResult") -> list[str]:
    return [
        f"{counted(result.clips, 'clip')} in {counted(result.takes, 'take')}; "
        f"{counted(result.stale_takes, 'take')} to label.",
        *(f"  {name}: {counted(count, 'clip-view')} left" for name, count in result.left.items()),
        *([_estimate(result.estimated_hours, result.is_by_arithmetic)] if any(result.left.values()) else []),
        *(["That is at most: the captioners see only the views that can still win."] if result.is_upper_bound else []),
    ]


def _estimate(hours: float | None, is_by_arithmetic: bool) -> str:
    if hours is None:
        return "There is no measured rate to estimate the time from. Label a trial first, with --limit 50."
    basis = "at the rates measured in this workspace."
    if is_by_arithmetic:
        basis = "by the captioners' arithmetic alone. For a measured rate, label a trial with --limit 50."
    return f"Estimate: {hours:,.2f} hours ({duration(hours * 3600)}), {basis}"


def finetune(
    work: common.Work,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Also learn from takes imported since.")] = False,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Adapt the captioners to the training narrations. `label` then uses them."""
    result = langview.finetune(
        work,
        name=name,
        takes=takes,
        limit=limit,
        refresh=refresh,
        overwrite=overwrite,
        **common.settings_of(config, assignments),
    )
    lines = finetune_summary(result) + common.skipped(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def finetune_summary(result: "FinetuneResult") -> list[str]:
    lines = []
    for tuned in result.captioners:
        did = f"Fine-tuned {tuned.name}" if tuned.trained else f"{tuned.name} was already fine-tuned"
        loss = "" if tuned.validation_loss is None else f", with a validation loss of {tuned.validation_loss:.3f}"
        lines += [
            f"{did} ({tuned.method}) on {counted(result.train_examples, 'example')}. "
            f"Kept epoch {tuned.kept_epoch} of {tuned.epochs}{loss}.",
            f"Captioner: {tuned.path}",
        ]
    return lines


def download(
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Get every model that the settings need, and WordNet, for nodes with no network."""
    result = langview.download(**common.settings_of(config, assignments))
    lines = [f"  {model.model}: {model.path}" for model in result.models]
    common.finish(result, [f"{counted(len(result.models), 'model')} ready.", *lines], as_json=as_json)
