"""What the pipeline adds to its two costs, decoding and the model. Start-up is left aside."""

import contextlib
import multiprocessing
import time

import langview
from benchmarks.peers.frames import SPEC
from benchmarks.peers.inputs import Inputs, dense_spans
from benchmarks.peers.race import Race, require, timed
from langview import runtime
from langview.captioners import engines
from langview.config import load_settings
from langview.environment import use_threads
from langview.labeling.scorers import SCORERS
from langview.streaming.decode import clip_frames
from langview.streaming.placement import share_out
from langview.streaming.stage import Request
from langview.streaming.units import units_of
from tests.support import standin

_FEED_SECONDS_PER_CPU = 240
_model = None


def feed(inputs: Inputs) -> Race:
    """Start-up is the time of the same call on one unit per view. The bare side is spared those units too."""
    cpus = int(runtime.hardware().cpus)
    views = [
        inputs.looped(view, 30 + _FEED_SECONDS_PER_CPU * cpus / len(inputs.take.views)) for view in inputs.take.views
    ]
    take = inputs.narrated(views, dense_spans(min(view.duration for view in views)))
    units = [[take.clips[at].span for at in unit.clips] for unit in units_of(take, [SPEC], None)]
    config = standin.config() | {"label": {"frames": SPEC.count, "size": SPEC.size}}
    work = [(view, spans) for view in views for spans in units[1:]]
    runtime.connect()

    def label(limit):
        root = inputs.workspace(take).root
        return timed(lambda: sum(langview.label(root, limit=limit, config=config).computed.values()))()

    def ours():
        (start_up, first), (whole, all_) = label(len(units[0])), label(None)
        return whole - start_up, all_ - first

    def bare():
        with _processes(cpus, use_threads, 1) as pool:
            return timed(lambda: sum(pool.starmap(_sample, work, 1)))()

    label(1)  # the first job also starts Ray Data's own actors
    return Race(
        f"{sum(len(spans) for _, spans in work):,} clip-views of 8 frames at 224 px, on {cpus} cores",
        ours,
        {"bare sampling": bare},
        lambda our, their: require(our == their, f"{our} clip-views against {their}"),
        repeats=3,
    )


def engine(inputs: Inputs) -> Race:
    """Ours is charged for all its decoding on top, since some of that is done while the model loads."""
    take, settings, hardware = inputs.for_a_model(), load_settings("cpu"), runtime.hardware()
    workspace = inputs.workspace(take)
    captioner = engines.resolve(settings.captioners[0], settings.label, workspace, hardware)
    scorer = SCORERS[settings.label.scorer](workspace, settings.label)
    stage = engines.captioner_stage(captioner, hardware, scorer.queries)
    (replicas,) = share_out([stage], hardware, len(take.views)).pools
    spans, queries = [clip.span for clip in take.clips], scorer.queries(take)
    ready = [
        [Request(frames, 0.5, asked) for frames, asked in zip(clips, queries, strict=True)]
        for view in take.views
        for clips in clip_frames(view, spans, [stage.frames])
    ]

    def ours():
        fresh = inputs.workspace(take)
        langview.label(fresh.root, config=settings)
        timing = fresh.run("main").timings()["label"]
        (found,) = timing.passes
        answers = [fresh.outputs(stage.key).read(view) for view in take.views]
        return timing.seconds - found.start_up_seconds + found.decode_cpu_seconds / hardware.cpus, answers

    def alone():
        with _processes(replicas.replicas, _load, captioner, replicas.threads) as pool:
            return timed(lambda: pool.map(_answer, ready, 1))()

    def check(our, their):
        for stored, answers in zip(our, their, strict=True):
            for span, answer in zip(spans, answers, strict=True):
                require(all(abs(stored[*span, text] - answer[text]) < 0.1 for text in answer), "the scores differ")

    work = f"{len(spans) * len(ready)} clip-views, the cpu preset in {captioner.precision}"
    return Race(work, ours, {"the model alone": alone}, check, repeats=3)


@contextlib.contextmanager
def _processes(count, prepare, *arguments):
    """Give a pool only once each of its processes is ready."""
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(count + 1)
    with context.Pool(count, _start, (ready, prepare, arguments)) as pool:
        ready.wait(timeout=600)
        time.sleep(0.1)
        yield pool


def _start(ready, prepare, arguments):
    prepare(*arguments)
    ready.wait()


def _sample(view, spans):
    return len(clip_frames(view, spans, [SPEC])[0])


def _load(captioner, threads):
    global _model
    use_threads(threads)
    _model = engines.captioner_stage(captioner, None, None).load()


def _answer(requests):
    return _model.answer(requests)
