"""The review's requests. In the random sample, nothing that leaves here tells what a model chose for a clip."""

import functools
import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, Field

from langview.config import Settings
from langview.errors import InputError, LangViewError, describe
from langview.evaluation.agreement import choices
from langview.keys import digest
from langview.metrics.ranking import Accuracy, accuracy
from langview.records import Clip, Span, Take
from langview.reviewing import mosaic
from langview.reviewing.ledger import Ledger
from langview.reviewing.queues import Order, Place, Queue, Queues, Results, confidences, methods, read_results
from langview.serving.server import Refusal, parsed
from langview.serving.videos import Container
from langview.workspace import Run, Workspace
from langview.workspace.judgements import Judgement

_CLIPS_AHEAD = 3
_VIDEOS_IN_MEMORY = 12
_TAKES_IN_MEMORY = 16
_ENCODERS, _DECODERS = 3, 12


class _Step(BaseModel):
    order: Order
    against: str | None = None
    position: int = Field(default=0, ge=0)
    place: Place | None = None
    """The clip to act on or to show. From the timeline, it may be another than the one at `position`."""
    action: Literal["resume", "show", "choose", "skip", "withdraw", "undo"] = "resume"
    good: tuple[str, ...] = ()
    poor: tuple[str, ...] = ()
    undo: str = ""


class _Video(BaseModel):
    name: str
    container: Container = "mp4"


@dataclass(frozen=True)
class TimelineClip:
    start: float
    end: float
    model: list[str]
    good: tuple[str, ...] | None
    """None where nobody has judged it."""


@dataclass(frozen=True)
class Shown:
    place: Place
    video: str
    narrations: tuple[str, ...]
    views: list[str]
    model: list[str]
    rival: list[str]
    confidence: float | None
    judged: dict[str, tuple[str, ...]] | None
    duration: float
    timeline: list[TimelineClip]


@dataclass(frozen=True)
class Turn:
    """What the page shows next. With no clip, the queue is finished."""

    clip: Shown | None
    position: int
    done: int
    total: int
    ahead: list[str]
    """The videos that are likely to be wanted next."""
    undo: str | None


class Session:
    """Reviews the run's labels or, where it has none, its selections."""

    package = "langview.reviewing"

    def __init__(
        self,
        workspace: Workspace,
        run: Run,
        names: Sequence[str],
        settings: Settings,
        order: str | None = None,
        against: str | None = None,
    ) -> None:
        self._workspace, self._names, self._settings = workspace, set(names), settings
        available = methods(workspace)
        self._method = _method_of(run.name, available)
        self._rivals = [each for each in available if self._method and each != self._method]
        self._first = self._checked(order, against)
        self._queues, self._ledger = Queues(workspace, names, self._method), Ledger(workspace, names, self._method)
        self._built: dict[tuple[Order, str | None], Queue] = {}
        self._videos: dict[str, Place] = {}
        self._lock = threading.Lock()
        self._take = functools.lru_cache(_TAKES_IN_MEMORY)(workspace.take)
        self._results = functools.lru_cache(2 * _TAKES_IN_MEMORY)(functools.partial(read_results, workspace))
        self._mosaic = functools.lru_cache(_VIDEOS_IN_MEMORY)(self._encode)
        self._encoders, self._decoders = ThreadPoolExecutor(_ENCODERS), ThreadPoolExecutor(_DECODERS)
        self._queue(*self._first)
        self._ledger.sample()  # read now, so that no key waits for it

    def respond(self, path: str, body: bytes) -> object:
        try:
            match path:
                case "/start":
                    order, against = self._first
                    return {"order": order, "against": against, "method": self._method, "rivals": self._rivals}
                case "/turn":
                    with self._lock:
                        return self._turn(parsed(_Step, body))
                case "/mosaic" if (wanted := parsed(_Video, body)).name in self._videos:
                    made = self._mosaic(self._videos[wanted.name], wanted.container)
                    return {"timing": made.timing, "tiles": made.tiles}
                case "/accuracy":
                    return self.accuracy()
        except LangViewError as error:
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, describe(error)) from error
        raise Refusal(HTTPStatus.NOT_FOUND)

    def video(self, name: str, container: str) -> bytes | None:
        return self._mosaic(self._videos[name], container).video if name in self._videos else None

    def close(self) -> None:
        self._decoders.shutdown(cancel_futures=True)
        self._encoders.shutdown(cancel_futures=True)

    def accuracy(self) -> Accuracy:
        with self._lock:
            sample = self._ledger.sample()
        return accuracy(sample)

    def corrected(self) -> int:
        with self._lock:
            return self._ledger.corrected()

    def _checked(self, order: str | None, against: str | None) -> tuple[Order, str | None]:
        """Settle the order, and the method whose choices are shown beside the run's."""
        order = order or ("differ" if against else "doubtful" if self._method else "take")
        if order in ("sample", "take") or (order == "doubtful" and self._method):
            if against:
                raise InputError(f"--against is for the order `differ`, not for `{order}`.")
            return order, None  # type: ignore[return-value]
        if order not in ("doubtful", "differ"):
            raise InputError(f"there is no order {order!r}. Choose doubtful, differ, sample or take.")
        if not self._method:
            raise InputError(f"the run has no labels or selections, which the order `{order}` needs. Label first.")
        if against is None and len(self._rivals) == 1:
            return "differ", self._rivals[0]
        if rival := against if against in self._rivals else _method_of(against or "", self._rivals):
            return "differ", rival
        others = f"Name one of {', '.join(self._rivals)} with --against." if self._rivals else "No other has results."
        raise InputError(f"{self._method} cannot be set against {repr(against) if against else 'a run'}. {others}")

    def _queue(self, order: Order, against: str | None) -> Queue:
        if (order, against) not in self._built:
            queue = self._queues.build(order, against)
            queue.mark_done(self._ledger.done(order == "sample"))
            self._built[order, against] = queue
        return self._built[order, against]

    def _turn(self, step: _Step) -> Turn:
        order, against = self._checked(step.order, step.against)
        queue, blind, place = self._queue(order, against), order == "sample", step.place
        position = min(step.position, max(len(queue) - 1, 0))
        if blind and place and not (len(queue) and queue[position] == place):
            raise InputError("only a clip that was drawn can be judged in the random sample.")
        undo = self._act(step, blind)
        if step.action in ("resume", "choose", "skip"):
            position = next(iter(queue.open_from(position, 1)), len(queue))
            place = None
        elif place and order == "take" and (found := queue.position_of(place)) is not None:
            position = found
        place = place or (queue[position] if position < len(queue) else None)
        waiting = queue.open_from(position, _CLIPS_AHEAD + 1)
        coming = [at for at in waiting if queue[at] != place][:_CLIPS_AHEAD]
        ahead = dict.fromkeys(at for at in (*coming[:1], position + 1, *coming[1:]) if at < len(queue))
        return Turn(
            clip=place and self._shown(place, against, blind),
            position=position,
            done=int(queue.done.sum()),
            total=len(queue),
            ahead=[self._video_name(queue[at]) for at in ahead],
            undo=undo,
        )

    def _act(self, step: _Step, blind: bool) -> str | None:
        """Store what the step changes, and give the ticket that undoes it."""
        if step.action in ("resume", "show"):
            return None
        place, ticket = step.place, None
        if place is None or (step.action == "choose" and not (step.good or step.poor)):
            raise Refusal(HTTPStatus.BAD_REQUEST)
        take, _ = self._clip(place)
        earlier = self._ledger.shown(place.take, blind).get(place.span)
        if step.action == "undo":
            if (place := self._ledger.undo(step.undo)) is None:
                raise Refusal(HTTPStatus.BAD_REQUEST)
        elif step.action == "withdraw":
            ticket = self._ledger.change(place, earlier.is_blind, None) if earlier else None
        elif step.action == "choose" or earlier is None:  # a skip leaves what was said before
            marks = (step.good, step.poor) if step.action == "choose" else ((), ())
            judgement = Judgement.of(take, place.span, *marks, origin="sample" if blind else "review")
            ticket = self._ledger.change(place, blind, judgement)
        for (order, _), queue in self._built.items():
            if (position := queue.position_of(place)) is not None:
                queue.done[position] = place.span in self._ledger.shown(place.take, order == "sample")
        return ticket

    def _clip(self, place: Place) -> tuple[Take, Clip]:
        take = self._take(place.take) if place.take in self._names else None
        clip = next((clip for clip in take.clips if clip.span == place.span), None) if take else None
        if take is None or clip is None:
            raise InputError(f"{place.take!r} has no clip at {place.start:g} s now. Start `langview review` again.")
        return take, clip

    def _shown(self, place: Place, against: str | None, blind: bool) -> Shown:
        take, clip = self._clip(place)
        ours, theirs = (None if blind else self._results(method, take.name) for method in (self._method, against))
        model, judged = _best_views(take, ours), self._ledger.shown(take.name, blind)
        good = {span: each.good for span, each in judged.items()}
        return Shown(
            place=place,
            video=self._video_name(place),
            narrations=clip.narrations,
            views=[view.name for view in take.views],
            model=model.get(clip.span, []),
            rival=_best_views(take, theirs).get(clip.span, []),
            confidence=confidences(ours).get(clip.span),
            judged=judged[clip.span].model_dump(include={"good", "poor"}) if clip.span in judged else None,
            duration=max(take.duration, *(each.end for each in take.clips)),
            timeline=[TimelineClip(*each.span, model.get(each.span, []), good.get(each.span)) for each in take.clips],
        )

    def _video_name(self, place: Place) -> str:
        self._videos[name := digest(*place)] = place
        return name

    def _encode(self, place: Place, container: str) -> mosaic.Mosaic:
        views, settings = self._take(place.take).views, self._settings
        arguments = views, place.span, settings.review, container, settings.media.decoder, self._decoders
        return self._encoders.submit(mosaic.encode, *arguments).result()


def _best_views(take: Take, results: Results | None) -> dict[Span, list[str]]:
    rows = zip(take.clips, choices(take, results).tolist(), strict=True) if results else ()
    return {clip.span: [view.name for view in itertools.compress(take.views, row)] for clip, row in rows}


def _method_of(run: str, available: Sequence[str]) -> str | None:
    return next((method for method in (f"labels:{run}", f"selector:{run}") if method in available), None)
