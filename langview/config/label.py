"""The `label` section."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, TypeAdapter, field_validator

from langview.config.section import UNKEYED, PluginName, PluginOptions, Presets, Section, Shapes
from langview.records import Fit

_NAME: TypeAdapter[str] = TypeAdapter(PluginName)


class LabelSettings(Section):
    scorer: str = "likelihood+match+close_up+motion"
    """What scores a view: `likelihood`, `contrast`, `cider`, `match`, `close_up`, `motion` or a plug-in.

    Join several with `+`.
    """
    weights: Annotated[dict[PluginName, NonNegativeFloat], Shapes("combination")] = Field(default_factory=dict)
    """By scorer, how much each of its models counts, where that is not 1. This also adds a scorer, and 0 drops one."""
    options: Annotated[PluginOptions, UNKEYED] = Field(default_factory=dict)
    """The settings of plug-in scorers. They say themselves which of them shape the labels."""
    aggregate: Literal["auto", "weighted", "vote", "borda", "mean"] = "auto"
    """How the scores become one label. `auto` is `weighted` for several scorers, and `vote` for one."""
    encoder: Annotated[str | None, Shapes("combination")] = Field(default=None, min_length=1)
    """The image-text or video-text model of `match` and `close_up`, on the Hub or in a folder. With none, SigLIP 2."""
    cascade: Annotated[bool, Shapes("combination")] = True
    """Show the captioners only the views that can still win, by the scorers that have a model of their own."""
    cascade_margin: Annotated[float, Shapes("combination")] = Field(default=0.25, ge=0)
    """How far behind the leader a view can still win, in deviations of a score from its clip's mean."""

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

    @field_validator("scorer", mode="before")
    @classmethod
    def _names_joined_by_plus(cls, given: Any) -> str:
        names = re.split(r"\s*[+,]\s*", given.strip()) if isinstance(given, str) else given
        names = names if isinstance(names, list | tuple) else [names]
        if not names or not all(name and isinstance(name, str | type) for name in names):
            raise ValueError("it should name a scorer, or several as in match+motion")
        return "+".join(dict.fromkeys(map(_NAME.validate_python, names)))

    @property
    def scorers(self) -> dict[str, float]:
        """The weight of each scorer that is named, which may be 0."""
        return dict.fromkeys(self.scorer.split("+"), 1.0) | self.weights

    def rule(self, scorers: int = 1) -> str:
        """Give what `aggregate` means for so many scorers."""
        return self.aggregate if self.aggregate != "auto" else "vote" if scorers == 1 else "weighted"

    def recipe(self, result: str | None = None, *, exclude_defaults: bool = False) -> dict[str, Any]:
        """`auto` has the key of the rule that it stands for."""
        return super().recipe(result, exclude_defaults=exclude_defaults) | {"aggregate": self.rule(len(self.scorers))}


PRESETS: Presets = {
    "cpu": {"label": {"frames": 1}},
    "fast": {"label": {"frames": 1, "scorer": "match+close_up+motion"}},
    "gpu": {"label": {"size": 448, "fit": "keep", "cascade_margin": 1.5}},
    "paper": {
        "label": {
            "scorer": "cider",
            "cider": "paper",
            "size": 224,
            "prompt": "What is the person wearing smart glasses doing in the video?",
        }
    },
}
