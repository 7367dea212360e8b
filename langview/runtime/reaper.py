"""Clears up after a private Ray, even where the driver was killed.

Ray's agents and starting workers outlive a killed driver by minutes, and its folder stays for good. So this file
also runs as a small process of its own, which acts when its pipe from the driver closes.
"""

import contextlib
import json
import select
import shutil
import subprocess
import sys

import psutil

_SECONDS_BETWEEN_LOOKS = 1.0


class Reaper:
    def __init__(self, folder: str, keep_folder: bool) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, folder, str(keep_folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of Ctrl-C's reach
        )
        self._earlier = set(psutil.Process().children(recursive=True))

    def adopt_new_processes(self) -> None:
        """Take on the processes that have been started below this one since the reaper was."""
        assert self._process.stdin
        started = set(psutil.Process().children(recursive=True)) - self._earlier
        self._process.stdin.write(f"{json.dumps([process.pid for process in started])}\n".encode())
        self._process.stdin.flush()

    def finish(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):  # a fork of the driver may still hold the pipe
            self._process.communicate(timeout=10)


def _reap(folder: str, keep: str) -> None:
    family: set[psutil.Process] = set()  # these know a process from a later one with its id
    seen: list[int] = []
    while True:
        if select.select([sys.stdin], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
            if not (line := sys.stdin.readline()):
                break
            for pid in json.loads(line):
                with contextlib.suppress(psutil.Error):
                    family.add(psutil.Process(pid))
        elif seen == psutil.pids():  # a look reads every process's parent, which costs 1% of a core
            continue
        seen = psutil.pids()
        family = {process for process in family if process.is_running()}
        for parent in list(family):
            with contextlib.suppress(psutil.Error):
                if parent.name() == "raylet":
                    family.update(parent.children(recursive=True))
    # A worker that started since the last look still has its first command line.
    for process in psutil.process_iter(["cmdline"]):
        if any(word.startswith(f"--temp-dir={folder}/") for word in process.info["cmdline"] or ()):
            family.add(process)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    if keep == "False":
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(*sys.argv[1:])
