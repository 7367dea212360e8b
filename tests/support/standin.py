"""A stand-in captioner, for tests of faults and of speed. Its answers are a hash of the pixels and the query.

`python -m tests.support.standin ARGUMENTS` is the `langview` program in which this plug-in is named `standin`, and the
default scorer is `contrast` alone, so that no real model loads and every view is asked about. The engine reads
`engine_args`: `gpus`, `gib` and `concurrency` (what it claims to need), and `control`, a folder. There it adds a
line to `loads` or `refusals` for each load and to `answers` for each clip-view, and obeys these files while they exist:

    delay        seconds to take per clip-view
    fail         fail on every request that has a query with this text in it
    lose         end its process on every such request
    refuse       fail to load, on every node or on the one with this name
"""

import os
import time
import zlib
from pathlib import Path

import numpy as np

from langview.models.cues import TOKENS
from langview.models.encoders.tokens import pack
from langview.plugins import CAPTION, ENGINES, Engine, ModelLost, ReplicaResources, RunError, Section

ENGINES.register("standin", "tests.support.standin:StandIn")
SCORER = "contrast"
WORDS = ["the", "person", "cuts", "stirs", "holds", "an", "onion", "a", "pot", "wheel"]


def captioner(name="standin", **engine_args):
    """Give the settings of one stand-in. Its name decides its answers."""
    arguments = {key: str(value) if isinstance(value, Path) else value for key, value in engine_args.items()}
    return {"name": name, "engine": "standin", "model": name, "engine_args": arguments}


def config(*names, **engine_args):
    """Give whole settings with small frames, in which the stand-ins alone label."""
    captioners = [captioner(name, **engine_args) for name in names or ["standin"]]
    return {"preset": "cpu", "captioners": captioners, "label": {"size": 32, "frames": 2, "scorer": SCORER}}


def for_the_cues(monkeypatch):
    """Have stand-ins answer for the encoder and the motion model."""
    monkeypatch.setitem(ENGINES._registered, "image_text", "tests.support.standin:Cue")
    monkeypatch.setitem(ENGINES._registered, "motion", "tests.support.standin:CueInDecoder")


def lines(control, name):
    """Read the record `loads` or `answers`. Each line is the process id, the model and a hash of the frames."""
    file = Path(control) / name
    return file.read_text().splitlines() if file.exists() else []


class StandIn(Engine):
    class Options(Section, extra="allow"):
        control: str | None = None
        gpus: int | float | None = None
        gib: int | float | None = None
        concurrency: int | None = None

    @classmethod
    def resources(cls, captioner, hardware):
        claims = cls.Options(**captioner.engine_args)
        return ReplicaResources(
            gpus=claims.gpus or 0,
            memory_bytes=int((claims.gib or 0) * 2**30),
            replicas=captioner.replicas,
            concurrency=claims.concurrency or 1,
        )

    def __init__(self, captioner):
        super().__init__(captioner)
        self.model = captioner.model
        self.control = self.options.control and Path(self.options.control)
        if self._order("refuse") in ("", os.environ.get("RAY_CLOUD_INSTANCE_ID", "")):
            self._record("refusals", 0)
            raise RuntimeError("the weights are unreadable")
        self._record("loads", 0)

    def answer(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        time.sleep(float(self._order("delay") or 0))
        if self._triggered("lose", request):
            raise ModelLost
        if self._triggered("fail", request):
            return RunError("the prompt is too long")
        step = max(4, request.frames.shape[1] // 8)
        seen = zlib.crc32(request.frames[:, ::step, ::step].tobytes(), zlib.crc32(self.model.encode()))
        self._record("answers", seen)
        caption = " ".join(WORDS[int(digit)] for digit in str(seen)[-6:])
        return {
            query: caption if query == CAPTION else -zlib.crc32(query.encode(), seen) / 2**27
            for query in request.queries
        }

    def _triggered(self, name, request):
        text = self._order(name)
        return text is not None and any(text in query for query in request.queries)

    def _order(self, name):
        try:
            return (self.control / name).read_text() if self.control else None
        except FileNotFoundError:
            return None

    def _record(self, name, seen):
        if self.control:
            self.control.mkdir(parents=True, exist_ok=True)
            with open(self.control / name, "a") as file:
                file.write(f"{os.getpid()} {self.model} {seen}\n")


class Cue(StandIn):
    def _answer(self, request):
        answers = super()._answer(request)
        return {query: pack(np.ones((1, 1, 1, 4))) if query == TOKENS else value for query, value in answers.items()}


class CueInDecoder(Cue):
    @classmethod
    def resources(cls, captioner, hardware):
        return ReplicaResources(in_decoder=True)


if __name__ == "__main__":
    from langview.cli.main import main
    from langview.config import Settings
    from langview.config.label import LabelSettings

    LabelSettings.model_fields["scorer"].default = SCORER
    for section in LabelSettings, Settings:
        section.model_rebuild(force=True)
    main()
