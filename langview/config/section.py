"""What all sections of the settings share: marks that say which results a setting shapes, and a guard on secrets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

Presets: TypeAlias = dict[str, dict[str, Any]]
"""For each preset, the top-level keys that it changes from the defaults."""

_ALWAYS = r"auth|authorization|cookies?|credentials?|pass(?:word|wd|phrase)|secrets?"
_SECRET_NAME = re.compile(rf"(?:.*_)?(?:{_ALWAYS}|(?:api|access|auth|hf|secret)?_?(?:key|token))")
# Models have tokens of their own, and caches have keys.
_HARMLESS_NAME = re.compile(
    r"(?:.*_)?(?:(?:[be]os|pad|unk|sep|cls|mask|image|video|audio|vision|start|stop|end|per)_token|cache_key)"
)
_SECRET_TEXT = re.compile(
    r"""\bbearer[ ]\S | \b(?:sk-|hf_)[a-z0-9]{20} | \bsk-\w+- | ://[^/\s]*@ | [?&](?:key|sig|[\w-]*signature)=
    | (?:authorization|cookie|api[_-]?key|password|secret|(?:\b|access_|auth_|hf_)token)["']?[:=]
    | ^(?:authorization|(?:x-)?api-key)$""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Shapes:
    """Marks a setting that shapes one result alone, as in `Annotated[int, Shapes("contrast")]`.

    A setting with no mark shapes all that its section makes, so a forgotten mark costs time and is never wrong.
    """

    result: str | None


UNKEYED = Shapes(None)
"""Marks a setting that outdates nothing, such as one that says where or how fast to work."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        is_a_choice = any(get_origin(kind) is Literal for kind in (annotation, *get_args(annotation)))
        return value.lower() if is_a_choice and isinstance(value, str) else value

    def recipe(self, result: str | None = None, *, exclude_defaults: bool = False) -> dict[str, Any]:
        """Give the values from which a key is made: those of the unmarked settings, and of those marked `result`."""
        left_out = set(self.outside_recipe()) - set(self.marked(result) if result else ())
        return self.model_dump(mode="json", exclude=left_out, exclude_defaults=exclude_defaults)

    @classmethod
    def marked(cls, result: str) -> tuple[str, ...]:
        """Name the settings that are marked as shaping `result`."""
        return tuple(name for name, field in cls.model_fields.items() if Shapes(result) in field.metadata)

    @classmethod
    def outside_recipe(cls) -> tuple[str, ...]:
        """Name the settings that do not shape the section's own result."""
        fields = cls.model_fields.items()
        return tuple(name for name, field in fields if any(isinstance(mark, Shapes) for mark in field.metadata))


def is_import_path(name: str) -> bool:
    """Tell `package.module:Name` from a short name."""
    return re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name) is not None


def _plugin_name(value: Any) -> Any:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    return value.lower() if isinstance(value, str) and ":" not in value else value


def holds_secret(value: object) -> bool:
    """Look at every depth of free-form settings, which are stored, for a name such as `api_key` or a `Bearer ...`."""
    if isinstance(value, Mapping):
        return _names_a_secret(value.get("name"), value.get("value")) or any(
            _names_a_secret(name, item) or holds_secret(name) or holds_secret(item) for name, item in value.items()
        )
    if isinstance(value, list | tuple | set):
        pairs = (item for item in value if isinstance(item, list | tuple) and len(item) == 2)  # as headers often are
        return any(_names_a_secret(*pair) for pair in pairs) or any(map(holds_secret, value))
    return isinstance(value, str) and _SECRET_TEXT.search(value) is not None


def shown_key(key: str) -> str:
    """Give a key for a message. After a slip of the pen, such as `api_key:sk-1`, it runs on into its value."""
    return re.sub(r"(?s)[^\w.-].*", "...", key)


def _names_a_secret(name: object, value: object) -> bool:
    if not isinstance(name, str) or isinstance(value, bool | None):
        return False
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    return _SECRET_NAME.fullmatch(name) is not None and not _HARMLESS_NAME.fullmatch(name)


def _without_secret(options: dict[str, Any]) -> dict[str, Any]:
    if holds_secret(options):
        raise ValueError("this seems to hold a secret. Settings are stored, so put it in the environment")
    return options


PluginName: TypeAlias = Annotated[str, BeforeValidator(_plugin_name)]
"""A short name or `package.module:Name`. In Python, the class itself will do. Loading settings never imports it."""
PluginOptions: TypeAlias = Annotated[
    dict[str, Any], AfterValidator(_without_secret), Field(exclude_if=lambda options: not options)
]
"""Values that the plug-in checks when it is used. Where there are none, no dump or key mentions them."""
