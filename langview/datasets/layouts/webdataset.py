"""WebDataset: tar shards, in which the members that share a key are a sample. See docs/datasets.md."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from langview.config.section import Section
from langview.datasets import limits
from langview.datasets.device_files import SOUND_SUFFIXES, VIDEO_SUFFIXES
from langview.datasets.layouts.folders import add_descriptions
from langview.datasets.layouts.listing import Layout, Listing
from langview.datasets.layouts.shards import DamagedShard, members, shard_stem
from langview.datasets.plan import Narration, TakePlan, ViewPlan
from langview.datasets.readers.narrations import NARRATION_COLUMNS, narrations_of_a_table, parse_text
from langview.datasets.readers.tables import parse_json, rows_of_records
from langview.datasets.readers.values import Row, natural_order, parse_name
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location
from langview.io.text import decode_text
from langview.parallel import thread_map
from langview.records import Split
from langview.runtime.progress import log, progress
from langview.video.footage import Unreadable, as_unreadable

_MEMBER = re.compile(r"(?!__[^/]*__(?:$|/))((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_TEXTS = "narrations narration segments txt text caption captions task instruction language_instruction description"
_SPLIT = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id|idation)?|test)(?![a-z])", re.IGNORECASE)
_FIRST_SHARD = re.compile(r".*(?<!\d)00+")
_FOLDERS_LOOKED_AT = 6


@dataclass
class _Sample:
    key: str
    fields: dict[str, Location] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)
    """The `txt` and `json` fields, read while the shard is open at them."""
    repeated: str | None = None


class WebDataset(Layout):
    class Options(Section):
        text: str | None = None
        """The key of `json`, or the name of the `.txt` field, that holds the narration."""

    @classmethod
    def recognises(cls, source: Listing) -> bool:
        """A tar beside videos is more likely their backup, unless it is numbered as a first shard is."""
        stems = list(_nearest_shards(source, depth=2))
        if any(map(_FIRST_SHARD.fullmatch, stems)):
            return True
        return bool(stems) and not any(file.suffix in VIDEO_SUFFIXES for file in source.folder.walk())

    def read(self, source: Listing) -> list[TakePlan]:
        """Make a take of each sample, with a view for each of its videos."""
        files = [*source.files, *(file for folder in source.folders for file in folder.walk())]
        shards = sorted(filter(shard_stem, files), key=lambda file: natural_order(file.uri))
        found: list[tuple[str, TakePlan]] = []
        with progress("Reading", len(shards), "shards") as advance:
            for shard, plans in zip(shards, thread_map(self._read_shard, shards, source.threads), strict=True):
                path = shard.uri.removeprefix(f"{source.folder}/")
                for plan in plans:
                    plan.split = plan.split or _split_in(path)
                    found.append((path.removesuffix(shard.name) + str(shard_stem(shard)), plan))
                advance(1)
        plans = _named_apart(found)
        if all(plan.split == "train" for plan in plans if plan.views):  # the Hub's name for shards that are not split
            for plan in plans:
                plan.split = None
        if any(plan.views for plan in plans) and not any(plan.narrations for plan in plans):
            log.warning("No sample has a narration. If `json` holds one, name its key: --set import.options.text=KEY")
        return plans

    def _read_shard(self, shard: Location) -> list[TakePlan]:
        runs: list[_Sample] = []
        fault = None
        try:
            with as_unreadable(shard), shard.open() as stream:
                runs.extend(_runs(shard, stream))
        except (DamagedShard, Unreadable) as error:
            fault = f"{error}. Only the {len(runs):,} samples before that are read" if runs else str(error)
        samples = _gathered(runs)
        if any(file.suffix in VIDEO_SUFFIXES for sample in samples for file in sample.fields.values()):
            plans = [self._plan(shard, sample) for sample in samples]
        else:
            plans, fault = [], fault or "the shard holds no video"
        if fault:
            plans.append(TakePlan(shard.name, shard))
            plans[-1].skip(f"{shard}: {fault}.", holds_takes=True)
        return plans

    def _plan(self, shard: Location, sample: _Sample) -> TakePlan:
        """Only videos, sound, text and tables are read, so never a pickle. A key is a name, and never a path."""
        name = "/".join(filter(None, map(parse_name, re.split(r"[/\\]", sample.key)))).replace("../", "")
        plan = TakePlan(name.removeprefix("./") or repr(sample.key), shard)
        for kind, file in sorted(sample.fields.items(), key=lambda item: natural_order(item[0])):
            view = parse_name(kind.rpartition(".")[0])
            if file.suffix in VIDEO_SUFFIXES:
                is_taken = any(other.name == (view or "video") for other in plan.views)
                plan.views.append(ViewPlan(kind if is_taken else view or "video", (file,)))
            elif file.suffix in SOUND_SUFFIXES:
                plan.sounds.append(ViewPlan(view or "sound", (file,), offset=0.0))
        try:
            if sample.repeated:
                raise InputError(f"{shard}: the sample {sample.key} has the field {sample.repeated} twice.")
            if not plan.views:
                raise InputError(f"{shard}: the sample {sample.key} has no video.")
            # Under their fields' names, `e0.narrations.csv` and its like are what the folder of a take would hold.
            others = ((kind, file) for kind, file in sample.fields.items() if kind not in sample.texts)
            beside = [file.parent / (f"narrations.{kind}" if kind in ("srt", "vtt") else kind) for kind, file in others]
            add_descriptions(plan, Listing(shard, only=beside), self.settings.encoding)
            self._add_texts(plan, sample)
        except InputError as error:
            plan.skip(str(error))
        return plan

    def _add_texts(self, plan: TakePlan, sample: _Sample) -> None:
        known: dict[str, tuple[Location, Any]] = {}
        for kind, data in sample.texts.items():
            file = sample.fields[kind]
            text = decode_text(file, data, self.settings.encoding) if data.strip() else ""
            if kind != "json":
                known[kind.removesuffix(".txt")] = file, text
            elif text:
                document = parse_json(file, text)
                entries = document if isinstance(document, dict) else {"narrations": document}
                known = {key.casefold(): (file, value) for key, value in entries.items()} | known
        if "split" in known and (split := _SPLIT.fullmatch(str(known["split"][1]).strip())):
            plan.split = parse_split(split[0])
        keys = [self.options.text.casefold().removesuffix(".txt")] if self.options.text else _TEXTS.split()
        for key in keys:
            if key in known and not plan.narrations:
                plan.narrations = _narrations(key, *known[key])


def _narrations(key: str, file: Location, value: Any) -> list[Narration]:
    """Read a text or several, which tell of the whole sample, or a list of objects with their times."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict) for item in items):
        records = ((f"`{key}`, item {number}", item) for number, item in enumerate(items, 1))
        return narrations_of_a_table(list(rows_of_records(file, records, NARRATION_COLUMNS)), lambda: math.inf)
    texts = (Row(file, "the narration", {key: item}).get(key, parse_text) for item in items if isinstance(item, str))
    return [Narration(0.0, math.inf, text) for text in texts if text]


def _nearest_shards(listing: Listing, depth: int) -> Iterator[str]:
    """Look into only a few folders, since every source is asked, and may have one for each of 100,000 takes."""
    yield from filter(None, map(shard_stem, listing.files))
    for folder in listing.folders[: _FOLDERS_LOOKED_AT * bool(depth)]:
        yield from _nearest_shards(Listing(folder, listing.ignored), depth - 1)


def _runs(shard: Location, stream: BinaryIO) -> Iterator[_Sample]:
    """Yield each run of members with one key once it is known to be whole."""
    matches = ((member, _MEMBER.fullmatch(member.name)) for member in members(stream, shard.size()))
    named = ((match[1], match[2].lower(), member) for member, match in matches if match)
    for key, run in itertools.groupby(named, lambda each: each[0]):
        sample = _Sample(key)
        for _, kind, member in run:
            sample.repeated = kind if kind in sample.fields else sample.repeated
            sample.fields[kind] = shard.member(member.name, member.offset_data, member.size)
            if (kind == "json" or kind.rpartition(".")[2] == "txt") and member.size <= limits.TAKE_FILE_BYTES:
                stream.seek(member.offset_data)
                sample.texts[kind] = stream.read(member.size)
        yield sample


def _gathered(runs: list[_Sample]) -> list[_Sample]:
    """`tar` without `--sort=name` scatters a sample's members. A run that repeats a field is another sample."""
    samples: list[_Sample] = []
    latest: dict[str, _Sample] = {}
    for run in runs:
        if (sample := latest.get(run.key)) and sample.fields.keys().isdisjoint(run.fields):
            sample.fields |= run.fields
            sample.texts |= run.texts
            sample.repeated = sample.repeated or run.repeated
        else:
            latest[run.key] = run
            samples.append(run)
    return samples


def _split_in(path: str) -> Split | None:
    splits = {parse_split(word) for word in _SPLIT.findall(path)}
    return splits.pop() if len(splits) == 1 else None


def _named_apart(found: list[tuple[str, TakePlan]]) -> list[TakePlan]:
    """Put the shard's name before a key that recurs, and a number after one that recurs in one shard."""
    counts, seen = Counter(plan.name for _, plan in found), Counter[str]()
    for shard, plan in found:
        name = plan.name if counts[plan.name] == 1 else f"{shard}/{plan.name}"
        seen[name] += 1
        plan.name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        plan.problems = [problem.model_copy(update={"take": plan.name}) for problem in plan.problems]
    return [plan for _, plan in found]
