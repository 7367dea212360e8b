"""Running the two Java programs that pycocoevalcap ships, without writing into its folder."""

import importlib.util
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from langview.errors import RunError
from langview.metrics import resources


def jar(path: str) -> str:
    """Give the place of a file of pycocoevalcap."""
    found = importlib.util.find_spec("pycocoevalcap")
    assert found and found.submodule_search_locations, "pycocoevalcap is a dependency"
    return str(Path(next(iter(found.submodule_search_locations))) / path)


def program() -> str:
    found = shutil.which("java") or shutil.which("java", path=resources.folder("java") / "bin")
    if found is None:
        raise resources.Missing("Java")
    return found


@contextmanager
def running(title: str, arguments: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """Run Java with pipes to its input and output. Where it ends too soon, raise an error with its own words."""
    # The jars read and print by the locale: a German one writes decimal commas, and a Turkish one another small i.
    options = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    command = [program(), *options, "-XX:+UseSerialGC", "-XX:-UsePerfData", *arguments]
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=messages)
        try:
            yield process
        except (EOFError, BrokenPipeError) as error:
            messages.seek(0)
            said = " ".join(messages.read(400).decode(errors="replace").split())
            raise RunError(f"{title} stopped early. Java said: {said or 'nothing'}") from error
        finally:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdout, process.stdin)):
                with suppress(OSError):
                    pipe.close()
