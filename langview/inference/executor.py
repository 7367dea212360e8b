"""The executor: runs models over clips, in this process or on Ray Data, and asks only for what its cache lacks."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langview import runtime
from langview.errors import RunError, describe
from langview.inference.blocks import from_block
from langview.inference.decoding import decode_units, input_blocks
from langview.inference.monitor import ExecutionResult, PassMonitor, PassTimer
from langview.inference.placement import Pass, Pool, in_turns, plan_pass, schedule_passes
from langview.inference.ray_data import run_on_ray
from langview.inference.stage import ModelLost, Stage
from langview.inference.tasks import for_each_take
from langview.inference.units import Backlog, Clips, find_backlog
from langview.inference.workers import StageWorker
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Clip, Problem, Span, Take, View
from langview.runtime.environment import ENGINES_ON_LOOPBACK, at_most_threads, send_no_reports, variables
from langview.runtime.hardware import Hardware, this_machine
from langview.runtime.progress import log
from langview.workspace import Value
from langview.workspace.outputs import Outputs

__all__ = ["Clips", "Executor", "ViewSpans"]

# A model's time goes with the pixels that it sees, and decoding's with the units. Each limit is about a minute of
# one core for the `cpu` preset. Up to there, replicas side by side win back little of the time that Ray takes to start.
_SMALL_JOB_PIXELS = 64 * 512 * 512
_SMALL_JOB_UNITS = 32
_UNITS_TO_COMPACT_HERE = 1000
_UNFINISHED = "unfinished-in-process"


@dataclass(frozen=True)
class ViewSpans:
    """Spans of one view that are not a take's clips, such as sliding windows. They are in the order of time."""

    take: str
    view: View
    spans: Sequence[Span]


@dataclass(frozen=True)
class Executor:
    """Runs stages over clips. A stage runs unchanged in either place, and stores the same outputs.

    A small job on the CPU runs in this process. Any other goes to Ray Data, as does every job where Ray is up
    already or the environment names a cluster.
    """

    cache: Location
    """Holds a folder of outputs for each stage's key."""
    decoder: str = "auto"
    in_process: bool = False
    """Never use Ray: for a cache that other nodes cannot reach, or within a task that has its share of the cluster."""

    def backlog(self, stages: Sequence[Stage], clips: Clips) -> Backlog:
        """Find what `run` would have to do."""
        return find_backlog(self.cache, stages, clips)

    def run(self, stages: Sequence[Stage], clips: Clips) -> ExecutionResult:
        """Bring the outputs of every stage up to date. With nothing missing, no model loads and no Ray starts.

        Returns:
            How many clip-views each stage answered, and the problems of those that were skipped.

        Raises:
            InputError: A model can never be placed, or refuses its settings.
            RunError: A model loads nowhere, or fails on clip after clip.
        """
        result = ExecutionResult({stage.name: 0 for stage in stages})
        stages = list({(stage.key, stage.queries, stage.views): stage for stage in reversed(stages)}.values())[::-1]
        backlog = self.backlog(stages, clips)
        result.problems = {take: list(problems) for take, problems in backlog.problems.items()}
        if backlog.units and self.in_process:
            try:
                self._run_in_process(stages, clips, backlog, result)
            except ModelLost as error:
                raise RunError(f"the model's engine died: {describe(error)}") from error
        elif backlog.units and not runtime.is_connected() and not runtime.joins_a_cluster():
            self._run_on_this_machine(stages, clips, backlog, result)
        elif backlog.units:
            run_on_ray(self.cache, stages, clips, self.decoder, backlog, result)
        self._compact(stages, clips, backlog)
        return result

    def run_spans(self, stage: Stage, views: Sequence[ViewSpans]) -> list[Problem]:
        """Like `run`, for a stage with the empty query. A span in which its view was not recording is no problem."""
        light = [ViewSpans(each.take, each.view.model_copy(update={"poses": ()}), each.spans) for each in views]
        clips = Clips(functools.partial(_as_take, light, stage), dict.fromkeys(map(str, range(len(views)))))
        return [
            problem.model_copy(update={"take": views[int(number)].take})
            for number, problems in self.run([stage], clips).problems.items()
            for problem in problems
        ]

    def read_spans(self, stage: Stage, spans: ViewSpans) -> list[Value | None]:
        """Give what `run_spans` stored for each span, or None."""
        stored = Outputs(self.cache / stage.key).read(spans.view)
        return [stored.get((start, end, "")) for start, end in spans.spans]

    def _run_on_this_machine(
        self, stages: Sequence[Stage], clips: Clips, backlog: Backlog, result: ExecutionResult
    ) -> None:
        """Spare a small job the start of Ray, unless its model has crashed in this process or an earlier one.

        A crash on Ray costs one unit. Here it ends the program, which leaves a mark, and the next try goes to Ray.
        """
        unfinished = [stage for stage in stages if backlog.left[stage.name]]
        marks = [self.cache / stage.key / _UNFINISHED for stage in unfinished]
        if _is_small(unfinished, backlog) and not any(mark.exists() for mark in marks):
            hardware = runtime.current_hardware()
            schedule_passes(unfinished, hardware)  # refuses a model that does not fit
            try:
                for mark in marks:
                    mark.write_bytes(b"")
                return self._run_in_process(stages, clips, backlog, result, hardware)
            except ModelLost as error:
                log.warning("The model's engine died, so Ray does the rest: %s", describe(error))
            finally:
                for mark in marks:
                    mark.delete()
            backlog = self.backlog(stages, clips)
        run_on_ray(self.cache, stages, clips, self.decoder, backlog, result)
        if not result.problems:
            for mark in marks:
                mark.delete()

    def _run_in_process(
        self,
        stages: Sequence[Stage],
        clips: Clips,
        backlog: Backlog,
        result: ExecutionResult,
        hardware: Hardware | None = None,
    ) -> None:
        """Run one model after another. With `hardware`, the timings say what its replicas on Ray would do."""
        send_no_reports()
        for group in in_turns([stage for stage in stages if backlog.left[stage.name]]):
            stage, names = group[-1], [stage.name for stage in group]
            todo = (backlog if len(group) == len(stages) else self.backlog(group, clips)).packed(group, decoders=1)
            log.info("Running %s on %s clip-views.", ", ".join(names), f"{todo.left.total():,}")
            replicas = plan_pass([stage], hardware, sys.maxsize).pools[0].replicas if hardware else 1
            cpus = replicas * stage.resources.cpus if stage.resources.cpus else this_machine().cpus
            threads = max(1, int(cpus))
            timer = PassTimer(
                Pass([Pool(each, replicas, threads, cpus=0) for each in group], decoders=1, decoder_cpus=0)
            )
            blocks = (
                block
                for pieces in input_blocks(todo, clips.picked, decoders=1)
                for block in decode_units(pieces, self.cache, clips.read_take, group, self.decoder)
            )
            with (
                variables(ENGINES_ON_LOOPBACK),
                at_most_threads(threads),
                contextlib.redirect_stdout(sys.stderr),  # standard output is for results, whatever a model prints
                contextlib.closing(StageWorker(self.cache, stage)) as worker,
            ):
                answered = thread_map(worker, blocks, stage.resources.concurrency)
                reports = (report for block in answered for report in from_block(block)[0])
                PassMonitor(names, todo, result).follow(map(timer.see, reports), todo, dict.fromkeys(names, 1))
            timer.stop(replicas)

    def _compact(self, stages: Sequence[Stage], clips: Clips, backlog: Backlog) -> None:
        """Merge each view's parts. That reads and writes all outputs, so a large job leaves it to its workers."""
        compact = functools.partial(_compact_take, self.cache, [stage.key for stage in stages], clips.read_take)
        names = [name for name in clips.picked if name not in backlog.fresh]
        on_ray = not self.in_process and backlog.unit_count > _UNITS_TO_COMPACT_HERE
        for_each_take(compact, names, self.cache.threads, on_ray=on_ray)


def _compact_take(cache: Location, keys: list[str], read_take: Callable[[str], Take], name: str) -> None:
    for view in read_take(name).views:
        for key in keys:
            Outputs(cache / key).compact(view)


def _is_small(stages: Sequence[Stage], backlog: Backlog) -> bool:
    """A model on a GPU never is: only the end of its process frees the card, or mends it after a CUDA error."""
    requests = [stage.resources for stage in stages]
    if any(request.gpus or request.isolated or (request.replicas or 1) > 1 for request in requests):
        return False
    models = [stage for stage in stages if not stage.resources.in_decoder]
    pixels = sum(backlog.left[stage.name] * stage.frames.count * stage.frames.size**2 for stage in models)
    return pixels <= _SMALL_JOB_PIXELS and backlog.unit_count <= _SMALL_JOB_UNITS


def _as_take(views: Sequence[ViewSpans], stage: Stage, number: str) -> Take:
    each = views[int(number)]
    seen = [span for span in each.spans if stage.frames.sees(each.view, span)]
    return Take(name=number, views=(each.view,), clips=tuple(Clip(start=start, end=end) for start, end in seen))
