"""What the pipeline adds to its two costs, decoding and the model. Start-up is left aside."""

import contextlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import langview
from benchmarks.peers.frames import SPEC
from benchmarks.peers.inputs import Inputs, dense_spans
from benchmarks.peers.race import Race, require, timed
from langview import runtime
from langview.config import load_settings
from langview.inference.placement import plan_pass
from langview.inference.stage import Request
from langview.inference.units import units_of
from langview.labeling.scorers import make_scorer
from langview.models.captioners import engines
from langview.records import Excerpt, View
from langview.runtime.environment import use_threads
from langview.video.sampling import clip_frames
from langview.workspace import Workspace
from langview.workspace.take_files import packing
from tests.support import standin

# Starting a worker costs some seconds, in one call and not in the next. A short job would measure mostly that.
_FEED_SECONDS_PER_CPU = 900
_EPISODES, _LONG_TAKES = 5000, 50


def feed(inputs: Inputs) -> Race:
    """Start-up is the time of the same call on one unit per view. The bare side is spared those units too."""
    cpus = int(runtime.current_hardware().cpus)
    views = [
        inputs.looped(view, 30 + _FEED_SECONDS_PER_CPU * cpus / len(inputs.take.views)) for view in inputs.take.views
    ]
    take = inputs.narrated(views, dense_spans(min(view.duration for view in views)))
    units = [[take.clips[at].span for at in unit.clips] for unit in units_of(take, [SPEC], None)]
    config = standin.config() | {"label": {"frames": SPEC.count, "size": SPEC.size, "scorer": standin.SCORER}}
    work = [(view, spans) for view in views for spans in units[1:]]
    runtime.connect()

    def label(limit):
        root = inputs.workspace(take).root
        return timed(lambda: sum(langview.label(root, limit=limit, config=config).computed.values()))()

    def ours():
        (start_up, first), (whole, all_) = label(len(units[0])), label(None)
        return whole - start_up, all_ - first

    def bare():
        with _processes(cpus) as pool:
            return timed(lambda: sum(pool.starmap(_sample, work, 1)))()

    label(1)  # the first job also starts Ray Data's own actors
    return Race(
        f"{sum(len(spans) for _, spans in work):,} clip-views of 8 frames at 224 px, on {cpus} cores",
        ours,
        {"bare sampling": bare},
        lambda our, their: require(our == their, f"{our} clip-views against {their}"),
        repeats=3,
    )


def episodes(inputs: Inputs) -> Race:
    """Both sides read the same half seconds of the same packed videos. Start-up is the time of a job of one take."""
    views = [inputs.looped(view, _EPISODES / 2 + 1) for view in inputs.take.views]
    config = standin.config() | {"label": {"frames": SPEC.count, "size": SPEC.size, "scorer": "likelihood"}}
    runtime.connect()

    def label(takes, clips):
        workspace, seconds = Workspace.create(inputs.folder()), clips / 2
        with packing(takes):  # as an import does
            for number in range(takes):
                spans = [_span_of(view, number * seconds, seconds) for view in views]
                take = inputs.narrated(spans, dense_spans(seconds))
                workspace.save_take(take.model_copy(update={"name": f"{number:05}"}))
        return timed(lambda: sum(langview.label(workspace.root, config=config).computed.values()))()

    def in_takes(takes):
        (start_up, _), (whole, count) = label(1, 2), label(takes, _EPISODES // takes)
        return whole - start_up, count

    label(1, 2)  # the first job also starts Ray Data's own actors
    return Race(
        f"{_EPISODES:,} takes of one clip and {len(views)} views, 8 frames at 224 px",
        lambda: in_takes(_EPISODES),
        {f"the same in {_LONG_TAKES} takes": lambda: in_takes(_LONG_TAKES)},
        lambda our, their: require(our == their == _EPISODES * len(views), f"{our} clip-views against {their}"),
        repeats=3,
    )


def _span_of(view: View, start: float, seconds: float) -> View:
    span = {"duration": seconds, "excerpt": Excerpt(start=start, file_duration=view.duration)}
    return view.model_copy(update={"files": (view.files[0].model_copy(update=span),)})


def engine(inputs: Inputs) -> Race:
    """Ours is charged for all its decoding on top, since some of that is done while the model loads."""
    take, settings, hardware = inputs.for_a_model(), load_settings(inputs.config), runtime.current_hardware()
    if "+" in settings.label.scorer:  # the race is the captioner's
        settings = load_settings(settings, {"label.scorer": "contrast"})
    settings = settings.model_copy(update={"captioners": settings.captioners[:1]})
    workspace = inputs.workspace(take)
    captioner = engines.resolve(settings.captioners[0], settings.label, workspace, hardware)
    scorer = make_scorer(workspace, settings.label)
    stage = engines.captioner_stage(captioner, hardware, scorer.queries, workspace)
    spans, queries = [clip.span for clip in take.clips], scorer.queries(take)
    units = [
        (view, [spans[at] for at in unit.clips], [queries[at] for at in unit.clips])
        for view in take.views
        for unit in units_of(take, [stage.frames], None)
    ]
    (pool,) = plan_pass([stage], hardware, len(units)).pools
    shares = [(captioner, workspace, pool.threads, units[at :: pool.replicas]) for at in range(pool.replicas)]

    def ours():
        fresh = inputs.workspace(take)
        runtime.connect()  # or a small job would run in this process
        langview.label(fresh.root, config=settings)
        timing = fresh.run("main").timings()["label"]
        (found,) = timing.passes
        runtime.disconnect()  # or the other side could meet a GPU that is not yet free
        answers = {view.name: fresh.outputs(stage.key).read(view) for view in take.views}
        return timing.seconds - found.start_up_seconds + found.decode_cpu_seconds / hardware.cpus, answers

    def alone():
        context = multiprocessing.get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(len(shares), context) as processes:
            ready = manager.Barrier(len(shares))
            running = [processes.submit(_replica, *share, stage.resources.concurrency, ready) for share in shares]
            seconds, answers = zip(*(one.result() for one in running), strict=True)
        return max(seconds), [answer for own in answers for answer in own]

    def check(our, their):
        pairs = [(our[view][*span, text], value) for view, span, answer in their for text, value in answer.items()]
        require(len(pairs) == sum(map(len, our.values())), "the two were asked different things")
        for one, other in pairs:
            require(one == other if isinstance(one, str) else abs(one - other) < 0.1, "the answers differ")

    work = (
        f"{len(spans) * len(take.views):,} clip-views of {captioner.frames} frame(s) by {settings.label.scorer}, "
        f"on {pool.replicas} of {captioner.engine} in {captioner.precision}"
    )
    return Race(work, ours, {"the model alone": alone}, check, repeats=3)


def _replica(captioner, workspace, threads, units, concurrency, ready):
    """Decode, load the model and wait for the other replicas. Only then does the clock start."""
    try:
        use_threads(threads)
        stage = engines.captioner_stage(captioner, None, None, workspace)
        batches = [
            [Request(frames, 0.5, asked) for frames, asked in zip(clips, queries, strict=True)]
            for view, spans, queries in units
            for clips in clip_frames(view, spans, [stage.frames])
        ]
        model = stage.load()
    except BaseException:
        ready.abort()
        raise
    ready.wait()
    with ThreadPoolExecutor(concurrency) as calls:
        seconds, answers = timed(lambda: list(calls.map(model.answer, batches)))()
    getattr(model, "close", lambda: None)()
    return seconds, [
        (view.name, span, answer)
        for (view, spans, _), own in zip(units, answers, strict=True)
        for span, answer in zip(spans, own, strict=True)
    ]


@contextlib.contextmanager
def _processes(count):
    """Give a pool only once each of its processes is ready."""
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(count + 1)
    with context.Pool(count, _start, (ready,)) as pool:
        ready.wait(timeout=600)
        time.sleep(0.1)
        yield pool


def _start(ready):
    use_threads(1)
    ready.wait()


def _sample(view, spans):
    return len(clip_frames(view, spans, [SPEC])[0])
