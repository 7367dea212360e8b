"""What runs on the workers: tasks that decode units, and actors that ask a model about them."""

import math
import os
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.errors import InputError, LangViewError, StorageError, describe
from langview.inference.parcel import Item, Manifest, Replica, pack, unpack
from langview.inference.problems import grouped
from langview.inference.stage import Answer, Model, ModelLost, Request, Stage
from langview.inference.units import Asked, TakePlan
from langview.keys import digest
from langview.records import Span, View
from langview.runtime.environment import send_no_reports, use_threads
from langview.video.frames import MissingFrame
from langview.video.sampling import clip_frames
from langview.workspace import Value, Workspace

_LONGEST_PAUSE_SECONDS = 30


class _NotLoaded(Exception):
    """This replica has no model for now. Another may, or this one later."""


def decode_units(pieces: pa.Table, workspace: Workspace, stages: Sequence[Stage], decoder: str) -> Iterator[pa.Table]:
    """Yield a parcel for each unit of each piece.

    Ray matches a retried task's outputs to the first try's by position. So a unit that has
    been finished meanwhile still yields a parcel, with nothing in it.
    """
    for piece in pieces.to_pylist():
        left = list(piece["units"])
        last = Manifest(take=piece["take"], view=piece["view"])
        try:
            take = workspace.take(piece["take"])
            plan = TakePlan(workspace, stages, take, piece["limit"])
            # Another job may have imported the take anew, and changed it.
            units = [plan.units[position] for position in piece["units"] if position < len(plan.units)]
            for view in (view for view in take.views if view.name == piece["view"]):
                for unit, asked in zip(units, plan.missing(view, units), strict=True):
                    manifest = Manifest(
                        take=take.name, view=view.name, position=left[0], view_key=view.key, window=unit.window
                    )
                    with manifest.timing("decode"), manifest.timing("decode cpu", time.process_time):
                        pixels = _decode(manifest, view, stages, asked, decoder)
                    yield pack(manifest, pixels)
                    del left[0]
        except LangViewError as error:
            last.stop(error)
        for position in left:
            yield pack(last.model_copy(update={"position": position}))


def _decode(
    manifest: Manifest, view: View, stages: Sequence[Stage], asked: list[Asked], decoder: str
) -> NDArray[np.uint8] | None:
    """Fill in the manifest's items, and give their pixels. Stages with the same FrameSpec share them."""
    manifest.planned = sum(map(len, asked))
    spans = sorted({span for queries in asked for span in queries})
    specs = list(dict.fromkeys(stage.frames for stage, queries in zip(stages, asked, strict=True) if queries))
    if not spans:
        return None
    arrays: list[NDArray[np.uint8]] = []
    offset = 0
    lost: dict[Span, str] = {}
    for spec, clips in zip(specs, clip_frames(view, spans, specs, decoder), strict=True):
        for span, frames in zip(spans, clips, strict=True):
            users = [
                (stage.name, queries[span])
                for stage, queries in zip(stages, asked, strict=True)
                if stage.frames == spec and span in queries
            ]
            if users and isinstance(frames, MissingFrame):
                lost[span] = frames.reason
            elif users and not isinstance(frames, MissingFrame):
                for name, queries in users:
                    item = Item(span=span, queries=queries, offset=offset, shape=frames.shape)
                    manifest.items.setdefault(name, []).append(item)
                arrays.append(frames.ravel())
                offset += frames.size
    manifest.problems += grouped(manifest.take, view.name, "decode", lost)
    return _joined(arrays) if arrays else None


def _joined(arrays: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Mostly they are all the clips of one block, in order, and need no copy."""
    block = arrays[0].base
    if block is not None and all(one.base is block for one in arrays) and block.size == sum(map(len, arrays)):
        return block.ravel()
    return np.concatenate(arrays)


class StageWorker:
    """Asks one model about each unit, writes the unit's part, and passes the frames on if others need them."""

    def __init__(self, workspace: Workspace, stage: Stage, node: str = "") -> None:
        self._stage = stage
        self._outputs = workspace.outputs(stage.key)
        self._replica = Replica(node, os.getpid())
        self._model: Model | InputError | None = None
        self._failed_loads = 0
        self._loading = threading.Lock()

    def __call__(self, parcel: pa.Table) -> pa.Table:
        manifest, pixels = unpack(parcel)
        items = manifest.items.pop(self._stage.name, [])
        if items and manifest.fatal is None:
            manifest.replicas[self._stage.name] = self._replica
            try:
                self._work(manifest, items, pixels)
            except _NotLoaded as error:
                manifest.unloaded[self._stage.name] = str(error)
            except Exception as error:
                self._failed(manifest, error)
        return pack(manifest, pixels if manifest.items else None)

    def close(self) -> None:
        """Give back what the model holds. An engine's own processes would keep their GPU from the next stage."""
        model, self._model = self._model, None
        if close := getattr(model, "close", None):
            close()

    def _failed(self, manifest: Manifest, error: Exception) -> None:
        manifest.stop(error, f"{self._stage.name}: ")

    def _work(self, manifest: Manifest, items: list[Item], pixels: NDArray[np.uint8]) -> None:
        name = self._stage.name
        # After a crash, Ray may send a unit whose part was already written.
        if self._outputs.part(manifest.view_key, manifest.window, _part_name(items)).exists():
            manifest.answered[name] = len(items)
            return
        requests = [Request(item.frames(pixels), item.span[1] - item.span[0], item.queries) for item in items]
        answers: dict[tuple[float, float, str], Value] = {}
        answered: list[Item] = []
        failed: dict[Span, str] = {}
        with manifest.timing(f"{name}/load"):
            model = self._loaded()
        with manifest.timing(f"{name}/model"):
            replies = _ask(model, requests)
        for item, answer in zip(items, replies, strict=True):
            answer = _checked(answer, item.queries)
            if isinstance(answer, Exception):
                failed[item.span] = f"{name}: {describe(answer)[:500]}"
            else:
                answered.append(item)
                answers.update({(*item.span, query): answer[query] for query in item.queries})
        if answered:
            part = self._outputs.part(manifest.view_key, manifest.window, _part_name(answered))
            with manifest.timing(f"{name}/write"):
                self._outputs.write(part, answers)
        manifest.answered[name] = len(answered)
        manifest.failures[name] = list(failed.values())
        manifest.problems += grouped(manifest.take, manifest.view, "model", failed)

    def _loaded(self) -> Model:
        """Load on first need, so that retrying an unreadable video costs no model.

        After a failure, each unit is the occasion for another try. The pause before it keeps a broken replica from
        being sent the whole job.
        """
        with self._loading:
            if self._model is None:
                if self._failed_loads:
                    time.sleep(min(2 ** (self._failed_loads - 1), _LONGEST_PAUSE_SECONDS))
                try:
                    self._model = self._stage.load()
                except InputError as error:
                    self._model = error
                except Exception as error:
                    self._failed_loads += 1
                    raise _NotLoaded(describe(error)[:600]) from error
        if isinstance(self._model, InputError):
            raise self._model
        return self._model


class StageActor(StageWorker):
    def __init__(self, workspace: Workspace, stage: Stage, threads: int) -> None:
        import ray

        send_no_reports()
        use_threads(threads)
        super().__init__(workspace, stage, ray.get_runtime_context().get_node_id())

    def __del__(self) -> None:
        """Ray Data drops its actor's instance when the pass ends."""
        self.close()

    def _failed(self, manifest: Manifest, error: Exception) -> None:
        if isinstance(error, ModelLost):
            os._exit(1)  # Ray starts a new actor, and sends it this unit again
        super()._failed(manifest, error)


def _ask(model: Model, requests: list[Request]) -> Sequence[Answer]:
    try:
        return model.answer(requests)
    except (InputError, StorageError, ModelLost):
        raise
    except Exception as error:
        return [error] * len(requests)


def _part_name(items: list[Item]) -> str:
    return digest([(item.span, item.queries) for item in items])


def _checked(answer: Answer, queries: tuple[str, ...]) -> Answer:
    """Turn an answer that must not be kept as a result into a failure."""
    if isinstance(answer, Exception):
        return answer
    for query in queries:
        value = answer.get(query)
        if not isinstance(value, float | str | bytes) or (isinstance(value, float) and not math.isfinite(value)):
            return ValueError(f"the model answered {value!r}")
    return answer
