"""Options and output that the commands share."""

import contextlib
import dataclasses
import json
import logging
import math
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from langview.errors import InputError
from langview.runtime.progress import log


def _set_verbose(verbose: bool) -> bool:
    if verbose:
        log.setLevel(logging.DEBUG)
    return verbose


Work = Annotated[str, typer.Argument(metavar="WORK", help="The workspace: a folder or an s3:// prefix.")]
Config = Annotated[
    str | None,
    typer.Option("--config", metavar="PRESET_OR_YAML", help="cpu, fast, gpu, gpu-small, paper, or a YAML file."),
]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Ray's messages and tracebacks.", callback=_set_verbose)]
Name = Annotated[str, typer.Option("--name", help="The run, for keeping experiments side by side.")]
Takes = Annotated[str | None, typer.Option("--takes", metavar="GLOB", help="Only the takes whose names match.")]
Limit = Annotated[int | None, typer.Option("--limit", metavar="N", min=1, help="Only the first N clips.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit with status 1 if anything was set aside.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Allow replacing finished work, or a file that LangView did not write.")
]
Sync = Annotated[
    str | None,
    typer.Option(
        "--sync",
        metavar="auto|audio|none",
        help="Find offsets from sound: for cards, recorders and restarts (auto), always, or never.",
    ),
]
Transcribe = Annotated[bool, typer.Option("--transcribe", help="Make narrations from speech where there are none.")]


def settings_of(
    config: str | None, assignments: list[str] | None, sync: str | None = None, transcribe: bool = False
) -> dict[str, Any]:
    """Turn --config, --set and the options that stand for settings into the keyword arguments of every verb."""
    from langview.config import parse_assignments

    overrides = parse_assignments(assignments or [])
    if sync is not None:
        if sync not in ("auto", "audio", "none"):
            raise InputError(f"--sync {sync}: choose auto, audio or none.")
        overrides["import.sync"] = sync
    if transcribe:
        overrides["import.transcribe"] = True
    return {"config": config, "overrides": overrides}


def check_settings(config: str | None, assignments: list[str] | None) -> None:
    """For a command that no setting affects: it takes the same options as the others, and refuses the same mistakes."""
    if config or assignments:
        from langview.config import load_settings

        load_settings(**settings_of(config, assignments))


@contextlib.contextmanager
def printing() -> Iterator[None]:
    """Wrap what writes to standard output, which may have been redirected to a full disk."""
    from langview.io.location import naming_a_full_disk

    with naming_a_full_disk("standard output"):
        try:
            yield
            sys.stdout.flush()
        except OSError:  # Python would try the rest again at exit, and fail with a second message
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def finish(result: object, lines: Iterable[str], *, as_json: bool, failed: bool = False) -> None:
    """Print a verb's result, as JSON or as the given lines. `failed` is for --strict."""
    with printing():
        print(json.dumps(plain(result)) if as_json else "\n".join(map(printable, lines)))
    if failed:
        raise typer.Exit(1)


def plain(value: Any) -> Any:
    """Turn a result into what strict JSON can hold."""
    if dataclasses.is_dataclass(value):
        return {field.name.rstrip("_"): plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, BaseModel):
        return plain(value.model_dump(mode="json", by_alias=True))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """Keep control characters in users' text from steering the terminal."""
    return "".join(repr(sign)[1:-1] if sign < " " or "\x7f" <= sign <= "\x9f" else sign for sign in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def skipped(count: int, work: str) -> list[str]:
    """Give the summary's line on problems, if there were any."""
    line = f"Set aside: {counted(count, 'problem')}. See `langview export {shlex.quote(work)} problems`."
    return [line] if count else []


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Align the first column to the left, and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
