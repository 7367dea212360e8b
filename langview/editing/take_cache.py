"""What `cut` works out about one take: its offsets, its speech and its narrations' scores. No model runs twice."""

from langview.config import Settings, load_settings
from langview.datasets.building import read_one_take
from langview.datasets.manifest import ImportManifest
from langview.editing.scores import Scores, from_labels
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.records import Clip, Problem, Take
from langview.workspace import Workspace


class TakeCache:
    """A folder of LangView's cache, for the take at `source`. It is made when first needed."""

    def __init__(self, source: Location, name: str) -> None:
        self._source, self._name = source, name
        cuts = Location.of(pretrained.cache_folder()) / "cuts"
        self._folder = cuts / digest(source.uri)
        self.outputs = cuts / "outputs"
        """For a selector's encoder. All takes share it, so a take that has moved is not encoded again."""

    def synced(self, settings: Settings) -> tuple[Take, list[Problem]]:
        """Read the take with its offsets found from sound."""
        return self._read(load_settings(settings, {"import.transcribe": False}))

    def transcript(self, settings: Settings) -> list[Clip]:
        """Give what is said, whatever the take's narrations say."""
        return [clip for clip in self._read(settings, narrations=False)[0].clips if clip.narrations]

    def scored(self, settings: Settings) -> tuple[Take, Scores, list[Problem]]:
        """Score the views by the take's narrations, or else by its speech. One take has nothing to fine-tune on."""
        # The scorers need SciPy, which is slow to load.
        from langview.labeling.relabel import label_one_take

        take, problems = self._read(settings)
        if not has_narrations(take):
            raise InputError(
                f"{self._source}: the take has no narrations, and no speech was found. "
                "Use a narrations file, --model or --scores."
            )
        # A scorer draws on a dataset and freezes what it drew, so that a new narration changes no other's queries.
        dataset = Workspace.create(self._folder)
        dataset.save_take(take)
        labels, unscored = label_one_take(dataset, take, settings)
        if not labels.best.any():
            cause = unscored[0].reason if unscored else ""
            raise InputError(f"{self._source}: no clip could be scored. {cause}".strip())
        return take, from_labels(take, labels), problems + unscored

    def _read(self, settings: Settings, narrations: bool = True) -> tuple[Take, list[Problem]]:
        manifest = ImportManifest(Workspace.create(self._folder).root)
        analysis = manifest.cache(self._name)
        found = read_one_take(self._source, settings, analysis, narrations=narrations)
        manifest.save_cache(self._name, analysis)
        return found


def has_narrations(take: Take) -> bool:
    return any(clip.narrations for clip in take.clips)
