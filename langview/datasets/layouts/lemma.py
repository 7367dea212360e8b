"""LEMMA: folders of frames, and pickled rows that annotate each frame. See docs/datasets.md."""

import contextlib
import io
import itertools
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from langview.datasets import limits
from langview.datasets.layouts.listing import Layout, Listing, expecting
from langview.datasets.plan import Narration, TakePlan, ViewPlan
from langview.datasets.readers.tables import read_json
from langview.datasets.splits import parse_split
from langview.errors import InputError, describe
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Split

_NAME = "LEMMA"
_FRAMES_PER_SECOND = 24
_ANNOTATION_FOLDERS = ("", "annotations/", "LEMMA_anno/annotations/")
_FIRST_PERSON, _THIRD_PERSON = "full/rec_fpv_frames.p", "full/rec_tpv_frames.p"


class Lemma(Layout):
    @classmethod
    def recognises(cls, source: Listing) -> bool:
        return bool(_find(source, _FIRST_PERSON) or _find(source, _THIRD_PERSON))

    def read(self, source: Listing) -> list[TakePlan]:
        """Make a take of each person in each video, as the paper does: their own view, and the fixed one."""
        names_file = _find(source, "metadata/all_hois.json")
        if names_file is None:
            raise InputError(f"{source.folder / 'metadata/all_hois.json'}: LEMMA's list of actions is not there.")
        with expecting(names_file, _NAME):
            sentences = [describe_action(name) for name in read_json(names_file)]
        texts: defaultdict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        folders: dict[tuple[str, str], str] = {}
        for file in filter(None, [_find(source, _THIRD_PERSON), _find(source, _FIRST_PERSON)]):
            with expecting(file, _NAME):
                known: dict[tuple[int, ...], str] = {}
                for name, frame, person, _flow, rgb, _box, _action, _task, actions in _read_plain_pickle(file):
                    video, _, wearer = name.partition("|")
                    number = _person_number(wearer or person)
                    indices = tuple(sorted(actions)) if isinstance(actions, list | tuple | set) else (actions,)
                    if indices not in known:
                        known[indices] = "; ".join(filter(None, (sentences[index] for index in indices)))
                    texts[video, number][int(frame)] = known[indices]
                    folders.setdefault((video, f"fpv{number}" if wearer else "master"), rgb[0] if rgb else "")
        splits, videos = _read_splits(source), _video_folders(source)

        def plan_take(key: tuple[str, int]) -> TakePlan:
            video, number = key
            plan = TakePlan(
                f"{video}_P{number}", source.folder, narrations=list(_runs(texts[key])), split=splits.get(video)
            )
            for view in (f"fpv{number}", "master"):
                folder = _frames_folder(videos.get(video, []), video, view, folders.get((video, view), ""))
                if folder:
                    plan.views.append(ViewPlan(view, (folder,), ego=view != "master", frame_rate=_FRAMES_PER_SECOND))
                else:
                    plan.note("the frames are not downloaded.", view)
            if not plan.views:
                plan.problems.clear()
                plan.note("the take is not downloaded.")
            return plan

        return list(thread_map(plan_take, texts, source.threads))


def describe_action(name: str) -> str:
    """Turn `put$0@cup|lid:1@table` into `put: cup, lid, table`, and `null$` into nothing."""
    verb, _, slots = name.partition("$")
    things = [thing for slot in slots.split(":") for thing in slot.rpartition("@")[2].split("|") if thing]
    return "" if verb == "null" else f"{verb}: {', '.join(things)}" if things else verb


def _person_number(person: object) -> int:
    """Read `P1` and `P2`. A bare number counts from 0."""
    return person + 1 if isinstance(person, int) else int(str(person).removeprefix("P"))


def _runs(texts: Mapping[int, str]) -> Iterator[Narration]:
    """Make a narration of each unbroken run of frames with the same annotation."""
    for (_, text), run in itertools.groupby(enumerate(sorted(texts)), lambda pair: (pair[1] - pair[0], texts[pair[1]])):
        frames = [frame for _, frame in run]
        if text:
            yield Narration(frames[0] / _FRAMES_PER_SECOND, (frames[-1] + 1) / _FRAMES_PER_SECOND, text)


def _find(source: Listing, path: str) -> Location | None:
    present = {folder.name for folder in source.folders}
    paths = (prefix + path for prefix in _ANNOTATION_FOLDERS if (prefix + path).partition("/")[0] in present)
    return next((source.folder / path for path in paths if (source.folder / path).is_file()), None)


def _read_splits(source: Listing) -> dict[str, Split]:
    splits: dict[str, Split] = {}
    for split in ("train", "val", "test"):
        if file := _find(source, f"splits/all_{split}.json"):
            with expecting(file, _NAME):
                splits |= dict.fromkeys(read_json(file), parse_split(split))
    return splits


def _video_folders(source: Listing) -> dict[str, list[Location]]:
    """Index the folders one and two levels down by name: the archives unpack into `videos`, `data-002` or nothing."""
    found = defaultdict(list)
    for inner in thread_map(lambda folder: [folder, *Listing(folder).folders], source.folders, source.threads):
        for folder in inner:
            found[folder.name].append(folder)
    return found


def _frames_folder(candidates: Sequence[Location], video: str, view: str, first_image: str) -> Location | None:
    """The rows give paths on their authors' machine, of which only the part below the video's folder holds here."""
    below = first_image.rpartition("/")[0].rpartition(f"{video}/")[2] if f"{video}/" in first_image else view
    paths = [view]
    with contextlib.suppress(InputError):
        paths = [below, view] if candidates and candidates[0].inside(below) != candidates[0] else paths
    folders = (folder.inside(path) for folder in candidates for path in paths)
    return next((folder for folder in folders if folder.is_dir()), None)


class _RestrictedUnpickler(pickle.Unpickler):
    """Builds lists, numbers and text. A pickle runs code only through the classes and functions that it names."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is read")


def _read_plain_pickle(file: Location) -> Any:
    data = limits.read_within(file, limits.DATASET_FILE_BYTES)
    try:
        return _RestrictedUnpickler(io.BytesIO(data), encoding="utf-8").load()
    except (pickle.UnpicklingError, EOFError, MemoryError, OverflowError) as error:
        raise InputError(f"{file}: this pickle was not loaded ({describe(error)[:160]}).") from None
