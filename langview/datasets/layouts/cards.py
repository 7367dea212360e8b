"""The trees that cameras write on their cards, and which of their files are the footage."""

import re
from collections.abc import Iterator, Sequence

from langview.datasets.device_files import GOPRO_NAME, VIDEO_SUFFIXES, recordings
from langview.datasets.layouts.listing import Listing
from langview.datasets.readers.values import natural_order
from langview.io import Location

_TREES = re.compile(r"DCIM|M4ROOT|XDROOT|PXROOT|BPAV|MP_ROOT|AVCHD|BDMV|PANA_GRP|XFVC|SD_VIDEO", re.IGNORECASE)
# PRIVATE and CONTENTS are ordinary words too, so what is in them decides.
_OUTER = re.compile(r"PRIVATE|CONTENTS", re.IGNORECASE)
_INNER = re.compile(rf"{_TREES.pattern}|(?-i:JVC|CLIP|CLIPS\d+)", re.IGNORECASE)
_IN_DCIM = re.compile(r"[1-9]\d\d(GOPRO|CANON|EOS\w\w|MEDIA|_PANA|APPLE|MSDCF|NIKON|NCZ\w\w|_FUJI|OLYMP|ANDRO)")
_VOLUMES = re.compile(r"Untitled( \d+)?|NO NAME|EOS_DIGITAL|CAM_SD|SD_?Card", re.IGNORECASE)
_PROXIES = re.compile(r"proxy|proxies", re.IGNORECASE)
# A P2 card keeps each microphone in an MXF file of its own, under AUDIO.
_NO_FOOTAGE = re.compile(rf"{_PROXIES.pattern}|SUB|THMBNL|THM|MISC|GENERAL|AUDIO|VOICE", re.IGNORECASE)
_PROXY_NAME = re.compile(r"(.+?)(?:[_ .-]proxy|_P|S03)", re.IGNORECASE)


def is_card(listing: Listing) -> bool:
    """Say whether a folder holds one camera's card, and no other footage."""
    if recordings(listing.files):
        return False
    if is_inside_a_tree(listing):
        return True
    trees = [folder for folder in listing.folders if _is_tree(folder)]
    if trees:
        others = (folder for folder in listing.folders if folder not in trees and not holds_proxies(folder))
        return not any(recordings(Listing(folder).files) for folder in others)
    # Dragging a card from the desktop copies it as a folder with the name of its volume.
    return len(listing.folders) == 1 and bool(_VOLUMES.fullmatch(listing.folders[0].name)) and any(cards_in(listing))


def is_on_a_card(file: Location) -> bool:
    return any(_TREES.fullmatch(folder) or _IN_DCIM.fullmatch(folder) for folder in file.uri.split("/")[-4:-1])


def cards_in(listing: Listing) -> Iterator[Listing]:
    return filter(is_card, map(Listing, listing.folders))


def holds_proxies(folder: Location) -> bool:
    return bool(_PROXIES.fullmatch(folder.name))


def camera_files(listing: Listing) -> list[Location]:
    """Give the videos of one camera's folder in the order of recording: its own, its card's, or its cards' in turn."""
    if _is_tree(listing.folder) or is_inside_a_tree(listing):
        return _in_order(_below(listing))
    files = list(listing.files)
    later: list[Location] = []
    for folder in sorted(listing.folders, key=lambda folder: natural_order(folder.name)):
        if _is_tree(folder):
            files += _below(Listing(folder))
        elif is_card(inner := Listing(folder)):
            later += camera_files(inner)
    return _in_order(files) + later


def files_beside(listing: Listing, videos: Sequence[Location]) -> list[Location]:
    """Give what was put in a camera's folder outside its cards, such as a lapel recorder's files.

    A file that is named after one of its videos is the camera's own, as a GoPro's raw sound is.
    """
    if _is_tree(listing.folder) or is_inside_a_tree(listing):
        return []
    stems = {video.stem.casefold() for video in videos}
    files = [file for file in listing.files if file.stem.casefold() not in stems]
    inner = (Listing(folder, listing.ignored) for folder in listing.folders if not holds_proxies(folder))
    files += [file for folder in inner if not folder.is_workspace for file in files_beside(folder, videos)]
    return sorted(files, key=lambda file: natural_order(file.uri))


def without_proxies(files: Sequence[Location]) -> list[Location]:
    """Leave out the small copies that are named after another of the files."""
    videos = {file.stem.casefold() for file in files if file.suffix in VIDEO_SUFFIXES}

    def is_proxy(file: Location) -> bool:
        if file.suffix == ".insv":
            return file.name.startswith("LRV_")
        # `_P` and `S03` are Canon's and Sony's, whose names have no small letters.
        match = _PROXY_NAME.fullmatch(file.stem)
        is_named_so = file.stem.isupper() or file.stem.casefold().endswith("proxy")
        return match is not None and is_named_so and match[1].casefold() in videos

    return [file for file in files if not is_proxy(file)]


def _is_tree(folder: Location) -> bool:
    if _OUTER.fullmatch(folder.name):
        return any(_INNER.fullmatch(inner.name) for inner in Listing(folder).folders)
    return bool(_TREES.fullmatch(folder.name))


def is_inside_a_tree(listing: Listing) -> bool:
    """Know a copy of what M4ROOT or DCIM held. Numbered folders of two makes are two cameras."""
    if listing.named("mediapro", [".xml"]):
        return True
    makes = {match and match[1] for match in (_IN_DCIM.fullmatch(folder.name) for folder in listing.folders)}
    return len(makes) == 1 and None not in makes


def _below(listing: Listing) -> list[Location]:
    # An iPhone keeps a second or two of video with each Live Photo, and an edited copy of a video as IMG_E1234.
    photos = {file.stem for file in listing.files if file.suffix in (".heic", ".jpg") and file.name.startswith("IMG_")}
    stems = {file.stem for file in listing.files}
    files = [
        file
        for file in listing.files
        if not (file.suffix == ".mov" and file.stem in photos)
        and not (file.stem.startswith("IMG_E") and file.stem.replace("IMG_E", "IMG_") in stems)
    ]
    inner = (Listing(folder) for folder in listing.folders if not _NO_FOOTAGE.fullmatch(folder.name))
    return files + [file for folder in inner for file in _below(folder)]


def _in_order(files: Sequence[Location]) -> list[Location]:
    def place(group: list[Location]) -> tuple[object, ...]:
        # A GoPro's letters tell the codec, and only its last four digits count recordings.
        gopro = GOPRO_NAME.fullmatch(group[0].stem)
        return natural_order(group[0].parent.uri), natural_order(f"G{gopro[2]}" if gopro else group[0].name)

    return [file for group in sorted(recordings(without_proxies(files)), key=place) for file in group]
