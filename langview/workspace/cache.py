"""Models' outputs, with the revisions, precisions and statistics that their keys rest on."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from langview.errors import StorageError
from langview.io import Location, pretrained
from langview.io.pretrained import stored
from langview.keys import digest
from langview.records import Take
from langview.workspace.frozen import Frozen
from langview.workspace.outputs import Outputs


class OutputCache:
    """All that scoring and selecting need of a workspace. Footage that is in none has one in LangView's cache.

    Args:
        root: Its folder, which need not exist.
        takes: The footage from which a scorer draws its statistics.
    """

    def __init__(self, root: Location, takes: Sequence[Take] = ()) -> None:
        self.root = root
        self.output_cache = root / "outputs"
        self.frozen = Frozen(root / "frozen")
        self._given = takes

    @staticmethod
    def on_this_machine(name: str) -> "OutputCache":
        return OutputCache(Location.of(pretrained.cache_folder()) / name)

    def takes(self) -> Iterator[Take]:
        return iter(self._given)

    def revision_of(self, model: str, revision: str | None = None) -> str:
        """Give the commit of a model on the Hub. It keeps to the one that it first used."""
        return str(self.frozen.value(f"models/{digest(model, revision)}", lambda: pretrained.identify(model, revision)))

    def precision_of(self, model: str, here: str) -> str:
        """Settle `precision: auto`, which on this hardware is `here`. It keeps to what it first used."""
        return self._kept(f"precision/{digest(model)}", lambda: here)

    def identity_of(self, model: str) -> str:
        """Name the weights in a folder or a bucket, for the keys. Other bytes get another name."""
        root = Location.of(model)
        version = stored.version(root)  # spares the next machine from reading a bucket's weights
        return self._kept(f"weights/{version}", lambda: self._identify(root)) if version else self._identify(root)

    def _identify(self, weights: Location) -> str:
        return stored.content_hash(weights)

    def _kept(self, name: str, compute: Callable[[], str]) -> str:
        value = str(self.frozen.trial().value(name, compute))
        with contextlib.suppress(StorageError):  # a workspace that cannot be written can still be read
            return str(self.frozen.value(name, lambda: value))
        return value

    def outputs(self, key: str) -> Outputs:
        return Outputs(self.output_cache / key)
