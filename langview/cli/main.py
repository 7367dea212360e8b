"""The `langview` program: its commands, its messages and its exit status."""

import contextlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Annotated, Any, NoReturn, TextIO

import typer
from typer.core import TyperCommand

import langview
from langview.cli import (
    cutting,
    evaluation,
    importing,
    judgements,
    labeling,
    pipeline,
    results,
    steps,
    training,
    viewing,
)
from langview.cli.common import Verbose, printable
from langview.errors import InputError, LangViewError, describe
from langview.runtime.environment import send_no_reports
from langview.runtime.progress import log

_COMMANDS: list[Callable[..., None]] = [
    *(pipeline.demo, pipeline.run, importing.import_, labeling.finetune, labeling.label),
    *(judgements.correct, judgements.compare),
    *(training.train, training.sweep, training.select, results.report, cutting.cut),
    *(labeling.download, evaluation.evaluate, results.export, evaluation.score, results.status),
    *(viewing.review, viewing.study),
]
_STEPS_COMMANDS: list[Callable[..., None]] = [steps.score, steps.baseline, steps.train, steps.sweep, steps.predict]


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        traceback = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        return "\n".join(map(printable, [message, *traceback]))


class _ToStandardError(logging.Handler):
    """Looks the stream up each time, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer quotes the words that are left over. After --set they may be a secret, which a space has cut off."""
        ctx.allow_extra_args = any(word.partition("=")[0] == "--set" for word in args)
        if super().parse_args(ctx, args):
            raise InputError("there are too many arguments. Write --set as key=value, in quotes if it has a space.")
        return []


class _ForResults:
    """Standard output for the command's own thread. Ray's threads print their notices there, which go to the log."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self._owner = stream, threading.get_ident()

    def write(self, text: str) -> int:
        if threading.get_ident() == self._owner:
            return self.stream.write(text)
        if text.strip():
            log.debug("%s", text.rstrip())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def langview_(
        version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_version)] = False,
        verbose: Verbose = False,
    ) -> None:
        """Find the camera that best shows each moment of a multi-camera how-to video."""

    _add(app, _COMMANDS)
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    _add(group, _STEPS_COMMANDS)
    about = "Cut a procedure into ordered steps, and score such steps."
    app.add_typer(group, name="steps", help=about, short_help=about)
    return app


def _add(app: typer.Typer, commands: Iterable[Callable[..., None]]) -> None:
    for command in commands:
        first_line = (command.__doc__ or "").partition("\n")[0]  # or the list of commands cuts it short
        app.command(command.__name__.rstrip("_"), cls=_Command, short_help=first_line)(command)


def main(arguments: list[str] | None = None) -> NoReturn:
    send_no_reports()
    _speak_to_the_terminal()
    try:
        with _interruptible():
            build_app()(arguments, prog_name="langview")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if log.isEnabledFor(logging.DEBUG):
            sys.excepthook(type(error), error, error.__traceback__)
        ours = isinstance(error, LangViewError)
        print(f"error: {printable(describe(error))}{'' if ours else ' (--verbose shows where)'}", file=sys.stderr)
        sys.exit(error.exit_status if isinstance(error, LangViewError) else 1)
    sys.exit(0)


def _speak_to_the_terminal() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout = _ForResults(sys.stdout.stream if isinstance(sys.stdout, _ForResults) else sys.stdout)
    os.environ.setdefault("RAY_DEDUP_LOGS", "0")  # Ray would print what it held back as the program ends
    handler = _ToStandardError()
    handler.setFormatter(_Formatter())
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """End with one line after Ctrl-C or SIGTERM, whatever a library has made of the interrupt on its way here."""
    received: list[int] = []

    def interrupt(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not cut short the ending of Ray's processes
            raise KeyboardInterrupt  # Ray's core passes on no other exception from a signal

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        if received:
            print("Stopped. Finished work is kept: run the same command to go on.", file=sys.stderr)
            sys.exit(128 + received[0])


def _version(wanted: bool) -> None:
    if wanted:
        print(f"langview {langview.__version__}")
        raise typer.Exit
