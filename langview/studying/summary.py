"""A study's answers, as the paper's Table 2 and as a table of their own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from langview.metrics.significance import agreement, krippendorff_alpha, sign_test
from langview.studying.store import Answer, Comparison, Pair, Store

_OUTCOMES = ("win", "loss", "tie")
_TEXT, _NUMBER = pa.string(), pa.float64()
_SCHEMA = pa.schema(
    [
        *[("method", _TEXT), ("against", _TEXT), ("seed", pa.int64()), ("judge", _TEXT)],
        *[("take", _TEXT), ("start", _NUMBER), ("end", _NUMBER), ("view", _TEXT), ("against_view", _TEXT)],
        *[("left", _TEXT), ("choice", _TEXT), ("outcome", _TEXT), ("seconds", _NUMBER)],
    ]
)


@dataclass(frozen=True)
class Verdict:
    method: str
    against: str
    seed: int
    judges: int
    pairs: int
    """Those with at least one answer."""
    answers: int
    win: float
    """Win, loss and tie are shares of the answers, from 0 to 1, as `method` sees them."""
    loss: float
    tie: float
    p: float
    agreement: float | None
    alpha: float | None
    same_view: float
    """The share of clips that could not be drawn, because both methods choose one view."""


def verdicts(store: Store) -> list[Verdict]:
    """Sum up each comparison that has an answer."""
    answered = ((comparison, store.answers(comparison)) for comparison in store.comparisons())
    return [_verdict(comparison, answers) for comparison, answers in answered if answers]


def _verdict(comparison: Comparison, answers: Sequence[Answer]) -> Verdict:
    counts: Counter[tuple[Pair, str]] = Counter((answer.pair, answer.outcome) for answer in answers)
    pairs = dict.fromkeys(answer.pair for answer in answers)
    votes = np.array([[counts[pair, outcome] for outcome in _OUTCOMES] for pair in pairs], np.int64)
    win, loss, tie = (votes.sum(axis=0) / len(answers)).tolist()
    return Verdict(
        comparison.method,
        comparison.against,
        comparison.seed,
        judges=len({answer.judge for answer in answers}),
        pairs=len(pairs),
        answers=len(answers),
        win=win,
        loss=loss,
        tie=tie,
        p=sign_test(votes),
        agreement=agreement(votes),
        alpha=krippendorff_alpha(votes),
        same_view=comparison.same / comparison.clips,
    )


def answers_table(store: Store) -> Iterator[pa.Table]:
    """Yield the table's pieces: an empty one for its columns, then one for each comparison."""
    yield _SCHEMA.empty_table()
    for comparison in store.comparisons():
        answers = sorted(store.answers(comparison), key=lambda each: (each.judge, each.pair.take, each.pair.start))
        rows = [
            answer.model_dump(exclude={"pair"})
            | answer.pair.model_dump()
            | {"against_view": answer.pair.against, "outcome": answer.outcome}
            | comparison.model_dump(include={"method", "against", "seed"})
            for answer in answers
        ]
        yield pa.Table.from_pylist(rows, _SCHEMA)
