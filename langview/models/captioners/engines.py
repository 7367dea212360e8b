"""The engines by name, and from a captioner's settings to a streaming stage."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Protocol, cast

from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.inference.stage import Model, ReplicaResources, Stage
from langview.io import Location, pretrained
from langview.keys import digest
from langview.records import Take
from langview.runtime.hardware import Hardware
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace

ENGINES = {
    "transformers": "langview.models.captioners.transformers",
    "vllm": "langview.models.captioners.vllm",
    "server": "langview.models.captioners.server",
}


class Engine(Protocol):
    """A module that runs captioners. It imports nothing heavy until `load`."""

    def prepare(self, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        """Refuse what cannot work, and settle what was left to the hardware. Called in the driver."""

    def needs(self, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources: ...

    def load(self, captioner: CaptionerSettings) -> Model: ...


def resolve(
    captioner: CaptionerSettings, label: LabelSettings, workspace: Workspace, hardware: Hardware
) -> CaptionerSettings:
    """Fill in all that a captioner leaves open: the frames, the prompt, the precision and the revision."""
    inherited = {key: getattr(label, key) for key in label.marked("answers") if getattr(captioner, key) is None}
    is_open = captioner.precision == "auto" and captioner.engine == "transformers"
    captioner = _engine(captioner).prepare(captioner.model_copy(update=inherited), hardware)
    if is_open:  # or another machine would choose another, and ask every clip again
        captioner = captioner.model_copy(
            update={"precision": workspace.precision_of(captioner.model, captioner.precision)}
        )
    if not has_weights(captioner) or pretrained.is_stored(captioner.model):
        return captioner
    return captioner.model_copy(update={"revision": workspace.revision_of(captioner.model, captioner.revision)})


def output_key(captioner: CaptionerSettings, workspace: Workspace | None = None) -> str:
    """Name a resolved captioner's outputs. Its name, its address and its share of the cluster do not count.

    An older workspace has its own names for stored weights. With none given, the key is that of a new one.
    """
    identify = workspace.identity_of if workspace else pretrained.identify
    # Defaults are left out, so that a setting added later changes no old key.
    facts = captioner.recipe(exclude_defaults=True)
    if has_weights(captioner):
        if pretrained.is_stored(captioner.model):
            facts["model"] = identify(captioner.model)
        if captioner.adapter:
            facts["adapter"] = (identify if pretrained.is_stored(captioner.adapter) else pretrained.identify)(
                captioner.adapter
            )
        if _is_internvl(captioner.model):  # outputs made with its published preprocessing must not mix with ours
            facts["preprocessing"] = 2
    return digest("captioner", facts)


def frame_spec(captioner: CaptionerSettings) -> FrameSpec:
    assert captioner.frames and captioner.size and captioner.fit, "the captioner is resolved"
    return FrameSpec(captioner.frames, captioner.size, captioner.fit)


def captioner_stage(
    captioner: CaptionerSettings,
    hardware: Hardware | None,
    queries: Callable[[Take], Sequence[Sequence[str]]],
    workspace: Workspace,
) -> Stage:
    """Make the stage that puts `queries` to a resolved captioner. With no hardware, it serves only for planning."""
    engine = _engine(captioner)
    return Stage(
        name=captioner.name,
        key=output_key(captioner, workspace),
        frames=frame_spec(captioner),
        load=functools.partial(engine.load, captioner),
        resources=engine.needs(captioner, hardware) if hardware else ReplicaResources(),
        queries=queries,
    )


def has_weights(captioner: CaptionerSettings) -> bool:
    """Say whether we load the weights ourselves. Otherwise `model` is only a name."""
    return captioner.engine in ("transformers", "vllm")


def _is_internvl(model: str) -> bool:
    """Tell a folder by its content, so that it may move, and a Hub model by its name, which needs no network."""
    if not pretrained.is_stored(model):
        return "internvl" in model.lower()
    return (Location.of(model) / "config.json").exists() and pretrained.read_config(model).get(
        "model_type"
    ) == "internvl"


def _engine(captioner: CaptionerSettings) -> Engine:
    if captioner.engine not in ENGINES:
        raise InputError(
            f"captioner {captioner.name}: there is no engine {captioner.engine!r}. Choose from {', '.join(ENGINES)}."
        )
    return cast(Engine, importlib.import_module(ENGINES[captioner.engine]))
