"""Cutting many takes of a workspace: where each goes, and where the work runs."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from langview import runtime
from langview.config import Settings
from langview.editing.following import Followed
from langview.editing.jobs import CutArtifact, Job, TakeCut
from langview.editing.scores import windows_to_score
from langview.editing.steps import StepFile, StepPredictor
from langview.editing.target import VIDEO, check_is_no_input, check_replaceable, check_writable, checked_canvas
from langview.editing.write import STAGE, check_ending
from langview.errors import InputError, LangViewError
from langview.inference.executor import Executor
from langview.inference.tasks import call_catching, run_tasks
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.progress import each_message_once, log, progress, quietly
from langview.training.resources import device_for
from langview.workspace import Run, Workspace
from langview.workspace.corrections import corrections
from langview.workspace.take_files import file_stem

_TAKE = "{take}"


@dataclass(frozen=True)
class CutAllResult:
    """The state of the chosen takes after the call."""

    takes: int
    cuts: tuple[TakeCut, ...]
    written: int
    """Cuts that were not up to date before the call."""
    failed: tuple[Problem, ...]
    """One for each take that has no cut."""
    problems: int


def cut_takes(
    workspace: Workspace,
    run: Run,
    names: Sequence[str],
    pattern: Location,
    scores_of: Callable[[Take], Followed],
    chapters: StepFile | StepPredictor | None,
    settings: Settings,
    overwrite: bool,
) -> CutAllResult:
    """Cut those that are not up to date. A take that fails costs only itself, unless all do."""
    inputs = (chapters.location,) if isinstance(chapters, StepFile) else ()

    def prepare(name: str) -> Job | TakeCut:
        take, target = workspace.take(name), _target(pattern, name)
        given = chapters.of(name) if isinstance(chapters, StepFile) else chapters
        follows, scores, selector = scores_of(take)
        chosen = corrections(workspace, take)
        job = Job(workspace, name, target, scores, given, settings, inputs, selector, chosen, follows)
        if done := CutArtifact(job, take).current():
            return done
        check_is_no_input(target, take, {Location.of(view.uri).parent for view in take.views})
        check_replaceable(target, inputs, overwrite)
        checked_canvas(take, target, settings.cut)
        return job

    outcomes = dict(
        zip(names, thread_map(functools.partial(call_catching, prepare), names, workspace.threads), strict=True)
    )
    jobs = [job for job in outcomes.values() if isinstance(job, Job)]
    if jobs:
        check_writable(jobs[0].out)
        _encode(workspace, jobs, settings)
        with (
            each_message_once(),
            contextlib.closing(_do(jobs)) as finished,
            progress("Cutting", len(jobs), "takes") as advance,
        ):
            for job, outcome in finished:
                outcomes[job.take] = outcome
                advance(1)

    cuts = [cut for cut in outcomes.values() if isinstance(cut, TakeCut)]
    errors = {take: error for take, error in outcomes.items() if isinstance(error, LangViewError)}
    failed = [Problem(take=take, stage=STAGE, reason=str(error)) for take, error in errors.items()]
    problems = {cut.take: cut.problems for cut in cuts} | {problem.take: (problem,) for problem in failed}
    run.problems.replace_many(STAGE, problems)
    if not cuts:
        raise type(errors[names[0]])(f"no take could be cut. {names[0]}: {errors[names[0]]}")
    written = sum(job.take not in errors for job in jobs)
    return CutAllResult(len(names), tuple(cuts), written, tuple(failed), sum(map(len, problems.values())))


def output_pattern(out: Location, takes: int) -> Location:
    if _TAKE not in out.uri and (out.is_dir() or not out.suffix):
        return out / f"{_TAKE}{VIDEO}"
    check_ending(out)
    if _TAKE not in out.uri and takes > 1:
        example = out.parent / f"{_TAKE}{out.suffix}"
        raise InputError(f"{out}: there are {takes:,} takes to cut. Name a folder, or a file such as {example}.")
    return out


def _target(pattern: Location, take: str) -> Location:
    """A take's name is made safe for a file as in the workspace, so that it cannot lead to another folder."""
    return Location(pattern.uri.replace(_TAKE, file_stem(take)))


def _encode(workspace: Workspace, jobs: Sequence[Job], settings: Settings) -> None:
    """Run the selectors' models over all takes at once, so that each loads once, and on a GPU where there is one."""
    for source in {job.selector.key: job.selector for job in jobs if job.selector}.values():
        from langview.models.selector.inference import encode_spans

        theirs = [(workspace.take(job.take), job) for job in jobs if job.selector and job.selector.key == source.key]
        spans = [(take, windows_to_score(take, settings, job.scores)) for take, job in theirs]
        log.info("Scoring %d take(s) with %s.", len(spans), source.title)
        hardware = runtime.current_hardware(settings.wants_gpus)
        executor = Executor(workspace.output_cache, settings.media.decoder)
        encode_spans(source, spans, executor, device_for(settings.train, hardware), hardware)


def _do(jobs: list[Job]) -> Generator[tuple[Job, TakeCut | LangViewError], None, None]:
    """Work that is light, or that is one take on one machine, does not wait for Ray to start."""
    first = jobs[0]
    is_light = first.out.suffix != VIDEO and not isinstance(first.steps, StepPredictor)
    uses_ray = not is_light and (len(jobs) > 1 or runtime.joins_a_cluster())
    if uses_ray:
        gpus = (
            first.steps.gpus(first.settings, runtime.current_hardware())
            if isinstance(first.steps, StepPredictor)
            else 0
        )
        yield from run_tasks(Job.do, jobs, gpus)
        return
    for job in jobs:
        with quietly() if len(jobs) > 1 else contextlib.nullcontext():
            outcome = call_catching(Job.do, job)
        yield job, outcome
