"""The `label` section."""

from typing import Annotated, Literal

from pydantic import Field

from langview.config.section import UNKEYED, PluginName, PluginOptions, Presets, Section, Shapes
from langview.records import Fit


class LabelSettings(Section):
    scorer: PluginName = "contrast"
    """How a view is scored against the narration: `contrast`, `likelihood`, `cider` or a plug-in."""
    options: Annotated[PluginOptions, UNKEYED] = Field(default_factory=dict)
    """The settings of a plug-in scorer. It says itself which of them shape the labels."""
    aggregate: Literal["vote", "borda", "mean"] = "vote"
    """How the captioners' scores become one label."""

    prompt: Annotated[str, Shapes("answers")] = "Describe the image in one sentence."
    """What the captioner is asked. A question about the person would take it as given that one is in sight."""
    frames: Annotated[int, Shapes("answers")] = Field(default=8, ge=1, le=256)
    """Per clip, from the middles of equal parts."""
    size: Annotated[int, Shapes("answers")] = Field(default=512, ge=16, le=4096)
    """Of a frame, in pixels."""
    fit: Annotated[Fit, Shapes("answers")] = "squash"
    """`squash` or `letterbox` to a square, or `keep` the shape with `size` as its longer side."""

    contrast_weight: Annotated[float, Shapes("contrast")] = Field(default=0.5, ge=0)
    """The lambda of `contrast`: how much of the other narrations' mean log-probability is taken off."""
    others: Annotated[int, Shapes("contrast")] = Field(default=6, ge=0, le=256)
    """How many of the footage's other narrations `contrast` sets against the true one."""
    others_from: Annotated[Literal["take", "dataset"], Shapes("contrast")] = "take"
    """Whether they come from the clip's take, or from a frozen sample of the dataset."""
    stock_others: Annotated[int, Shapes("contrast")] = Field(default=0, ge=0, le=12)
    """How many stock narrations, of everyday actions unrelated to the footage, join them."""
    cider: Annotated[Literal["coco", "paper"], Shapes("cider")] = "coco"
    """`paper` counts document frequencies per take, splits on white space and has the authors' scale."""


PRESETS: Presets = {
    "cpu": {"label": {"frames": 1}},
    "gpu": {"label": {"size": 448, "fit": "keep"}},
    "paper": {
        "label": {
            "scorer": "cider",
            "cider": "paper",
            "size": 224,
            "prompt": "What is the person wearing smart glasses doing in the video?",
        }
    },
}
