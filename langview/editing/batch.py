"""Cutting many takes of a workspace: where each goes, which scores it follows, and where the work runs."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from langview import runtime
from langview.config import Settings
from langview.datasets.readers.scores import read_score_file
from langview.editing.jobs import CutArtifact, Job, Model, TakeCut
from langview.editing.scores import Scores, from_labels, from_selections, from_table
from langview.editing.steps import StepFile, StepPredictor
from langview.editing.target import VIDEO, check_is_no_input, check_replaceable, check_writable, checked_canvas
from langview.editing.write import STAGE, check_ending
from langview.errors import InputError, LangViewError
from langview.inference.tasks import call_catching, run_tasks
from langview.io import Location, PathLike
from langview.labeling.current import completion, make_current
from langview.models.selector.card import find_selector
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.progress import each_message_once, progress, quietly
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import command
from langview.workspace.files import TakeFiles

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
    scores_of: Callable[[Take], Scores | Model],
    chapters: StepFile | StepPredictor | None,
    settings: Settings,
    overwrite: bool,
) -> CutAllResult:
    """Cut those that are not up to date. A take that fails costs only itself, unless all do."""
    inputs = (chapters.location,) if isinstance(chapters, StepFile) else ()

    def prepare(name: str) -> Job | TakeCut:
        take, target = workspace.take(name), _target(pattern, name)
        given = chapters.of(name) if isinstance(chapters, StepFile) else chapters
        job = Job(workspace, name, target, scores_of(take), given, settings, inputs)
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
    for take in {take for take, found in problems.items() if found} | set(run.problems.takes(STAGE)) & set(problems):
        run.problems.replace(STAGE, take, problems[take])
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
    return Location(pattern.uri.replace(_TAKE, TakeFiles(pattern).location(take).stem))


def score_source(
    workspace: Workspace,
    run: Run,
    model: "PathLike | None",
    scores: "PathLike | None",
    names: Sequence[str],
    encoding: str | None,
) -> Callable[[Take], Scores | Model]:
    if scores is not None:
        file = Location.of(scores)
        only = names[0] if len(names) == 1 else None
        table = read_score_file(file, value="score", default_take=only, takes=workspace.take_names(), encoding=encoding)
        return lambda take: from_table(take, table, file)
    if model is not None:
        selector = Model(*find_selector(Location.of(model), run.name))
        return lambda take: selector

    return _stored_scores(workspace, run, names)


def _stored_scores(workspace: Workspace, run: Run, names: Sequence[str]) -> Callable[[Take], Scores]:
    """Follow a take's labels if it has all of them, and else its selections if it has all of those."""
    some_labels = make_current(workspace, run, names, selections=False).labels

    def is_labelled(name: str) -> bool:
        return name not in some_labels and (labels := run.labels(name)) is not None and bool(labels.best.any())

    others = {
        name for name, whole in zip(names, thread_map(is_labelled, names, workspace.threads), strict=True) if not whole
    }
    some_selections = make_current(workspace, run, others, labels=False).selections

    def stored(take: Take) -> Scores:
        name = take.name
        if name not in others and (labels := run.labels(name)):
            return from_labels(take, labels)
        if name not in some_selections and (selections := run.selections(name)) and any(selections.chosen()):
            return from_selections(take, selections)
        if name in some_labels:
            raise InputError(
                f"only some of its clips are labelled. Run {completion(workspace, run, name)}. "
                "To cut by those alone, export the table `scores` and give it to --scores."
            )
        if name in some_selections:
            raise InputError(f"only some of its clips have a selection. Run {command('select', workspace, run)}.")
        raise InputError(f"the run {run.name!r} has no scores for it. Run `langview label` or `langview select` first.")

    return stored


def _do(jobs: list[Job]) -> Generator[tuple[Job, TakeCut | LangViewError], None, None]:
    """Work that is light, or that is one take on one machine, does not wait for Ray to start."""
    first = jobs[0]
    runs_a_model = isinstance(first.scores, Model) or isinstance(first.steps, StepPredictor)
    is_light = first.out.suffix != VIDEO and not runs_a_model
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
