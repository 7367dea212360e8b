"""From a preset, a YAML file and `key=value` pairs to checked settings."""

import copy
import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, get_args

import yaml
from pydantic import BaseModel, ValidationError

from langview.config.section import shown_key
from langview.config.settings import PRESET_NAMES, Settings, preset_values
from langview.errors import InputError
from langview.io import Location
from langview.io.text import decode_text
from langview.runtime.progress import log

ConfigLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Settings | None
"""A preset's name, a YAML file, or what such a file would hold."""
Overrides: TypeAlias = Mapping[str, Any] | None
"""Values by dotted key, such as `{"label.frames": 4}`."""

MOST_LEVELS = 32
MOST_BYTES = 1 << 20
_BYTES_A_VALUE = 32
_WANTS_A_COLLECTION = ("dict_type", "model_type", "list_type", "tuple_type")


def load_settings(
    config: ConfigLike = None, overrides: Overrides = None, default_preset: Callable[[], str] = lambda: "cpu"
) -> Settings:
    """Lay `config` over its preset, and `overrides` over both."""
    source, given = given_values(config)
    overrides = dict(overrides or {})
    preset = str(overrides.get("preset") or given.get("preset") or default_preset()).lower()
    if preset not in PRESET_NAMES:
        raise InputError(f"{source}: there is no preset {preset!r}. Choose from {', '.join(PRESET_NAMES)}.")
    values = merged(preset_values(preset), given)
    for key, value in overrides.items():
        _assign(values, key, value)
    try:
        return Settings.model_validate(values | {"preset": preset})
    except ValidationError as error:
        # A misspelt key is the likely cause of a missing one, so it is reported first.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, fault["loc"]))
        overridden = any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in overrides)
        raise InputError(f"{'--set' if overridden else source}: {explain(key, fault)}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key=value` pairs. A value is read as YAML where it looks like a list, a mapping or nothing."""
    overrides: dict[str, Any] = {}
    for number, assignment in enumerate(assignments, 1):
        # No message quotes the value, which may be a secret.
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise InputError(f"--set number {number}: write it as key=value, such as label.frames=4.")
        try:
            value = parse_yaml(text)
        except YamlError as error:
            if text.startswith(("[", "{")):
                raise InputError(f"--set {shown_key(key)}: {error}.") from None
            value = text
        # YAML would read a revision such as 0123 as a number, and cut a prompt at a colon or a #.
        as_typed = (
            value is not None and str(value).lower() != text.lower() and not text.startswith(("[", "{", '"', "'"))
        )
        is_for_a_library = isinstance(value, float) and ".engine_args." in key  # no schema makes a number of it later
        overrides[key] = text if as_typed and not is_for_a_library else value
    return overrides


def given_values(config: ConfigLike) -> tuple[str, dict[str, Any]]:
    if config is None:
        return "settings", {}
    if isinstance(config, Settings):
        return "settings", config.dump()
    if isinstance(config, Mapping):
        return "settings", dict(config)
    if str(config).lower() in PRESET_NAMES:
        return f"preset {config}", {"preset": config}
    file = Location.of(config)
    if not file.is_file():
        raise InputError(f"{config}: this is neither a file nor a preset ({', '.join(PRESET_NAMES)}).")
    return str(file), _read_yaml(file)


def _read_yaml(file: Location) -> dict[str, Any]:
    if file.size() > MOST_BYTES:
        raise InputError(f"{file}: a file of settings may have {MOST_BYTES >> 20} MiB at most.")
    text = decode_text(file, file.read_bytes())
    # Editors indent with tabs, and pages copied from a browser with no-break spaces; YAML takes neither.
    lines = [line.replace("\xa0", " ").expandtabs(2) for line in text.splitlines()]
    try:
        values = parse_yaml("\n".join(lines) + "\n")
    except YamlError as error:
        raise InputError(f"{file}{f', line {error.line}' if error.line else ''}: {error}.") from None
    if values is not None and not isinstance(values, dict):
        raise InputError(f"{file}: settings are a mapping, such as `label: {{frames: 4}}`.")
    if not values:
        log.warning("%s holds no settings.", file)
    # A section whose lines are all commented out reads as null.
    return {key: value for key, value in (values or {}).items() if value is not None}


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    values = copy.deepcopy(dict(base))
    for key, value in changes.items():
        both_mappings = isinstance(value, Mapping) and isinstance(values.get(key), Mapping)
        values[key] = merged(values[key], value) if both_mappings else copy.deepcopy(value)
    return values


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. An item of a list is addressed by its position or its `name`."""
    *path, last = key.split(".")
    if len(path) >= MOST_LEVELS:
        raise InputError(f"--set {shown_key(path[0])}: the key is more than {MOST_LEVELS} levels deep.")
    node: Any = values
    for part in path:
        slot = _slot(node, part, key)
        if isinstance(node, dict) and node.get(slot) is None:
            node[slot] = {}
        if isinstance(node[slot], tuple):
            node[slot] = list(node[slot])
        node = node[slot]
    slot = _slot(node, last, key)
    old = node.get(slot) if isinstance(node, dict) else node[slot]
    node[slot] = merged(old, value) if isinstance(old, Mapping) and isinstance(value, Mapping) else value


def _slot(node: Any, part: str, key: str) -> Any:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"--set {shown_key(key)}: there is a plain value where `{shown_key(part)}` is looked for.")
    names = [str(item.get("name")) if isinstance(item, dict) else str(index) for index, item in enumerate(node)]
    if part in names:
        return names.index(part)
    if part.isdecimal() and int(part) < len(node):
        return int(part)
    raise InputError(f"--set {shown_key(key)}: the list has no item `{shown_key(part)}`. It has {', '.join(names)}.")


def explain(key: str, fault: Mapping[str, Any], model: type[BaseModel] = Settings, prefix: str = "") -> str:
    """Put one of pydantic's faults into words. `prefix` is where `model` lies in the settings."""
    key = shown_key(key)
    if fault["type"] == "extra_forbidden":
        nearest = _nearest_key(key, model, prefix)
        return f"unknown key `{key}`. " + (f"The nearest is `{nearest}`." if nearest else "It takes none.")
    if fault["type"] == "missing":
        return f"`{key}` is needed."
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    # A text in place of a mapping or a list is mostly one that was mistyped, with all that it holds.
    if isinstance(fault["input"], dict | list | tuple | set) or fault["type"] in _WANTS_A_COLLECTION:
        return f"`{key}`: {reason}." if key else f"{reason}."
    return f"`{key}` is {fault['input']!r}, but {reason[0].lower()}{reason[1:]}."


def _nearest_key(key: str, model: type[BaseModel], prefix: str) -> str | None:
    def likeness(known: str) -> float:
        pairs = (key, known), (key.rpartition(".")[2], known.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, typed.lower(), right).ratio() for typed, right in pairs)

    position = next((part for part in key.split(".") if part.isdecimal()), "0")
    return max(_known_keys(model, prefix, position), key=likeness, default=None)


def _known_keys(model: type[BaseModel], prefix: str, position: str) -> Iterable[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                is_list = Ellipsis in get_args(field.annotation)
                yield from _known_keys(kind, f"{key}.{position}." if is_list else f"{key}.", position)


class YamlError(ValueError):
    def __init__(self, cause: str, mark: yaml.Mark | None = None) -> None:
        super().__init__(cause)
        self.line = mark and mark.line + 1


def parse_yaml(text: str) -> Any:
    """Read YAML, with errors that quote no value, since a value may be a secret."""
    try:
        return yaml.load(text, _Loader)
    except YamlError:
        raise
    except yaml.MarkedYAMLError as error:
        # PyYAML quotes single signs and `<names>` of its own, and the user's aliases and tags.
        problem = re.sub(r"(?s) (?!'(?:.|<[a-z ]+>)')['\"].*", "", error.problem or "")
        raise YamlError(f"this is not valid YAML: {problem}", error.problem_mark) from None
    except yaml.YAMLError:
        raise YamlError("this is not YAML text") from None
    except (ValueError, LookupError, AttributeError):  # from PyYAML's constructors, as for the date 2020-13-45
        raise YamlError("a value looks like a date or a number, and is none. Put it in quotation marks") from None


class _Loader(yaml.SafeLoader):
    """Keeps a file within limits of depth and size."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._level = self._deepest = self._bytes = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Count an alias as all that it stands for, which a few lines can make gigabytes."""
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # A node that is not yet measured holds this alias, and so has no end.
            self._count(*self._extents.get(node, (MOST_LEVELS + 1, 0)), mark)
            return node
        deepest, before, self._deepest = self._deepest, self._bytes, 0
        self._count(1, _BYTES_A_VALUE + len(getattr(event, "value", "")), mark)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        self._extents[node] = self._deepest - self._level, self._bytes - before
        self._deepest = max(deepest, self._deepest)
        return node

    def _count(self, levels: int, size: int, mark: yaml.Mark | None) -> None:
        self._deepest, self._bytes = max(self._deepest, self._level + levels), self._bytes + size
        if self._deepest > MOST_LEVELS:
            raise YamlError(f"the settings are nested more than {MOST_LEVELS} levels deep", mark)
        if self._bytes > MOST_BYTES:
            raise YamlError(f"with aliases written out, the settings need more than {MOST_BYTES >> 20} MiB", mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Refuse a repeated key, where YAML would silently drop the first."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise YamlError(f"this is not valid YAML: `{shown_key(key.value)}` is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)
