"""What `train` and `sweep` both do before the first update."""

from collections.abc import Iterable, Sequence

from langview.config.train import Device, TrainSettings
from langview.inference.executor import Clips, Executor
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.examples import Examples, collect_examples, count_clips, labels_run, require_lessons
from langview.models.selector.job import inputs_key
from langview.models.selector.tokens import token_stage
from langview.records import Problem
from langview.runtime.progress import log
from langview.video.footage import absent_views
from langview.workspace import Picked, Run, Workspace


def examples_for(workspace: Workspace, run: Run, settings: TrainSettings, picked: Picked) -> Examples:
    labelled = labels_run(workspace, run, settings.labels)
    examples = collect_examples(workspace, labelled, picked)
    require_lessons(examples, labelled)
    if labelled.name != run.name:
        log.info("Learning from the labels of the run %r.", labelled.name)
    return examples


def fill_cache(
    workspace: Workspace, encoders: Iterable[PinnedEncoder], examples: Examples, decoder: str, device: Device
) -> tuple[int, list[Problem]]:
    """Encode what the frozen ones among the encoders have not. Give the clip-views encoded, and what failed."""
    executor, clips = Executor(workspace.output_cache, decoder), Clips(workspace.take, examples.picked)
    encoded, problems = 0, []
    for encoder in {encoder.token_key: encoder for encoder in encoders if not encoder.learn}.values():
        result = executor.run([token_stage(encoder, device)], clips)
        encoded += sum(result.computed.values())
        problems += [problem for found in result.problems.values() for problem in found if problem not in problems]
    used = {take.take for take in examples.train + examples.validation}
    return encoded, [problem for problem in problems if problem.take in used]


def absent_footage(workspace: Workspace, encoders: Iterable[PinnedEncoder], examples: Examples) -> list[Problem]:
    """Name the views that an encoder which learns would have to do without. A frozen one has its cache."""
    takes = examples.train + examples.validation if any(encoder.learn for encoder in encoders) else []
    return absent_views("train", [(take.take, view) for take in takes for view in take.views], workspace.threads)


def checkpoint_name(
    settings: TrainSettings, encoder: PinnedEncoder, examples: Examples, problems: Sequence[Problem]
) -> str:
    """Name a checkpoint by all that it depends on, so that only the same training resumes from it."""
    lacking = sorted({(problem.take, problem.view or "") for problem in problems})
    return f"{digest(inputs_key(settings, examples), encoder.identity, lacking)}.safetensors"


def announce(settings: TrainSettings, examples: Examples) -> None:
    judged = sum(int(take.loss_mask.sum()) for take in examples.validation)
    log.info("Training on %s clips, and validating on %s.", f"{count_clips(examples.train):,}", f"{judged:,}")
    if judged < settings.min_validation_clips:
        log.info("That is too few to choose an epoch by, so the last is kept.")
    if settings.pose_weight and not examples.has_poses:
        log.info("No training take has camera poses, so there is no pose loss.")
