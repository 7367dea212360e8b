"""The second half of a unit's work: asking a model about its frames. Both executors run this code."""

import itertools
import os
import reprlib
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.errors import InputError, StorageError, describe
from langview.inference.blocks import Item, Replica, UnitReport, from_block, to_block
from langview.inference.stage import Answer, Model, ModelLost, Request, Stage, is_finite_number
from langview.inference.units import problems_by_reason
from langview.io import Location
from langview.keys import digest
from langview.records import Span
from langview.runtime.progress import log
from langview.workspace import Value
from langview.workspace.outputs import Outputs, Part

_LONGEST_PAUSE_SECONDS = 30


class _NotLoaded(Exception):
    """This replica has no model for now. Another may, or this one later."""


class StageWorker:
    """Asks one model about each unit, writes the unit's part, and passes the frames on if others need them."""

    def __init__(self, cache: Location, stage: Stage, node: str = "") -> None:
        self._stage = stage
        self._outputs = Outputs(cache / stage.key)
        self._replica = Replica(node, os.getpid())
        self._model: Model | InputError | None = None
        self._failed_loads = 0
        self._loading = threading.Lock()

    def __call__(self, block: pa.Table) -> pa.Table:
        name, (reports, pixels) = self._stage.name, from_block(block)
        units = [(each, items) for each in reports if (items := each.items.pop(name, [])) and each.fatal is None]
        for report, _ in units:
            report.replicas[name] = self._replica
        try:
            self._work(units, pixels)
        except _NotLoaded as error:
            for report, _ in units:
                if name not in report.answered:
                    report.unloaded[name] = str(error)
        except ModelLost:
            raise
        except Exception as error:
            reports[0].stop(error, f"{name}: ")
        return to_block(reports, pixels if any(report.items for report in reports) else None)

    def close(self) -> None:
        """Give back what the model holds. An engine's own processes would keep their GPU from the next stage."""
        model, self._model = self._model, None
        if close := getattr(model, "close", None):
            close()

    def _work(self, units: list[tuple[UnitReport, list[Item]]], pixels: NDArray[np.uint8]) -> None:
        name, by_shape = self._stage.name, defaultdict[object, list[tuple[UnitReport, list[Item]]]](list)
        for report, items in units:
            # After a crash, Ray may send a unit whose part was already written. A pack is just done again.
            if len(units) == 1 and self._file_of(report, items).exists():
                report.answered[name] = len(items)
            else:
                by_shape[items[0].shape].append((report, items))
        for alike in by_shape.values():
            first = alike[0][0]
            with first.timing(f"{name}/load"):
                model = self._loaded()
            with first.timing(f"{name}/model"):
                replies = _ask(model, [[item.request(pixels) for item in items] for _, items in alike])
            parts = [self._part(*unit, own) for unit, own in zip(alike, replies, strict=True)]
            with first.timing(f"{name}/write"):
                self._outputs.write_together([part for part in parts if part.answers])

    def _file_of(self, report: UnitReport, items: list[Item]) -> Location:
        return self._outputs.part(report.view_key, report.window, digest([(item.span, item.queries) for item in items]))

    def _part(self, report: UnitReport, items: list[Item], replies: Sequence[Answer]) -> Part:
        """Give what is to be stored of a unit, and note the rest in its report."""
        name = self._stage.name
        answers: dict[tuple[float, float, str], Value] = {}
        answered: list[Item] = []
        failed: dict[Span, str] = {}
        for item, answer in zip(items, replies, strict=True):
            answer = _checked(answer, item.queries)
            if isinstance(answer, Exception):
                failed[item.span] = f"{name}: {describe(answer)[:500]}"
            else:
                answered.append(item)
                answers.update({(*item.span, query): answer[query] for query in item.queries})
        report.answered[name] = len(answered)
        report.failures[name] = list(failed.values())
        report.problems += problems_by_reason(report.take, report.view, "model", failed)
        return Part(self._file_of(report, answered), answers, report.place)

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
                    log.debug("The model did not load.", exc_info=True)
                    self._failed_loads += 1
                    raise _NotLoaded(describe(error)[:600]) from error
        if isinstance(self._model, InputError):
            raise self._model
        return self._model


def _ask(model: Model, units: list[list[Request]]) -> list[Sequence[Answer]]:
    """Ask about all the units in one call. If that raises, ask about each, so that none fails for another."""
    requests = list(itertools.chain(*units))
    try:
        replies = model.answer(requests)
    except (InputError, StorageError, ModelLost):
        raise
    except Exception as error:
        log.debug("The model failed.", exc_info=True)
        return [_ask(model, [unit])[0] for unit in units] if units[1:] else [[error] * len(requests)]
    if not isinstance(replies, Sequence) or len(replies) != len(requests):
        raise InputError(f"`answer` must return a list with one answer for each request, not {reprlib.repr(replies)}.")
    each = iter(replies)
    return [list(itertools.islice(each, len(unit))) for unit in units]


def _checked(answer: Answer, queries: tuple[str, ...]) -> Answer:
    """Give an answer as it is stored. One that must not be kept as a result becomes a failure."""
    if isinstance(answer, Exception):
        return answer
    if not isinstance(answer, Mapping):
        return ValueError(f"the model answered {reprlib.repr(answer)}, and not a dict from each query to its value")
    values: dict[str, Value] = {}
    for query in queries:
        if query not in answer:
            return ValueError(f"the model did not answer {query!r}, only {reprlib.repr(list(answer))}")
        value = answer[query]
        if isinstance(value, str | bytes):
            values[query] = value
        elif is_finite_number(value):
            values[query] = float(value)
        else:
            return ValueError(f"the model answered {reprlib.repr(value)}, which is no finite number, str or bytes")
    return values
