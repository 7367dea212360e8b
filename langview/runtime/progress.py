"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

log = logging.getLogger("langview")

_SECONDS_BETWEEN_LINES = 20.0
_BURST_SECONDS = 1.0


def is_verbose() -> bool:
    return log.isEnabledFor(logging.DEBUG)


def silence_loggers(*loggers: str) -> None:
    """Keep Ray's own messages off the terminal unless asked for. Call it after the import, which resets them."""
    if not is_verbose():
        for name in loggers:
            logging.getLogger(name).setLevel(logging.CRITICAL)


@contextlib.contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Give a function that adds to the count. Silent unless the `langview` logger shows INFO."""
    meter = _Meter(total, unit)
    if not total or not log.isEnabledFor(logging.INFO):
        yield meter.add
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(24), TextColumn("{task.fields[text]}")
        with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, text=meter.text())

            def draw(count: int) -> None:
                meter.add(count)
                bar.update(task, completed=meter.done, text=meter.text())

            yield draw
    else:
        last_line = time.monotonic()

        def report(count: int) -> None:
            nonlocal last_line
            meter.add(count)
            now = time.monotonic()
            if count and now - last_line >= (1.0 if meter.done >= total else _SECONDS_BETWEEN_LINES):
                last_line = now
                log.info("%s: %s", title, meter.text())

        yield report


@contextlib.contextmanager
def each_message_once() -> Iterator[None]:
    """For work on many takes, of which each would say the same."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(said)
        said.add(record.getMessage())
        return len(said) > count

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep one item's progress off the terminal, while that of the whole shows."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


def duration(seconds: float) -> str:
    """Word a length of time in its two largest units."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min")] if hours else [(minutes, "min"), (seconds, "s")]
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count) or "0 s"


class _Meter:
    def __init__(self, total: int, unit: str) -> None:
        self.done = 0
        self._total = total
        self._unit = unit
        self._began = time.monotonic()
        self._first: tuple[float, int] | None = None

    def add(self, count: int) -> None:
        self.done += count
        if self.done and (self._first is None or time.monotonic() - self._first[0] < _BURST_SECONDS):
            self._first = self._first[0] if self._first else time.monotonic(), self.done

    def text(self) -> str:
        counted = f"{self.done:,}/{self._total:,} {self._unit}"
        # The wait for the first results is mostly start-up, so the rate is counted from then on.
        since, before = (self._began, 0) if self.done >= self._total or not self._first else self._first
        if self.done == before:
            return counted
        rate = (self.done - before) / max(time.monotonic() - since, 1e-6)
        left = timedelta(seconds=round(max(self._total - self.done, 0) / rate))
        return f"{counted}, {rate:,.2f}/s, {left} left"
