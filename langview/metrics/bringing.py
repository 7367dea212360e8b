"""Fetching Java, WordNet and spaCy's English model into LangView's cache. None needs root.

The machine's package managers come first, since they are what a closed network mirrors.
`python -m langview.metrics.bringing` fetches those of the three that are missing.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from langview.errors import RunError
from langview.metrics import concepts, java, meteor
from langview.metrics.resources import MissingResource, Way, bring, call


def _from_conda(prefix: Path, *arguments: str) -> None:
    options = "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"
    call(("micromamba", "mamba", "conda"), "create", *options, "--prefix", prefix, *arguments)


def _java_from_conda(target: Path) -> None:
    _from_conda(target, "openjdk=17")


def _spacy_from_conda(target: Path) -> None:
    prefix = target.with_name("prefix")
    _from_conda(prefix, "--no-deps", f"spacy-model-{concepts.MODEL}={_spacy_release()}")
    _keep_folder_of(prefix, "config.cfg", target)


def _spacy_from_its_makers(target: Path) -> None:
    packages = target.with_name("packages")
    call([sys.executable], "-m", "spacy", "download", concepts.MODEL, "--no-deps", "--target", packages)
    _keep_folder_of(packages, "config.cfg", target)


def _spacy_release() -> str:
    from importlib.metadata import version

    return ".".join(version("spacy").split(".")[:2])


def _wordnet_from_debian(target: Path) -> None:
    scratch = target.parent
    try:
        call(["apt-get"], "download", "wordnet-base", cwd=scratch)
    except RunError:  # a fresh machine has no lists of packages, and only root may write the system's
        (scratch / "lists" / "partial").mkdir(parents=True)
        private = "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"
        call(["apt-get"], *private, "update")
        call(["apt-get"], *private, "download", "wordnet-base", cwd=scratch)
    call(["dpkg-deb"], "--extract", *scratch.glob("*.deb"), scratch / "files")
    _keep_folder_of(scratch / "files", "index.noun", target)


def _wordnet_from_nltk(target: Path) -> None:
    data = target.with_name("data")
    call([sys.executable], "-m", "nltk.downloader", "--quiet", "--exit-on-error", "--dir", data, "wordnet")
    for archive in data.glob("corpora/*.zip"):
        shutil.unpack_archive(archive, data)
    _keep_folder_of(data, "index.noun", target)


def _keep_folder_of(tree: Path, file: str, target: Path) -> None:
    found = min(tree.rglob(file), key=lambda path: len(path.parts), default=None)
    if found is None:
        raise RunError(f"the download holds no {file}")
    found.parent.rename(target)


_RESOURCES: dict[str, tuple[Callable[[], object], list[Way], str]] = {
    "java": (java.program, [_java_from_conda], "Install it, as with `sudo apt-get install default-jre-headless`."),
    "wordnet": (meteor.find_wordnet, [_wordnet_from_debian, _wordnet_from_nltk], "Check the network."),
    "spacy": (concepts.place, [_spacy_from_conda, _spacy_from_its_makers], "Check the network."),
}


def bring_all() -> list[str]:
    """Fetch what is missing, and say what could not be."""
    failures = []
    for name, (find, ways, advice) in _RESOURCES.items():
        try:
            find()
        except MissingResource as missing:
            try:
                bring(name, missing.what, ways, advice)
            except RunError as error:
                failures.append(str(error))
    return failures


if __name__ == "__main__":
    for failure in bring_all():
        print(f"warning: {failure}", file=sys.stderr)
