"""Running pycocoevalcap's Java programs without writing into its folder, and the first of them: the PTB tokenizer."""

import importlib.util
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from langview.errors import RunError
from langview.metrics import resources

# pycocoevalcap's list also names the brackets, but in capitals, which never match text in lower case.
_PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")


def jar(path: str) -> str:
    """Give the place of a file of pycocoevalcap."""
    found = importlib.util.find_spec("pycocoevalcap")
    assert found and found.submodule_search_locations, "pycocoevalcap is a dependency"
    return str(Path(next(iter(found.submodule_search_locations))) / path)


@contextmanager
def running(title: str, arguments: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """Run Java with pipes to its input and output. Where it ends too soon, raise an error with its own words."""
    # The jars read and print by the locale: a German one writes decimal commas, and a Turkish one another small i.
    options = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]
    command = [resources.find_java(), *options, "-XX:+UseSerialGC", "-XX:-UsePerfData", *arguments]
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


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    """Give each text in lower case, without punctuation, and with one space between tokens. Java starts once.

    As in pycocoevalcap, a text that ends in a letter and a full stop, such as `man X.`, keeps the stop unless the
    next text begins with a word like `The`. So the two agree exactly where they are given the same order.
    """
    lines = [_BREAKS.sub(" ", text).strip() for text in texts]
    found = iter(_tokenized([line for line in lines if line]) if any(lines) else [])
    return [
        " ".join(token for token in next(found).rstrip().split(" ") if token not in _PUNCTUATION) if line else ""
        for line in lines
    ]


def _tokenized(lines: list[str]) -> list[str]:
    corenlp = jar("tokenizer/stanford-corenlp-3.4.1.jar")
    arguments = ["-cp", corenlp, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    with running("The PTB tokenizer", arguments) as process:
        given = "".join(f"{line}\n" for line in lines).encode(errors="replace")
        *printed, _ = process.communicate(given)[0].decode(errors="replace").split("\n")
        if len(printed) == len(lines):
            return printed
        if len(lines) == 1 or process.returncode:
            raise EOFError
    # Some token, such as a tag, took in a line break. Texts that run apart cannot swallow each other.
    return _tokenized(lines[: len(lines) // 2]) + _tokenized(lines[len(lines) // 2 :])
