"""The `evaluate` section."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from langview.config.captioners import FOR_SMALL_GPUS, CaptionerSettings
from langview.config.section import Presets, Section

Metric = Literal["cider", "meteor", "cider_paper", "meteor_nltk", "v_iou", "n_iou", "nc_iou"]
DetectorBaseline = Literal["hand_object", "body_area", "joint_count", "snap_angles"]

MEDIAPIPE = "mediapipe"


class EvaluateSettings(Section):
    judges: tuple[CaptionerSettings, ...] = ()
    """Captioners that only judge. The first whose model made no run's labels captions the views."""
    judge: str | None = None
    """The name of one of `judges` or of `captioners`, to judge whatever it has labelled."""
    metrics: tuple[Metric, ...] | None = Field(default=None, min_length=1)
    """With none, `score` gives all, and `evaluate` all but the authors' variants of CIDEr and METEOR."""
    split: Literal["auto", "test", "val", "train", "all"] = "auto"
    """`auto` is `test`, or `val` where there are no test clips."""
    protocol: Literal["all", "single_exo"] = "all"
    """`single_exo` offers the ego view and one other, also to selectors, and averages over all such pairs."""
    folds: int = Field(default=1, ge=1)
    """Into how many disjoint sets the takes are dealt. The table gives their mean. No selector is trained again."""
    ego: str | None = None
    """A glob for the name of the ego view. With none, the view that import marked."""
    resamples: int = Field(default=10_000, ge=100, le=1_000_000)
    """For the bootstrap and the paired test."""
    seed: int = Field(default=0, ge=0)

    detector_baselines: tuple[DetectorBaseline, ...] = get_args(DetectorBaseline)
    """An empty list runs no detector."""
    objects: str = Field(default="google/owlvit-base-patch32", min_length=1)
    """An OWL-ViT, OWLv2 or Grounding DINO, by its name on the Hub or its folder."""
    masks: str = Field(default="facebook/sam2.1-hiera-tiny", min_length=1)
    """A SAM or SAM 2."""
    pose: str = Field(default=MEDIAPIPE, min_length=1)
    """A ViTPose, or `mediapipe`."""
    frames: int = Field(default=1, ge=1, le=64)
    """That the detectors see of each clip."""
    size: int = Field(default=448, ge=64, le=4096)
    """The longer side of the frames that the detectors see."""
    vocabulary: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The things to look for. With none, the commonest nouns of the training narrations."""
    border_penalty: float = Field(default=0.1, ge=0)
    """What `snap_angles` takes off for foreground at the edge. Changing it runs no model."""

    @field_validator("metrics", "detector_baselines", "vocabulary", mode="before")
    @classmethod
    def _a_list_may_be_written_with_commas(cls, given: object) -> object:
        names = given.split(",") if isinstance(given, str) else given
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            return given
        return tuple(dict.fromkeys(filter(None, (name.strip().lower() for name in names))))


_SMALL = {"name": "smolvlm2-256m", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}
_MEDIUM = {"name": "smolvlm2-500m", "model": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"}
_LARGE = {"name": "smolvlm2-2.2b", "model": "HuggingFaceTB/SmolVLM2-2.2B-Instruct"}

# Of none of the captioners' families, whose language models are all Qwen's. Either fits a card of 16 GB.
_JUDGES_ON_GPUS = [judge | {"engine": "vllm"} for judge in (_LARGE, _MEDIUM)]

_ON_GPUS = {
    "judges": _JUDGES_ON_GPUS,
    "objects": "IDEA-Research/grounding-dino-base",
    "masks": "facebook/sam2.1-hiera-large",
    "pose": "usyd-community/vitpose-plus-large",
    "frames": 4,
    "size": 1024,
}

PRESETS: Presets = {
    "cpu": {"evaluate": {"judges": [_MEDIUM, _SMALL]}},
    "gpu": {"evaluate": _ON_GPUS},
    "gpu-small": {"evaluate": _ON_GPUS | {"judges": [judge | FOR_SMALL_GPUS for judge in _JUDGES_ON_GPUS]}},
    "paper": {
        "evaluate": _ON_GPUS
        | {
            "metrics": ["cider_paper", "meteor_nltk", "v_iou", "n_iou", "nc_iou"],
            "masks": "facebook/sam-vit-huge",
            "frames": 8,
        }
    },
}
