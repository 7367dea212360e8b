"""Write docs/reference/ from the code: `make docs`.

The commands come from Typer's definitions, the settings from the schema and its presets, and Python from
`langview.__all__` and `langview.plugins`. To change a page, change the help text or the docstring that it shows.
"""

import ast
import dataclasses
import inspect
import itertools
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import langview
from langview import plugins
from langview.cli.main import build_app
from langview.config import Settings, load_settings
from langview.config.section import UNKEYED, Section
from langview.config.settings import PRESET_NAMES
from langview.registry import Plugin

FOLDER = Path(__file__).parent / "reference"

_NOTICE = "<!-- Written by `make docs` from the code. Do not edit. -->"
_SHARED_OPTIONS = ("--config", "--set", "--json", "--verbose", "--overwrite")
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "multiple_of": "a multiple of"}


def pages() -> dict[str, str]:
    """Give the text of each page by its file's name."""
    parts = {"commands.md": _commands_page(), "settings.md": _settings_page(), "python.md": _python_page()}
    parts["plugins.md"] = _plugins_page()
    return {name: "\n\n".join([_NOTICE, *filter(None, blocks)]) + "\n" for name, blocks in parts.items()}


def _commands_page() -> Iterator[str]:
    commands = dict(_commands(typer.main.get_command(build_app())))
    yield "# Commands"
    yield _table(
        ["`langview …`", "Does"],
        ([f"[`{name}`](#{name.replace(' ', '-')})", each.help.partition("\n\n")[0]] for name, each in commands.items()),
    )
    yield "Every command takes these options. [Using LangView](../usage.md) has the settings and the exit status."
    shared = [each for each in commands["label"].params if each.opts[0] in _SHARED_OPTIONS]
    yield _table(["Option", "Meaning"], map(_parameter_row, shared))
    for name, command in commands.items():
        arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
        yield f"## {name}"
        yield f"```\n{' '.join(['langview', name, *arguments, '[OPTIONS]'])}\n```"
        yield inspect.cleandoc(command.help)
        own = [row for row in map(_parameter_row, command.params) if row not in map(_parameter_row, shared)]
        yield _table(["Argument or option", "Meaning"], own)


def _commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _parameter_row(parameter: Any) -> list[str]:
    spelling = parameter.metavar
    if parameter.param_type_name == "option":
        value = "" if parameter.is_flag else parameter.metavar or parameter.name.upper()
        spelling = f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {value}".strip()
    default = f" Default: `{parameter.default}`." if parameter.default else ""
    return [f"`{spelling}`", parameter.help + default]


def _settings_page() -> Iterator[str]:
    presets = {name: load_settings(name).dump() for name in PRESET_NAMES}
    sections = {
        field.alias or name: section for name, field in Settings.model_fields.items() if (section := _section(field))
    }
    yield "# Settings"
    yield "[Using LangView](../usage.md#settings) says how to give them. `null` is what the texts call none or unset."
    yield "Changing a setting that *outdates nothing* runs no model again, trains nothing anew, and keeps checkpoints."
    yield " · ".join(f"[{name}](#{name})" for name in sections)
    for name, section in sections.items():
        yield f"## {name}"
        values = {preset: dump[name] for preset, dump in presets.items()}
        if name == "captioners":
            yield _table(["Preset", "Captioners"], ([f"`{preset}`", _shown(each)] for preset, each in values.items()))
            values = {}
        yield _table(["Key", "Default", "Takes", "Meaning"], _setting_rows(section, values))


def _setting_rows(section: type[BaseModel], presets: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    meanings = _attribute_docstrings(section)
    defaults = {} if not presets else section().model_dump(mode="json")
    for name, field in section.model_fields.items():
        values = {preset: dump[name] for preset, dump in presets.items() if name in dump}
        if (inner := _section(field)) is field.annotation and inner:
            yield from _setting_rows(inner, values, f"{prefix}{name}.")
            continue
        plain = defaults.get(name, field.get_default(call_default_factory=True))
        default = "needed" if field.is_required() else _shown(plain)
        changes: dict[str, list[str]] = {}
        for preset, value in values.items():
            if value != plain:
                changes.setdefault(_shown(value), []).append(preset)
        by_preset = [f"{', '.join(names)}: {value}" for value, names in changes.items()]
        is_free = UNKEYED in field.metadata and name != "options"  # a plug-in keys its options itself
        meaning = meanings.get(name, "") + (" *Outdates nothing.*" if is_free else "")
        yield [f"`{prefix}{name}`", "<br>".join([default, *by_preset]), _range(field), meaning]


def _section(field: FieldInfo) -> type[BaseModel] | None:
    kinds = field.annotation, *get_args(field.annotation)
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _range(field: FieldInfo) -> str:
    def choices(kind: Any) -> list[str]:
        if get_origin(kind) is Literal:
            return [f"`{choice}`" for choice in get_args(kind)]
        return [choice for inner in get_args(kind) for choice in choices(inner)]

    bounds = [
        f"{sign} {getattr(rule, name):,.10g}"
        for rule in field.metadata
        for name, sign in _BOUNDS.items()
        if getattr(rule, name, None) is not None
    ]
    return ", ".join(choices(field.annotation) + bounds)


def _shown(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "<br>".join(
            f"`{each['name']}` ({each['model']}, on `{each['engine']}`"
            + ("" if each["precision"] == "auto" else f" in {each['precision']}")
            + ")"
            for each in value
        )
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _python_page() -> Iterator[str]:
    public = {name: getattr(langview, name) for name in langview.__all__}
    results: dict[type, None] = {}
    yield "# Python"
    yield "[Using LangView](../usage.md#python) says how the functions mirror the commands."
    yield " · ".join(f"[{name}](#{name.lower()})" for name in public)
    for name, function in public.items():
        if inspect.isfunction(function):
            yield f"## {name}"
            yield from _function_blocks(function, "langview.")
            _collect_classes(ast.unparse(_definition(function).returns), function, results)
        elif inspect.isclass(function) and not issubclass(function, Exception):
            yield f"## {name}"
            yield _signature(function.__init__, "").replace("__init__", f"langview.{name}").replace(" -> None", "")
            yield _markdown(function.__doc__)
    yield "## Errors"
    for name, error in public.items():
        if inspect.isclass(error) and issubclass(error, Exception):
            yield f"### {name}"
            yield f"A kind of `{error.__base__.__name__}`. {_markdown(error.__doc__)}"  # type: ignore[union-attr]
    yield "## What the functions return"
    for kind in sorted(results, key=lambda kind: kind.__name__):
        yield from _class_blocks(kind, ["predict"])  # of the loaded selector, whose other methods are internal


def _plugins_page() -> Iterator[str]:
    yield "# langview.plugins"
    yield "What [a plug-in](../plugins.md) imports: " + ", ".join(f"`{name}`" for name in plugins.__all__) + "."
    classes: list[type] = [kind for name in plugins.__all__ if inspect.isclass(kind := getattr(plugins, name))]
    yield "## Base classes"
    for kind in (kind for kind in [Plugin, *classes] if issubclass(kind, Plugin)):
        yield from _class_blocks(kind, [name for name in vars(kind) if not name.startswith("_") and kind is not Plugin])
    yield "## What they are given, and give"
    for kind in classes:
        if _is_record(kind) and not issubclass(kind, Section):
            yield from _class_blocks(kind, [])


def _function_blocks(function: Any, prefix: str) -> Iterator[str]:
    yield _signature(function, prefix)
    yield _markdown(function.__doc__)


def _signature(function: Any, prefix: str) -> str:
    """The signature is taken from the source, where types still have the names that they were written with."""
    node = _definition(function)
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    signature = re.sub(r": '([^']*)'", r": \1", f"{prefix}{node.name}({arguments})").replace("=", " = ")
    signature += " -> " + ast.unparse(node.returns).strip("'")
    lines = textwrap.wrap(re.sub(r"(?<!,) ", "\0", signature), 100, subsequent_indent="    ", break_long_words=False)
    return "```text\n" + "\n".join(lines).replace("\0", " ") + "\n```"


def _class_blocks(kind: type, methods: Iterable[str]) -> Iterator[str]:
    yield f"### {kind.__name__}"
    yield _markdown(ast.get_docstring(_definition(kind)))
    if _is_record(kind):
        meanings = _attribute_docstrings(kind)
        fields = _annotations(kind).items()
        yield _table(["Field", "Type", "Meaning"], ([f"`{n}`", f"`{t}`", meanings.get(n, "")] for n, (t, _) in fields))
    for method in filter(inspect.isroutine, (getattr(kind, name, None) for name in methods)):
        yield from _function_blocks(method, f"{kind.__name__}.")


def _collect_classes(annotation: str, owner: Any, found: dict[type, None]) -> None:
    """Add the classes of ours that an annotation names, and those that their fields name."""
    module = sys.modules[owner.__module__]
    for name in re.findall(r"\b[A-Z]\w+", annotation):
        kind = getattr(module, name, None) or _imported_for_typing(module, name)
        if inspect.isclass(kind) and kind.__module__.startswith("langview.") and kind not in found:
            found[kind] = None
            for text, base in _annotations(kind).values() if _is_record(kind) else ():
                _collect_classes(text, base, found)


def _imported_for_typing(module: Any, name: str) -> Any:
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return getattr(__import__(node.module or "", fromlist=[name]), name)
    return None


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | tuple)


def _annotations(kind: type) -> dict[str, tuple[str, type]]:
    """Give each field's type as written, with the class that declares it."""
    return {
        ast.unparse(node.target): (ast.unparse(node.annotation).strip("'"), base)
        for base in _our_bases(kind)
        for node in _definition(base).body
        if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_")
    }


def _attribute_docstrings(kind: type) -> dict[str, str]:
    """Python keeps no string that follows a field, so these are read from the source."""
    return {
        ast.unparse(node.target): ast.literal_eval(after.value)
        for base in _our_bases(kind)
        for node, after in itertools.pairwise(_definition(base).body)
        if isinstance(node, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _our_bases(kind: type) -> list[type]:
    return [base for base in reversed(kind.__mro__) if base.__module__.startswith("langview.")]


def _definition(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def _markdown(docstring: str | None) -> str:
    """Turn the sections of a Google-style docstring into lists."""

    def section(match: re.Match[str]) -> str:
        title, items = match[1], re.split(r"\n(?=\S)", textwrap.dedent(match[2]).strip())
        if title == "Returns":
            return f"**Returns:** {' '.join(match[2].split())}\n"
        entries = (re.sub(r"^([\w*, ]+):", r"`\1`:", " ".join(item.split())) for item in items)
        return f"**{title}:**\n\n" + "".join(f"- {entry}\n" for entry in entries)

    text = inspect.cleandoc(docstring or "") + "\n"
    return re.sub(r"(?m)^(Args|Attributes|Returns|Raises):\n((?: +.*\n)+)", section, text).strip()


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([f"| {' | '.join(header)} |", "|" + "---|" * len(header), *lines]) if lines else ""


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
