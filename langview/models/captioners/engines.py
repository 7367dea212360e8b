"""What an engine is, the engines by name, and from a captioner's settings to a stage of the executor."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.inference.stage import Answer, ReplicaResources, Request, Stage
from langview.io import Location, pretrained
from langview.keys import digest
from langview.records import Take
from langview.registry import Plugin, Registry
from langview.runtime.hardware import Hardware
from langview.video.sampling import FrameSpec
from langview.workspace import OutputCache


class Engine(Plugin, abc.ABC):
    """Runs a model that answers queries about a clip's frames. An instance is one replica, made in its worker.

    The driver imports the class too, so import heavy libraries in `__init__`. Its `Options` come from `engine_args`.

    Args:
        captioner: The settings, with the frames and the prompt filled in.

    Attributes:
        has_weights: Whether `model` names weights on the Hub or in a folder. They are then pinned, known by their
            content, and fetched by `download`. Otherwise it is only a name.

    Raises:
        InputError: The model can never load as it is set. Any other error is tried again, on another node if need be.
    """

    has_weights: ClassVar[bool] = False

    def __init__(self, captioner: CaptionerSettings) -> None:
        self.captioner = captioner
        self.options = self.read_options(captioner.engine_args, _options_key(captioner))

    @abc.abstractmethod
    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        """Answer each request, in order.

        Args:
            requests: The frames of some clip-views, each with its queries.

        Returns:
            For each, a dict from query to a finite number, `str` or `bytes`, or the exception that fails it alone.

        Raises:
            InputError: No request can ever succeed. The job stops.
            ModelLost: This replica is beyond use. It is replaced.
        """

    def close(self) -> None:
        """Free what the end of the process would not."""

    @classmethod
    def prepare(cls, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        """In the driver: raise InputError for what cannot work, and settle what was left to the hardware."""
        return captioner

    @classmethod
    def resources(cls, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
        """In the driver: say what one replica takes from the cluster."""
        return ReplicaResources(gpus=captioner.gpus or 0, cpus=captioner.cpus, replicas=captioner.replicas)


ENGINES: Registry[Engine] = Registry(
    "engine",
    Engine,
    {
        "transformers": "langview.models.captioners.transformers:TransformersEngine",
        "vllm": "langview.models.captioners.vllm:VllmEngine",
        "server": "langview.models.captioners.server:ServerEngine",
        "motion": "langview.models.cues.motion:MotionEngine",
        "image_text": "langview.models.cues.image_text:ImageTextEngine",
    },
)


def resolve(
    captioner: CaptionerSettings, label: LabelSettings, workspace: OutputCache, hardware: Hardware
) -> CaptionerSettings:
    """Fill in all that a captioner leaves open: the frames, the prompt, the precision and the revision."""
    inherited = {key: getattr(label, key) for key in label.marked("answers") if getattr(captioner, key) is None}
    is_open = captioner.precision == "auto" and captioner.engine == "transformers"
    engine = _engine(captioner)
    engine.read_options(captioner.engine_args, _options_key(captioner))
    captioner = engine.prepare(captioner.model_copy(update=inherited), hardware)
    if is_open:  # or another machine would choose another, and ask every clip again
        captioner = captioner.model_copy(
            update={"precision": workspace.precision_of(captioner.model, captioner.precision)}
        )
    if not has_weights(captioner) or pretrained.is_stored(captioner.model):
        return captioner
    return captioner.model_copy(update={"revision": workspace.revision_of(captioner.model, captioner.revision)})


def output_key(captioner: CaptionerSettings, workspace: OutputCache | None = None) -> str:
    """Name a resolved captioner's outputs. Its name, its address and its share of the cluster do not count.

    An older workspace has its own names for stored weights. With none given, the key is that of a new one.
    """
    identify = workspace.identity_of if workspace else pretrained.identify
    # Defaults are left out, so that a setting added later changes no old key.
    facts = captioner.recipe(exclude_defaults=True)
    facts.pop("engine_args", None)
    facts |= _engine(captioner).recipe(captioner.engine_args, _options_key(captioner))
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
    workspace: OutputCache | None,
) -> Stage:
    """Make the stage that puts `queries` to a resolved captioner. With no hardware, it serves only for planning."""
    engine = _engine(captioner)
    return Stage(
        name=captioner.name,
        key=output_key(captioner, workspace),
        frames=frame_spec(captioner),
        load=functools.partial(_load, ENGINES.path(captioner.engine), captioner),
        resources=engine.resources(captioner, hardware) if hardware else ReplicaResources(),
        queries=queries,
    )


def has_weights(captioner: CaptionerSettings) -> bool:
    """Say whether we load the weights ourselves. Otherwise `model` is only a name."""
    return _engine(captioner).has_weights


def _is_internvl(model: str) -> bool:
    """Tell a folder by its content, so that it may move, and a Hub model by its name, which needs no network."""
    if not pretrained.is_stored(model):
        return "internvl" in model.lower()
    return (Location.of(model) / "config.json").exists() and pretrained.read_config(model).get(
        "model_type"
    ) == "internvl"


def _engine(captioner: CaptionerSettings) -> type[Engine]:
    try:
        return ENGINES.get(captioner.engine)
    except InputError as error:
        raise InputError(f"captioner {captioner.name}: {error}") from error


def _load(path: str, captioner: CaptionerSettings) -> Engine:
    """The class travels by its path, so that a node which lacks it says so."""
    return ENGINES.get(path)(captioner)


def _options_key(captioner: CaptionerSettings) -> str:
    return f"captioners.{captioner.name}.engine_args"
