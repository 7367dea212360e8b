"""What `cut` works out about one take: its offsets, its speech and its narrations' scores. No model runs twice."""

from langview.config import Settings, load_settings
from langview.datasets.building import read_one_take
from langview.datasets.manifest import ImportManifest
from langview.editing.scores import Scores, from_labels
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.models.selector.sources import SelectorSource
from langview.records import Clip, Problem, Take
from langview.workspace import OutputCache
from langview.workspace.files import json_bytes, read_json

_SYNC = "sync.json"


class TakeCache:
    """A folder of LangView's cache, for the take at `source`."""

    def __init__(self, source: Location) -> None:
        self._source = source
        cuts = Location.of(pretrained.cache_folder()) / "cuts"
        self._folder = cuts / digest(source.uri)
        self.outputs = cuts / "outputs"
        """For a selector's models. All takes share it, so a take that has moved is not encoded again."""

    def with_remembered_sync(self, settings: Settings) -> Settings:
        """Keep to the last `import.sync` that was named, so that a forgotten flag puts no camera out of step."""
        file = self._folder / _SYNC
        if settings.import_.sync is not None:
            file.write_bytes(json_bytes(settings.import_.sync))
            return settings
        return load_settings(settings, {"import.sync": read_json(file)})

    def read(self, settings: Settings, narrations: bool = True) -> tuple[Take, list[Problem]]:
        """Read the take as `import` would. Its offsets and its speech are worked out only once."""
        manifest = ImportManifest(self._folder)
        analysis = manifest.cache(self._source.name)
        found = read_one_take(self._source, settings, analysis, narrations=narrations)
        manifest.save_cache(self._source.name, analysis)
        return found

    def transcript(self, settings: Settings) -> list[Clip]:
        """Give what is said, whatever the take's narrations say."""
        return [clip for clip in self.read(settings, narrations=False)[0].clips if clip.narrations]

    def ready(self, settings: Settings) -> SelectorSource:
        return SelectorSource.ready(OutputCache(self._folder), settings.label.encoder)

    def scored(self, take: Take, settings: Settings) -> tuple[Scores, list[Problem]]:
        """Score the views by the take's narrations. One take has nothing to fine-tune on."""
        # The scorers need SciPy, which is slow to load.
        from langview.labeling.relabel import label_one_take

        labels, unscored = label_one_take(self._folder, take, settings)
        if not labels.best.any():
            cause = unscored[0].reason if unscored else ""
            raise InputError(f"{self._source}: no clip could be scored. {cause}".strip())
        return from_labels(take, labels), unscored


def has_narrations(take: Take) -> bool:
    return any(clip.narrations for clip in take.clips)
