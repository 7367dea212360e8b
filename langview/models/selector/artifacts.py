"""A run's selector and selections as artifacts. Judging them needs neither torch nor Ray."""

import functools
from dataclasses import dataclass

from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.selector.card import Card, card_of, read_card
from langview.models.selector.examples import collect_examples, inputs_key, labels_run
from langview.models.selector.sources import SelectorSource
from langview.records import Problem, Take
from langview.training.artifacts import PortableArtifact
from langview.workspace import Run, TakeSelections, Workspace
from langview.workspace.artifacts import Artifact
from langview.workspace.settings import Change, differences


class SelectorArtifact(PortableArtifact[Card]):
    """It is current while training on all takes, with the run's stored settings, would give the same."""

    WHAT, COMMAND, SWEEP = Card.WHAT, "train", "sweep"

    @property
    def folder(self) -> Location:
        return self.run.selector

    def whole_card(self) -> Card | None:
        return Card.read_whole(self.folder)

    def made_from(self) -> str | None:
        card = read_card(self.folder)
        return card.inputs if card else None

    def inputs(self) -> str | None:
        stored = (self.run.settings("train") or {}).get("train") or card_of(self.run).settings
        settings, workspace = TrainSettings.model_validate(stored), Workspace.of(self.run)
        try:
            labelled = labels_run(workspace, self.run, settings.labels)
            return inputs_key(settings, collect_examples(workspace, labelled, workspace.pick()))
        except InputError:
            return None

    def changes(self, settings: TrainSettings) -> list[Change]:
        """List the settings by which a selector would differ from this one."""
        both = TrainSettings.model_validate(card_of(self.run).settings), settings
        return differences(*({"train": each.recipe() | {"labels": each.labels}} for each in both))


@dataclass(frozen=True)
class SelectionsArtifact(Artifact):
    run: Run
    take: Take
    selector: SelectorSource | None
    """The one that the run has in use."""

    @functools.cached_property
    def stored(self) -> TakeSelections | None:
        return self.run.selections(self.take.name)

    def made_from(self) -> str | None:
        return (self.stored.inputs or self.stored.stamp) if self.stored else None

    def inputs(self) -> str | None:
        return selection_stamp(self.selector, self.take) if self.selector else None

    def is_whole(self) -> bool:
        return bool(self.stored and self.stored.stamp)

    def problems(self) -> list[Problem]:
        return self.run.problems.read("select", self.take.name)


def selection_stamp(selector: SelectorSource, take: Take) -> str:
    return digest(selector.key, take.view_keys, [clip.span for clip in take.clips])
