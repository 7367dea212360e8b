"""What `steps train` and `steps sweep` both do before the first update."""

from dataclasses import dataclass

from langview import runtime
from langview.config import Settings
from langview.errors import InputError
from langview.inference.executor import Executor
from langview.io import Location, PathLike
from langview.models.selector import card as selectors
from langview.models.selector.job import device_for
from langview.models.steps.examples import Examples, from_files, from_takes
from langview.models.steps.features import FeatureFolder, FeatureSpec, TakeEncoder, selector_folder
from langview.models.steps.formats import VideoFilter, read_truth
from langview.models.steps.job import FEWEST_TO_CHOOSE_BY
from langview.runtime.progress import log
from langview.workspace import Run, Workspace


@dataclass(frozen=True)
class Source:
    """The arguments that say what to learn from."""

    work: PathLike
    features: "PathLike | None"
    annotations: "PathLike | None"
    validation: "PathLike | None"
    choice: VideoFilter

    def prepare(self, name: str, settings: Settings) -> tuple[Run, Examples]:
        if self.features is None and self.annotations is None and self.validation is None:
            if not Workspace.is_at(self.work):
                raise InputError(
                    f"{Location.of(self.work)}: no workspace is here. Import takes into it, "
                    "or learn from files with `WORK --features FOLDER --annotations FILE`."
                )
            workspace = Workspace.open(self.work)
            return workspace.run(name), self._of_workspace(workspace, workspace.run(name), settings)
        if self.features is None or self.annotations is None:
            raise InputError("to learn from files, give both --features and --annotations.")
        file, other = Location.of(self.annotations), self.validation
        videos = read_truth(file)
        train = {video: steps for video, steps in videos.items() if steps.split in ("train", None)}
        held_out = {video: steps for video, steps in videos.items() if steps.split == "val"}
        held_out = held_out if other is None else read_truth(Location.of(other), "val")
        if not train:
            raise InputError(f"{file}: no video is in the train split.")
        train = {video: train[video] for video in self.choice.among([*train], file)}
        held_out = {video: held_out[video] for video in self.choice.matching(held_out)}
        examples = from_files(FeatureFolder(Location.of(self.features)), train, held_out)
        return Workspace.create(self.work).run(name), examples

    def _of_workspace(self, workspace: Workspace, run: Run, settings: Settings) -> Examples:
        names = workspace.first_names().in_order(workspace.pick(self.choice.glob))
        takes = [take for take in map(workspace.take, names) if take.steps][: self.choice.limit]
        if not takes:
            raise InputError(f"{workspace.root}: no take has steps. Import some with a steps.csv, or give --features.")
        folder = selector_folder(workspace, run)
        selector = selectors.read_card(folder)
        if selector is None and any(len(take.views) > 1 for take in takes):
            log.info("There is no selector, so all views count alike. `langview train` makes one.")
        executor = Executor(workspace.output_cache, settings.media.decoder)
        device = device_for(settings.train, runtime.current_hardware(settings.wants_gpus))
        return from_takes(
            workspace,
            takes,
            TakeEncoder(FeatureSpec.of(selector, workspace, settings), folder, executor, device),
            folder,
        )


def announce(examples: Examples) -> None:
    log.info(
        "Training on %s videos, and validating on %s.", f"{len(examples.train):,}", f"{len(examples.validation):,}"
    )
    if len(examples.validation) < FEWEST_TO_CHOOSE_BY:
        log.info("That is too few to choose an epoch by, so the last is kept.")
