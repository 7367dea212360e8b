"""Training what is left of a job, with its progress shown."""

from langview.runtime.progress import log
from langview.training.checkpoints import read_standing
from langview.training.launch import launch
from langview.training.resources import Resources
from langview.training.showing import steps_shown
from langview.training.trial import Fitting


def train_to_the_end(job: Fitting, resources: Resources, retries: int, steps: int, unit: str = "steps") -> None:
    """`steps` counts those of the whole job. No worker starts where its checkpoint is finished."""
    standing = read_standing(job.checkpoint)
    if standing is not None:
        if standing.finished:
            return
        log.info("Going on from the checkpoint, in epoch %d.", len(standing.history) + 1)
    with steps_shown("Training", steps, unit) as on_report:
        launch(job, resources, on_report, retries)
