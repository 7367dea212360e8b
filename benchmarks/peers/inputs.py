"""Real footage and real narrations, in the amounts that the benchmarks need."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
import pyarrow.parquet as pq

import langview
from benchmarks.peers.race import Unavailable
from langview.records import Clip, Span, Take, View
from langview.workspace import Workspace
from tests.support.videos import view_of


@dataclass
class Inputs:
    footage: Path
    """One take, with narrations and a constant frame rate."""
    narrations: Path
    """Parquet, with the columns `take` and `narrations`."""
    scratch: Path
    clip_views: int
    """How many a real model is given."""
    as_is: bool = True
    """Otherwise the views are first encoded as Ego-Exo4D's downscaled videos are."""
    config: str = "cpu"
    """A preset or a file. `engine` runs its first captioner."""

    @functools.cached_property
    def take(self) -> Take:
        if not self.footage.is_dir():
            raise Unavailable(f"there is no take at {self.footage}; name one with --take")
        work = self.folder()
        langview.import_(self.footage, work)
        take = next(iter(Workspace.open(work).takes()))
        return take if self.as_is else take.model_copy(update={"views": tuple(map(self._downscaled, take.views))})

    @functools.cached_property
    def references(self) -> list[tuple[str, list[str]]]:
        """Each clip's take and narrations."""
        if not self.narrations.is_file():
            raise Unavailable(f"there are no narrations at {self.narrations}; name a file with --narrations")
        return [(row["take"], row["narrations"]) for row in pq.read_table(self.narrations).to_pylist()]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def workspace(self, take: Take) -> Workspace:
        """Make one in which nothing has been computed."""
        workspace = Workspace.create(self.folder())
        workspace.save_take(take)
        return workspace

    def _downscaled(self, view: View) -> View:
        """H.264 with x264's defaults, and 448 px on the shorter side."""
        path, scale = self.folder() / f"{view.name}.mp4", 448 / min(view.width, view.height)
        with av.open(view.uri) as source, av.open(path, "w") as target:
            stream = target.add_stream("libx264", source.streams.video[0].average_rate)
            stream.width, stream.height = (2 * round(side * scale / 2) for side in (view.width, view.height))
            for frame in source.decode(video=0):
                frame.pict_type = av.video.frame.PictureType.NONE  # or the source's key frames are kept
                target.mux(stream.encode(frame.reformat(stream.width, stream.height, "yuv420p")))
            target.mux(stream.encode(None))
        return view_of(path)

    def looped(self, view: View, seconds: float) -> View:
        """Repeat a view's packets, as they are, until it lasts at least this long."""
        path = self.folder() / f"{view.name}.mp4"
        with av.open(view.uri) as source, av.open(path, "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            packets = [packet for packet in source.demux(video=0) if packet.size]
            stamps, length = [(packet.pts, packet.dts) for packet in packets], sum(one.duration for one in packets)
            tick = packets[0].time_base
            for shift in range(0, round(seconds / tick), length):
                for packet, (pts, dts) in zip(packets, stamps, strict=True):
                    copy = av.Packet(bytes(packet))
                    copy.pts, copy.dts, copy.duration = pts + shift, dts + shift, packet.duration
                    copy.time_base, copy.is_keyframe, copy.stream = tick, packet.is_keyframe, stream
                    target.mux(copy)
        return view_of(path)

    def narrated(self, views: list[View], spans: list[Span]) -> Take:
        """Give the spans the take's narrations, in turn."""
        texts = [clip.narrations for clip in self.take.clips]
        clips = [Clip(start=start, end=end, narrations=texts[at % len(texts)]) for at, (start, end) in enumerate(spans)]
        return Take(name=self.take.name, views=tuple(views), clips=tuple(clips))

    def for_a_model(self) -> Take:
        """The take's views, with clips of half a second spread evenly over them, and at most two a second."""
        views = list(self.take.views)
        count, last = max(2, self.clip_views // len(views)), min(view.duration for view in views) - 0.5
        if count > 2 * last + 1:
            return self.narrated([self.looped(view, count / 2 + 1) for view in views], dense_spans(count / 2))
        return self.narrated(views, [(at * last / count, at * last / count + 0.5) for at in range(count)])


def dense_spans(seconds: float) -> list[Span]:
    """Ego-Exo4D's density: two clips of half a second in each second."""
    return [(half / 2, (half + 1) / 2) for half in range(int(2 * seconds))]
