"""From the settings to one streaming stage that serves all detector baselines, on one look at each frame."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from langview.config.evaluate import MEDIAPIPE, EvaluateSettings
from langview.errors import RunError
from langview.evaluation.detectors import PinnedDetector
from langview.evaluation.methods import Term
from langview.inference.stage import Model, ReplicaResources, Stage
from langview.io import Location, pretrained
from langview.keys import digest
from langview.metrics import resources
from langview.records import Take
from langview.runtime.hardware import Hardware
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace

NEEDS = {
    "hand_object": ("objects", "pose"),
    "body_area": ("objects", "pose"),
    "joint_count": ("objects", "pose"),
    "snap_angles": ("objects", "masks"),
}
"""The settings that name each baseline's detectors."""

_RECIPE = 1
"""Goes up when a threshold or a measure changes, so that old outputs are not taken for new ones."""
_REPLICA_BYTES = 3 << 30


@dataclass
class DetectorPlan:
    settings: EvaluateSettings
    vocabulary: tuple[str, ...]
    detectors: dict[str, PinnedDetector] = field(default_factory=dict)
    """By setting. Those that cannot be had are not among them."""
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def baselines(self) -> list[str]:
        return [name for name in self.settings.detector_baselines if set(NEEDS[name]) <= set(self.detectors)]

    def pin(self, workspace: Workspace) -> None:
        """Settle which weights the settings mean. The workspace keeps to the revision that it first used."""
        for role in roles(self.settings.detector_baselines):
            try:
                self.detectors[role] = _pinned(workspace, getattr(self.settings, role))
            except RunError as error:
                self.failures[role] = str(error)

    def fetch(self) -> None:
        """Download here, once, so that a detector that cannot be had costs its baselines and not the whole job."""
        for role in roles(self.baselines):
            try:
                self.detectors[role].fetch()
            except RunError as error:
                self.failures[role] = str(error)
                del self.detectors[role]

    def terms(self, baseline: str) -> list[Term]:
        """A query names a measure, and all that shapes it besides the frames and the box detector."""
        vocabulary = self.vocabulary if baseline in ("hand_object", "snap_angles") else None
        shape = digest(self.detectors[NEEDS[baseline][1]].identity, vocabulary)
        is_snap = baseline == "snap_angles"
        weights = {"foreground": 1.0, "border": -self.settings.border_penalty} if is_snap else {baseline: 1.0}
        return [Term(key=self._key, query=f"{name} {shape}", weight=weight) for name, weight in weights.items()]

    def description(self, baseline: str) -> str:
        return " and ".join(str(self.detectors[role]) for role in NEEDS[baseline])

    def warnings(self) -> list[str]:
        wanted = self.settings.detector_baselines
        return [
            f"No {', '.join(name for name in wanted if role in NEEDS[name])}: {cause}"
            for role, cause in self.failures.items()
        ]

    def stage(self, hardware: Hardware, ask: Callable[[Sequence[str], Take], Sequence[Sequence[str]]]) -> Stage:
        queries = tuple(term.query for name in self.baselines for term in self.terms(name))
        load = functools.partial(_load, dict(self.detectors), self.vocabulary, self.settings.size, hardware.offers_gpus)
        needs = ReplicaResources(gpus=float(hardware.offers_gpus), memory_bytes=_REPLICA_BYTES)
        return Stage("detectors", self._key, self._frames, load, needs, functools.partial(ask, queries))

    @property
    def _frames(self) -> FrameSpec:
        return FrameSpec(self.settings.frames, self.settings.size, "keep")

    @property
    def _key(self) -> str:
        return digest(
            "detectors", _RECIPE, self.detectors["objects"].identity, self.settings.frames, self.settings.size
        )


def roles(baselines: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(role for name in baselines for role in NEEDS[name]))


def _pinned(workspace: Workspace, model: str) -> PinnedDetector:
    if model == MEDIAPIPE:
        return PinnedDetector(model, resources.MEDIAPIPE_RELEASE)
    if pretrained.is_stored(model):
        return PinnedDetector(Location.of(model).uri, workspace.identity_of(model))
    return PinnedDetector(model, workspace.revision_of(model))


def _load(detectors: dict[str, PinnedDetector], vocabulary: tuple[str, ...], size: int, gpu: bool) -> Model:
    from langview.evaluation.detectors.model import Detectors
    from langview.training.devices import choose_device

    return Detectors(detectors, vocabulary, size, choose_device("cuda" if gpu else "cpu").type)
