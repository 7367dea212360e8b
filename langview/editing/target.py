"""What can be known to be wrong with a cut's file before any work is done."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Sequence

from langview.config.outputs import CutSettings
from langview.editing.plan import canvas_for, sound_sources
from langview.errors import InputError, StorageError
from langview.io import Location, provenance
from langview.records import Take
from langview.video.render.edit import Canvas

VIDEO = ".mp4"
_READ_BY_IMPORT = ("narration", "narrations", "steps")
_LONGEST_NAME_BYTES = 245  # most disks allow 255, and the chapters' files have longer names than the cut


def check_writable(out: Location) -> None:
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Name a file.")
    trial = out.parent / f".part-{uuid.uuid4().hex}"
    if len(os.fsencode(out.name)) > _LONGEST_NAME_BYTES:
        raise InputError(f"{out}: the name is too long.")
    try:
        trial.write_bytes(b"")
    except FileNotFoundError as error:
        raise InputError(f"{out}: there is no such bucket or folder to write to.") from error
    except (InputError, StorageError) as error:
        # A disk's refusal is a fault of the call. A store may only be out of reach.
        raise (InputError if out.is_local else type(error))(str(error).replace(trial.uri, out.uri)) from error
    with contextlib.suppress(StorageError):  # keys may allow writing and no deleting
        trial.delete()


def check_is_no_input(out: Location, take: Take, folders: Iterable[Location]) -> None:
    """`folders` are where the take's footage lies."""
    beside_the_footage = out.suffix == VIDEO and any(is_same(out.parent, folder) for folder in folders)
    # A video in the take's folder is an input even where it was set aside as unreadable.
    if (beside_the_footage and out.exists() and not provenance.is_ours(out)) or any(
        is_same(out, Location.of(file.uri)) for track in take.tracks for file in track.all_files
    ):
        raise InputError(f"{out}: this is an input of the take, and is never overwritten. Name another file.")


def chapter_files(out: Location, inputs: Sequence[Location]) -> list[Location]:
    """Give the lists of chapters that belong to a cut. One that the cut is made from does not."""
    files = (out.parent / f"{out.stem}.chapters{ending}" for ending in (".vtt", ".txt"))
    return [file for file in files if not any(is_same(file, given) for given in inputs)]


def check_replaceable(out: Location, inputs: Sequence[Location], overwrite: bool) -> None:
    """Check all that a cut replaces or deletes."""
    for file in out, *chapter_files(out, inputs):
        provenance.check_replaceable(file, overwrite)


def subtitle_file(out: Location) -> Location:
    return out.parent / f"{out.stem}.srt"


def check_subtitles(out: Location, folder: Location, inputs: Sequence[Location], overwrite: bool) -> None:
    """`folder` is the take's, in which some names of subtitles are those of its narrations and its steps."""
    file = subtitle_file(out)
    is_the_takes = is_same(out.parent, folder) and file.name.casefold().split(".")[0] in _READ_BY_IMPORT
    if is_the_takes or any(is_same(file, given) for given in inputs):
        raise InputError(f"{file}: the subtitles would take the name of an input of the take. Name another cut.")
    provenance.check_replaceable(file, overwrite)


def checked_canvas(take: Take, out: Location, settings: CutSettings) -> Canvas:
    """Give the cut's shape, and refuse settings that do not suit the take or the file."""
    sound_sources(take, settings.sound)
    if out.suffix != VIDEO:
        if settings.review:
            raise InputError(f"{out}: a review is a video, so its name must end in {VIDEO}.")
        for view in take.views:
            if view.files[0].is_stills:
                what = "a table's pictures" if view.files[0].column else "a folder of frames"
                raise InputError(f"{view.uri}: a timeline cannot point at {what}. Cut to {VIDEO}.")
            if shard := Location.of(view.uri).archive:
                raise InputError(f"{shard}: a timeline cannot point into a shard. Cut to {VIDEO}, or unpack it.")
    return canvas_for(take, settings, for_an_editor=out.suffix != VIDEO)


def is_same(one: Location, other: Location) -> bool:
    """See through links, and through file systems that ignore case."""
    one, other = one.archive or one, other.archive or other
    if one.is_local and other.is_local and one.exists() and other.exists():
        return os.path.samefile(one.uri, other.uri)
    return one == other
