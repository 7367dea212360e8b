"""A run's step model as an artifact. Judging it needs neither torch nor Ray."""

from langview.config.steps import StepsSettings
from langview.io import Location
from langview.models.selector import card as selectors
from langview.models.steps.card import StepCard, folder_in, read_card
from langview.models.steps.examples import takes_stamp
from langview.models.steps.features import selector_folder
from langview.parallel import thread_map
from langview.training.artifacts import PortableArtifact
from langview.workspace import Workspace


class StepModelArtifact(PortableArtifact[StepCard]):
    """It is current while training on all takes, with the run's stored settings, would give the same.

    Feature files lie outside the workspace, so a model of those is judged by its settings alone.
    """

    WHAT, COMMAND, SWEEP = StepCard.WHAT, "steps train", "step-sweep"

    @property
    def folder(self) -> Location:
        return folder_in(self.run)

    def whole_card(self) -> StepCard | None:
        return StepCard.read_whole(self.folder)

    def made_from(self) -> tuple[object, ...] | None:
        if (card := read_card(self.folder)) is None:
            return None
        sight = card.sight
        return card.recipe, sight and (card.takes, sight.selector, sight.window_seconds, sight.max_windows)

    def inputs(self) -> tuple[object, ...] | None:
        workspace = Workspace.of(self.run)
        if (card := self.whole_card()) is None:
            return None
        settings = StepsSettings.model_validate((self.run.settings("steps") or {}).get("steps", card.recipe))
        if card.sight is None:
            return settings.recipe(), None
        selector = selectors.read_card(selector_folder(workspace, self.run))
        takes = thread_map(workspace.take, workspace.first_names().in_order(workspace.take_names()), workspace.threads)
        seen = takes_stamp(takes), selector and selector.key, settings.window_seconds, settings.max_windows
        return settings.recipe(), seen
