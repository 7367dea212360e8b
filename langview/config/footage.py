"""The `import` and `media` sections."""

from typing import Any, Literal

from pydantic import Field, field_validator

from langview.config.section import Section


class ImportSettings(Section):
    sync: Literal["auto", "audio", "none"] | None = None
    """Whether to find offsets from sound. `auto` does for a take with cards, a recorder or a camera in several files.

    Unset, a take stays as it was last imported, and a new one gets `auto`.
    """
    transcribe: bool | None = None
    """Whether to make narrations from speech where there are none. Unset, a take stays as it was last imported."""
    speech_model: str = "openai/whisper-small"
    """A Whisper model, by its name on the Hub or its folder."""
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
    encoding: str | None = None
    """The code page of text files that are not Unicode, such as `cp1252`. Unset, they are refused."""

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
        speech = {"transcribe", "speech_model", "language"} if self.transcribe is not None else set()
        return self.model_dump(include=speech | ({"sync"} if self.sync else set()))


class MediaSettings(Section):
    decoder: Literal["auto", "pyav", "decord"] = "auto"
    """`auto` is PyAV, which also takes the files that decord cannot read rightly."""
