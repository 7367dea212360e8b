"""Install what some metrics and the `cpu` pose detector need into LangView's cache, where it is missing.

    python scripts/install_metrics.py [java] [wordnet] [spacy] [mediapipe]

With no name, all four. Use the Python that has LangView. Nothing needs root. The machine's package managers come
before the makers' own sites, since they are what a closed network mirrors.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from langview.errors import RunError
from langview.metrics import resources

_TIMEOUT_SECONDS = 900
_MEDIAPIPE_NEEDS = ("numpy==1.26.4", "protobuf==4.25.8", "absl-py==2.3.1", "attrs==25.3.0")


def run(*command: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS)
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").splitlines() or ["it failed"]
        raise RunError(f"{Path(command[0]).name}: {said[-1].strip()[:200]}")


def conda(prefix: Path, *arguments: str) -> None:
    program = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if program is None:
        raise RunError("there is no micromamba, mamba or conda")
    options = "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"
    run(program, "create", *options, "--prefix", prefix, *arguments)


def java_from_conda() -> None:
    with resources.staged("java", "conda-meta") as scratch:
        conda(scratch / "prefix", "openjdk=17")


def wordnet_from_debian() -> None:
    with resources.staged("wordnet", "index.noun") as scratch:
        try:
            run("apt-get", "download", "wordnet-base", cwd=scratch)
        except RunError:  # a fresh machine has no lists of packages, and only root may write the system's
            (scratch / "lists" / "partial").mkdir(parents=True)
            private = "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"
            run("apt-get", *private, "update")
            run("apt-get", *private, "download", "wordnet-base", cwd=scratch)
        run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "files")


def spacy_from_conda() -> None:
    release = ".".join(version("spacy").split(".")[:2])
    with resources.staged("spacy", "config.cfg") as scratch:
        conda(scratch / "prefix", "--no-deps", f"spacy-model-{resources.SPACY_MODEL}={release}")


def spacy_from_its_makers() -> None:
    with resources.staged("spacy", "config.cfg") as scratch:
        run(sys.executable, "-m", "spacy", "download", resources.SPACY_MODEL, "--no-deps", "--target", scratch / "site")


def mediapipe_from_pip() -> None:
    options = "--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:"
    packages = f"mediapipe=={resources.MEDIAPIPE_RELEASE}", *_MEDIAPIPE_NEEDS
    with resources.staged(resources.MEDIAPIPE_FOLDER, "mediapipe") as scratch:
        run(sys.executable, "-m", "pip", "install", *options, "--target", scratch / "site", *packages)


RESOURCES: dict[str, tuple[Callable[[], object], list[Callable[[], None]], str]] = {
    "java": (resources.find_java, [java_from_conda], "Try `sudo apt-get install default-jre-headless`."),
    "wordnet": (resources.find_wordnet, [wordnet_from_debian, resources.download_wordnet], "Check the network."),
    "spacy": (resources.find_spacy_model, [spacy_from_conda, spacy_from_its_makers], "Check the network."),
    "mediapipe": (
        resources.find_mediapipe,
        [mediapipe_from_pip],
        "It needs pip, and Python 3.11 or 3.12. Or name a ViTPose in `evaluate.pose`.",
    ),
}
"""By name: how it is found, the installers to try in order, and what to do where all fail."""


def install(name: str) -> bool:
    find, installers, advice = RESOURCES[name]
    try:
        find()
        return True
    except resources.MissingResource:
        print(f"Installing {name}.", file=sys.stderr)
    causes = []
    for installer in installers:
        try:
            installer()
            return True
        except (RunError, OSError, subprocess.TimeoutExpired) as error:
            causes.append(str(error))
    print(f"error: {name} could not be installed ({'; '.join(causes)}). {advice}", file=sys.stderr)
    return False


def main(names: Sequence[str]) -> int:
    if not set(names) <= RESOURCES.keys():
        print(__doc__, file=sys.stderr)
        return 2
    failed = [name for name in names or RESOURCES if not install(name)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
