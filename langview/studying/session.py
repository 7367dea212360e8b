"""What each judge is shown, and in what order. Nothing that leaves here names a method, a view or a take."""

import functools
import threading
import unicodedata
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from langview.config import Settings
from langview.errors import InputError, describe
from langview.keys import digest
from langview.runtime.progress import log
from langview.studying import videos
from langview.studying.store import Answer, Choice, Comparison, Pair, Store
from langview.workspace import Workspace

_PAIRS_IN_MEMORY = 24


@dataclass(frozen=True)
class Question:
    ticket: str
    """All that the page learns of it. It differs from judge to judge, and outlasts a restart of the server."""
    comparison: Comparison
    pair: Pair
    sides: tuple[str, str]


@dataclass(frozen=True)
class Turn:
    """What the page shows next. With no ticket, the judge has finished."""

    ticket: str | None
    previous: str | None
    done: int
    total: int
    unplayable: int


def judge_name(typed: str) -> str:
    """Know a returning judge however they space or capitalise their name."""
    return " ".join(unicodedata.normalize("NFKC", typed).casefold().split())


def questions(comparisons: Sequence[Comparison], judge: str) -> list[Question]:
    """Shuffle all comparisons' pairs together, and each pair's sides, anew for each judge."""
    found = []
    for comparison in comparisons:
        for pair in comparison.pairs:
            is_swapped = int(digest("side", comparison.key, pair.key, judge), 16) % 2
            sides = (pair.against, pair.view) if is_swapped else (pair.view, pair.against)
            found.append(Question(digest("ticket", comparison.key, pair.key, judge), comparison, pair, sides))
    return sorted(found, key=lambda question: question.ticket)


class Session:
    """Serves any number of judges at once, from any thread."""

    def __init__(
        self, workspace: Workspace, store: Store, comparisons: Sequence[Comparison], settings: Settings
    ) -> None:
        self._workspace, self._store, self._comparisons, self._settings = workspace, store, comparisons, settings
        self._lock = threading.RLock()
        self._asked: dict[str, list[Question]] = {}
        self._tickets: dict[str, Question] = {}
        self._answered: set[str] = set()
        self._unplayable: set[Pair] = set()
        self._encoders = ThreadPoolExecutor(2)
        self._encoding = functools.lru_cache(2 * _PAIRS_IN_MEMORY)(self._start_encoding)

    def turn(self, judge: str, container: str, again: str | None = None) -> Turn:
        """Give the judge's first open question, or the one with the ticket `again`, once its videos are ready."""
        asked = self._questions(judge)
        while True:
            playable = [each for each in asked if each.pair not in self._unplayable]
            waiting = [each for each in playable if each.ticket not in self._answered]
            coming = [each for each in playable if each.ticket == again] + waiting
            # The pair after this one is encoded while the judge watches.
            encodings = [self._videos(each, container) for each in coming[:2]]
            if not coming or self._can_be_played(coming[0].pair, encodings[0]):
                place = playable.index(coming[0]) if coming else len(playable)
                return Turn(
                    ticket=coming[0].ticket if coming else None,
                    previous=playable[place - 1].ticket if place else None,
                    done=place if coming and coming[0].ticket == again else len(playable) - len(waiting),
                    total=len(playable),
                    unplayable=len(asked) - len(playable),
                )

    def video(self, ticket: str, side: int, container: str) -> bytes | None:
        question = self._tickets.get(ticket)
        return None if question is None else self._videos(question, container)[side].result()

    def answer(self, judge: str, ticket: str, choice: Choice, seconds: float) -> bool:
        """Save an answer. Say whether the ticket is one of this judge's."""
        question = next((each for each in self._questions(judge) if each.ticket == ticket), None)
        if question is not None:
            answer = Answer(judge=judge, pair=question.pair, left=question.sides[0], choice=choice, seconds=seconds)
            self._store.record(question.comparison, answer)
            self._answered.add(ticket)
        return question is not None

    def close(self) -> None:
        self._encoders.shutdown(wait=False, cancel_futures=True)

    def _questions(self, judge: str) -> list[Question]:
        with self._lock:
            if judge not in self._asked:
                asked = questions(self._comparisons, judge)
                given = {(each.key, one.pair) for each in self._comparisons for one in self._store.answers(each, judge)}
                self._answered |= {each.ticket for each in asked if (each.comparison.key, each.pair) in given}
                self._tickets |= {each.ticket: each for each in asked}
                self._asked[judge] = asked
            return self._asked[judge]

    def _videos(self, question: Question, container: str) -> list[Future[bytes]]:
        with self._lock:
            return [self._encoding(question.pair, view, container) for view in question.sides]

    def _start_encoding(self, pair: Pair, view: str, container: str) -> Future[bytes]:
        return self._encoders.submit(self._encode, pair, view, container)

    def _encode(self, pair: Pair, view: str, container: str) -> bytes:
        take, settings = self._workspace.take(pair.take), self._settings.study
        views = {each.name: each for each in take.views}
        if gone := {pair.view, pair.against} - views.keys():
            raise InputError(f"the take no longer has the view {min(gone)}.")
        if any(each.footage.get(pair.key) not in (None, pair.footage(take)) for each in self._comparisons):
            raise InputError("its footage has changed since it was drawn. Another `study.seed` begins a new study.")
        both = views[pair.view], views[pair.against]
        when = videos.timing(both, (pair.start, pair.end), settings.min_seconds, settings.max_seconds)
        return videos.encode(views[view], when, settings.size, container, self._settings.media.decoder)

    def _can_be_played(self, pair: Pair, encodings: Sequence[Future[bytes]]) -> bool:
        try:
            for encoding in encodings:
                encoding.result()
        except (InputError, FileNotFoundError) as error:
            log.warning("%s, %.1f s: the pair is left out: %s", pair.take, pair.start, describe(error))
            self._unplayable.add(pair)
            return False
        except Exception:
            self._encoding.cache_clear()  # the store may be back for the next try
            raise
        return True
