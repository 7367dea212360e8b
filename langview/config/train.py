"""The `train` section."""

from typing import Annotated, Literal

from pydantic import Field

from langview.config.section import UNKEYED, PluginOptions, Presets, Section

Precision = Literal["auto", "bfloat16", "float16", "float32"]
Device = Literal["auto", "cuda", "mps", "cpu"]

DINOV2 = "facebook/dinov2-small"
EGOVLP = "egovlpv2"
RANDOM_WEIGHTS = "random"


class EncoderSettings(Section):
    model: str | None = Field(default=None, min_length=1)
    """A transformers model, by its name on the Hub or its folder, `egovlpv2`, or a plug-in.

    With none, a selector that starts from the ready one shares `label.encoder`, and all else uses DINOv2-small.
    """
    options: PluginOptions = Field(default_factory=dict)
    """The settings of a plug-in encoder."""
    revision: str | None = None
    """With none, the workspace keeps to the revision that it first used."""
    checkpoint: str | None = None
    """For `egovlpv2`: a `.pth` or `.safetensors` file of weights, or `random`. For a plug-in: its file of weights."""
    frames: int = Field(default=1, ge=1, le=64)
    """Per clip."""
    size: int = Field(default=224, ge=16, le=2048)
    """The side of the square that a frame is fitted to, in pixels."""
    fit: Literal["squash", "letterbox"] = "squash"
    precision: Precision = "auto"
    """For the token cache and for selecting."""
    learn: bool = False
    """A frozen encoder runs once, into the token cache. One that learns sees frames at every step."""

    def __hash__(self) -> int:
        return hash(self.model)  # pydantic's would fail on `options`


class TrainSettings(Section):
    labels: Annotated[str | None, UNKEYED] = None
    """The run whose labels teach. With none, this run's own if it has any, or else those of `main`."""
    start: str | None = Field(default=None, min_length=1, exclude_if=lambda start: start is None)
    """`ready` learns a correction to the ready selector, `scratch` starts from random weights, and all else names a
    trained selector, as `--model` does. With none, `ready`, but `scratch` with an `encoder.model` or the paper's head.
    """
    encoder: EncoderSettings = Field(default_factory=EncoderSettings)
    head: Literal["attention", "paper"] = "attention"
    """`attention` takes any number of views in any order. `paper` takes up to the most seen in training."""
    dropout: float = Field(default=0.1, ge=0, lt=1)

    loss: Literal["least", "random", "soft"] = "least"
    """Cross-entropy: the `least` over the label's views, with a `random` one, or with `soft` targets from scores."""
    soft_temperature: float = Field(default=0.5, gt=0)
    """For `soft`, in standard deviations of a clip's scores."""
    weigh_by_confidence: bool = False
    """Weigh each clip's view loss by its label's confidence."""
    pose_weight: float = Field(default=0.5, ge=0)
    """Of the pose loss. 0 leaves the pose head out."""
    pose_bin_degrees: float = Field(default=30.0, ge=1, le=180)
    """The width of the pose head's bins. It need not divide 360."""
    pose_displacement: Literal["direction", "exact"] = "direction"
    """`exact` regresses the offset between two cameras, in units of the mean distance between cameras."""

    epochs: int = Field(default=12, ge=1)
    min_epoch_steps: int = Field(default=25, ge=1)
    """An epoch goes over a small dataset again and again until it has this many steps."""
    batch_size: int = Field(default=32, ge=1)
    """Clips in one update, over all workers. Batches are evened out, so they may be smaller."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """AdamW's, for the heads."""
    encoder_learning_rate: float = Field(default=1e-5, gt=0)
    """For an encoder that learns."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` warms up over 5% of the steps."""
    weight_decay: float = Field(default=0.05, ge=0)
    max_gradient_norm: float | None = Field(default=1.0, gt=0)
    seed: int = Field(default=0, ge=0)

    best_by: Literal["accuracy", "probability", "score", "loss"] = "accuracy"
    """The measure on the validation clips that chooses the epoch to keep."""
    patience: int | None = Field(default=4, ge=1)
    """Stop after this many epochs that were no better than the best. With none, never."""
    min_validation_clips: int = Field(default=50, ge=1)
    """With fewer, the best epoch would be a matter of luck, so every epoch runs and the last is kept."""

    precision: Precision = "auto"
    """`auto` is bfloat16 where it is native, float16 on older GPUs, or else float32."""
    device: Annotated[Device, UNKEYED] = "auto"
    """`auto` is the first there is of `cuda`, `mps` (one worker only) and `cpu`."""
    workers: Annotated[int | None, UNKEYED] = Field(default=None, ge=1)
    """With none, one for each GPU where the encoder learns, and otherwise one."""
    cpus: Annotated[float | None, UNKEYED] = Field(default=None, ge=0.01)
    """Per worker. With none, planned so that half are left to Ray Data where it decodes."""
    memory_gib: Annotated[float, UNKEYED] = Field(default=2.0, ge=0)
    """Tokens that each worker keeps for later, beyond those of the takes in its present batch."""
    checkpoint_seconds: Annotated[float, UNKEYED] = Field(default=300.0, ge=0)
    """How often to save within an epoch. Every epoch's end is saved too."""
    retries: Annotated[int, UNKEYED] = Field(default=3, ge=0)
    """How often to start again from the checkpoint after a worker is lost."""


PRESETS: Presets = {
    "gpu": {"train": {"batch_size": 64}},
    "paper": {
        "train": {
            "encoder": {"model": EGOVLP, "frames": 8, "learn": True},
            "head": "paper",
            "epochs": 100,
            "min_epoch_steps": 1,
            "batch_size": 24,
            "learning_rate": 1e-4,
            "encoder_learning_rate": 1e-5,
            "schedule": "constant",
            "weight_decay": 1e-5,
            "max_gradient_norm": None,
            "best_by": "loss",
            "patience": 1,
            "min_validation_clips": 1,
        }
    },
}
