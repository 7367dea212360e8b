"""What each judge is shown, and in what order. Nothing that leaves here names a method, a view or a take."""

import functools
import threading
import unicodedata
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus

from pydantic import BaseModel, Field

from langview.config import Settings
from langview.errors import InputError, describe
from langview.keys import digest
from langview.runtime.progress import log
from langview.serving import videos
from langview.serving.server import Refusal, parsed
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
    choice: Choice | None
    """The judge's earlier answer to it."""
    done: int
    total: int
    unplayable: int


class _Given(BaseModel):
    ticket: str
    choice: Choice
    seconds: float = Field(ge=0, allow_inf_nan=False)


class _Request(BaseModel):
    judge: str = Field(max_length=100)
    container: videos.Container = "mp4"
    answer: _Given | None = None
    again: str | None = None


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

    package = "langview.studying"

    def __init__(
        self, workspace: Workspace, store: Store, comparisons: Sequence[Comparison], settings: Settings
    ) -> None:
        self._workspace, self._store, self._comparisons, self._settings = workspace, store, comparisons, settings
        self._lock = threading.RLock()
        self._asked: dict[str, list[Question]] = {}
        self._tickets: dict[str, Question] = {}
        self._answers: dict[str, Answer] = {}
        self._unplayable: set[Pair] = set()
        self._encoders = ThreadPoolExecutor(2)
        self._encoding = functools.lru_cache(2 * _PAIRS_IN_MEMORY)(self._start_encoding)

    def respond(self, path: str, body: bytes) -> Turn:
        if path != "/turn":
            raise Refusal(HTTPStatus.NOT_FOUND)
        request = parsed(_Request, body)
        if not (judge := judge_name(request.judge)):
            raise Refusal(HTTPStatus.BAD_REQUEST)
        if request.answer:
            self._save(judge, request.answer)
        return self._turn(judge, request.container, request.again)

    def video(self, name: str, container: str) -> bytes | None:
        ticket, _, side = name.partition("-")
        if ticket not in self._tickets or side not in ("left", "right"):
            return None
        return self._videos(self._tickets[ticket], container)[side == "right"].result()

    def close(self) -> None:
        self._encoders.shutdown(wait=False, cancel_futures=True)

    def _turn(self, judge: str, container: str, again: str | None) -> Turn:
        """Give the judge's first open question, or the one with the ticket `again`, once its videos are ready."""
        asked = self._questions(judge)
        while True:
            playable = [each for each in asked if each.pair not in self._unplayable]
            waiting = [each for each in playable if each.ticket not in self._answers]
            # Pairs that are added later fall among the answered ones, so going back follows the answers' own order.
            answered = (each for each in playable if each.ticket in self._answers)
            playable = sorted(answered, key=lambda each: self._answers[each.ticket].number) + waiting
            coming = [each for each in playable if each.ticket == again] + waiting
            # The pair after this one is encoded while the judge watches.
            encodings = [self._videos(each, container) for each in coming[:2]]
            if not coming or self._can_be_played(coming[0].pair, encodings[0]):
                place = playable.index(coming[0]) if coming else len(playable)
                earlier = self._answers.get(coming[0].ticket) if coming else None
                return Turn(
                    ticket=coming[0].ticket if coming else None,
                    previous=playable[place - 1].ticket if place else None,
                    choice=earlier.choice if earlier else None,
                    done=place,
                    total=len(playable),
                    unplayable=len(asked) - len(playable),
                )

    def _save(self, judge: str, given: _Given) -> None:
        asked = self._questions(judge)
        question = next((each for each in asked if each.ticket == given.ticket), None)
        if question is None:
            raise Refusal(HTTPStatus.CONFLICT)
        numbers = {each.ticket: self._answers[each.ticket].number for each in asked if each.ticket in self._answers}
        answer = Answer(
            judge=judge,
            pair=question.pair,
            left=question.sides[0],
            choice=given.choice,
            seconds=given.seconds,
            number=numbers.get(given.ticket, max(numbers.values(), default=0) + 1),
        )
        self._store.record(question.comparison, answer)
        self._answers[given.ticket] = answer

    def _questions(self, judge: str) -> list[Question]:
        with self._lock:
            if judge not in self._asked:
                asked = questions(self._comparisons, judge)
                given = {
                    (each.key, one.pair): one for each in self._comparisons for one in self._store.answers(each, judge)
                }
                for each in asked:
                    if answer := given.get((each.comparison.key, each.pair)):
                        self._answers[each.ticket] = answer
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
