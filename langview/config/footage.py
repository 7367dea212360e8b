"""The `import` and `media` sections."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from langview.config.section import UNKEYED, PluginName, PluginOptions, Section, Shapes


class ImportSettings(Section):
    layout: Annotated[PluginName | None, UNKEYED] = None
    """`folder`, `tables`, a dataset's name such as `LeRobot`, or a plug-in. `auto` tells it from the source.

    Unset, a source is read as it last was, and a new one gets `auto`.
    """
    options: Annotated[PluginOptions, UNKEYED] = Field(default_factory=dict)
    """The layout's own settings."""
    sync: Annotated[Literal["auto", "audio", "none"] | None, Shapes("sync")] = None
    """Whether to find offsets from sound. `auto` does for a take with cards, a recorder or a camera in several files.

    Unset, a take stays as it was last imported, and a new one gets `auto`.
    """
    transcribe: Annotated[bool | None, Shapes("speech")] = None
    """Whether to make narrations from speech where there are none. Unset, a take stays as it was last imported."""
    speech_model: Annotated[str, Shapes("speech")] = "openai/whisper-small"
    """A Whisper model, by its name on the Hub or its folder."""
    language: Annotated[str | None, Shapes("speech")] = None
    """The code of the language spoken, such as `de`. Unset, it is detected for each take."""
    window_seconds: Annotated[float, Shapes("takes")] = Field(default=2.0, ge=0.1)
    """The length of the clips of a take that has no narrations, or one for the whole of it."""
    split_whole_takes: Annotated[bool | None, Shapes("takes")] = Field(default=None, exclude_if=lambda on: on is None)
    """Whether a narration that covers a whole take becomes windows. Unset, it does, unless it is one clip already."""
    fps: Annotated[float | None, Shapes("takes")] = Field(
        default=None, ge=0.01, le=10_000, exclude_if=lambda fps: fps is None
    )
    """The rate of folders of frames. `fps` in `cameras.json` or in a `views` table gives one view's."""
    broken_takes: Annotated[Literal["stop", "set_aside"], UNKEYED] = "stop"
    """What to do about a take with no video, or with a narration or camera file that cannot be read."""
    prefer_videos: Annotated[Literal["downscaled", "full"], Shapes("takes")] = "downscaled"
    """Which of Ego-Exo4D's videos to use where both are there."""
    rename_people: Annotated[bool, Shapes("takes")] = True
    """Whether Ego-Exo4D's C, man X and so on become X0, X1, as in the paper."""
    encoding: Annotated[str | None, UNKEYED] = None
    """The code page of text files that are not Unicode, such as `cp1252`. Unset, they are refused.

    No workspace remembers it: with another source's, a file would be garbled.
    """

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no known encoding. Name one such as cp1252 or cp1250") from None
        return name

    def listening(self) -> dict[str, Any]:
        """Give the settings for sync and speech that are set. The others stay, so that a plain `run` undoes no sync."""
        return (self.recipe("sync") if self.sync else {}) | ({} if self.transcribe is None else self.recipe("speech"))


class MediaSettings(Section):
    decoder: Literal["auto", "pyav", "decord"] = "auto"
    """`auto` is PyAV, which also takes the files that decord cannot read rightly."""
