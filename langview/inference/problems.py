"""Naming the clips that were set aside, without a row for each."""

from collections.abc import Mapping

from langview.records import Problem, Span


def grouped(take: str, view: str, stage: str, reasons: Mapping[Span, str]) -> list[Problem]:
    """Give one problem for each distinct reason, saying which clips it cost."""
    spans: dict[str, list[Span]] = {}
    for span, reason in reasons.items():
        spans.setdefault(reason, []).append(span)
    return [
        Problem(take=take, view=view, stage=stage, reason=f"{_clips(lost)}: {reason}") for reason, lost in spans.items()
    ]


def _clips(spans: list[Span]) -> str:
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    return f"{'the clip' if len(spans) == 1 else f'{len(spans)} clips'} from {start:g} s to {end:g} s"
