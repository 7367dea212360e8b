"""Finding the programs and data that some metrics and detectors need.

LangView installs none of them: scripts/install_metrics.py puts them where these functions look.
"""

import contextlib
import importlib.util
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langview.errors import RunError, describe
from langview.io.pretrained import cache_folder

SPACY_MODEL = "en_core_web_sm"
MEDIAPIPE_RELEASE = "0.10.21"
MEDIAPIPE_FOLDER = f"mediapipe-{MEDIAPIPE_RELEASE}-{sys.implementation.cache_tag}"

_DEBIANS_WORDNET = Path("/usr/share/wordnet")


class MissingResource(RunError):
    """Something that `make metrics` installs is not on this machine."""


def folder(name: str) -> Path:
    return cache_folder() / "resources" / name


def find_java() -> str:
    found = shutil.which("java") or shutil.which("java", path=folder("java") / "bin")
    if found is None:
        raise _missing("Java", "sudo apt-get install default-jre-headless")
    return found


def find_wordnet() -> Any:
    """Give NLTK's pointer to its own copy, or else the path of LangView's or Debian's."""
    import nltk

    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with contextlib.suppress(LookupError):
            return nltk.data.find(name)
    for place in (folder("wordnet"), _DEBIANS_WORDNET):
        if (place / "index.noun").is_file():
            return place
    raise _missing("WordNet", "langview download")


def find_spacy_model() -> str:
    """Give what `spacy.load` takes: the installed package's name, or a folder in LangView's cache."""
    if importlib.util.find_spec(SPACY_MODEL):
        return SPACY_MODEL
    if not (folder("spacy") / "config.cfg").is_file():
        raise _missing("spaCy's English model", f"python -m spacy download {SPACY_MODEL}")
    return str(folder("spacy"))


def find_mediapipe() -> Path:
    """Give the folder of MediaPipe's own packages, for this version of Python."""
    if not folder(MEDIAPIPE_FOLDER).is_dir():
        raise _missing("MediaPipe", "python scripts/install_metrics.py mediapipe")
    return folder(MEDIAPIPE_FOLDER)


def download_wordnet() -> None:
    """Fetch NLTK's copy into LangView's cache. It is plain data, which needs no installer."""
    import nltk

    try:
        with staged("wordnet", "index.noun") as scratch:
            nltk.download("wordnet", str(scratch), quiet=True, raise_on_error=True, print_error_to=io.StringIO())
            shutil.unpack_archive(scratch / "corpora" / "wordnet.zip", scratch)
    except (OSError, ValueError) as error:
        raise RunError(f"WordNet could not be downloaded ({describe(error)}). Run `make metrics` instead.") from error


@contextlib.contextmanager
def staged(name: str, marker: str) -> Iterator[Path]:
    """Give a scratch folder to fill. Its topmost folder that holds `marker` then becomes the resource, whole."""
    target = folder(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        yield Path(scratch)
        found = min(Path(scratch).rglob(marker), key=lambda path: len(path.parts), default=None)
        if found is None:
            raise FileNotFoundError(f"the download holds no {marker}")
        if not target.exists():  # otherwise another process was quicker
            found.parent.rename(target)


def _missing(what: str, command: str) -> MissingResource:
    return MissingResource(f"{what} is missing. In LangView's clone, run `make metrics` or `{command}`.")
