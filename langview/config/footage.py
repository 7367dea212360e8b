"""The `import` and `media` sections."""

from typing import Literal

from pydantic import Field

from langview.config.section import Section


class ImportSettings(Section):
    sync: Literal["audio", "none"] | None = None
    """Whether to find offsets from sound. Unset, a take stays as it was last imported."""
    transcribe: bool | None = None
    """Whether to make narrations from speech where there are none. Unset, a take stays as it was last imported."""
    speech_model: str = "openai/whisper-small"
    language: str | None = None
    """The code of the language spoken, such as `de`. Unset, it is detected for each take."""
    window_seconds: float = Field(default=2.0, ge=0.1)
    """The length of the clips of a take that has no narrations."""
    broken_takes: Literal["stop", "set_aside"] = "stop"
    """What to do about a take with no video, or with a narration or camera file that cannot be read."""
    prefer_videos: Literal["downscaled", "full"] = "downscaled"
    """Which of Ego-Exo4D's videos to use where both are there."""
    rename_people: bool = True
    """Whether Ego-Exo4D's C, man X and so on become X0, X1, as in the paper."""


class MediaSettings(Section):
    decoder: Literal["auto", "pyav", "decord"] = "auto"
