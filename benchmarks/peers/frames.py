"""Sampling frames. Every side has one thread, and is timed in CPU-seconds."""

import functools
import time

import av
import numpy as np

from benchmarks.peers.inputs import Inputs, dense_spans
from benchmarks.peers.race import Race, Unavailable, require, timed
from langview.video.sampling import FrameSpec, clip_frames

SPEC = FrameSpec(8, 224)
_LONG_SECONDS = 600
_FEW = 8


def frames(inputs: Inputs) -> Race:
    work = [(view, dense_spans(view.duration)) for view in inputs.take.views]

    def a_reader_per_clip(view, spans):
        return [clip for span in spans for clip in with_decord(view, [span])]

    _needs("decord")
    return Race(_about(work), _over(work, ours), {"decord": _over(work, a_reader_per_clip)}, _same_frames)


def frames_limit(inputs: Inputs) -> Race:
    work = [(view, dense_spans(view.duration)) for view in inputs.take.views]

    def decode_only(view, spans):
        with av.open(view.uri) as container:
            container.streams.video[0].thread_count = 1
            return [sum(1 for _ in container.decode(video=0)) / view.fps]

    def check(clips, lengths):
        require(len(clips) == sum(len(dense_spans(length)) for length in lengths), "the two covered different spans")
        require(all(isinstance(clip, np.ndarray) for clip in clips), "some of our frames are missing")

    return Race(_about(work), _over(work, ours), {"decoding alone": _over(work, decode_only)}, check)


def frames_sparse(inputs: Inputs) -> Race:
    view = inputs.looped(inputs.take.views[0], _LONG_SECONDS)
    starts = np.sort(np.random.default_rng(0).uniform(0, _LONG_SECONDS - 1, _FEW)).round(2)
    work = [(view, [(start, start + 0.5) for start in starts.tolist()])]
    _needs("decord")
    _needs("torchcodec.decoders")
    ways = {"decord": with_decord, "PyAV": with_pyav, "torchcodec": with_torchcodec}
    return Race(_about(work), _over(work, ours), {name: _over(work, way) for name, way in ways.items()}, _same_frames)


def ours(view, spans):
    return clip_frames(view, spans, [SPEC])[0]


def with_decord(view, spans):
    import decord

    reader = decord.VideoReader(view.uri, width=SPEC.size, height=SPEC.size, num_threads=1)
    return [reader.get_batch(frame_numbers(view, span)).asnumpy() for span in spans]


def with_pyav(view, spans):
    clips = []
    with av.open(view.uri) as container:
        stream, scaler = container.streams.video[0], av.video.reformatter.VideoReformatter()
        stream.thread_count, origin = 1, stream.start_time or 0
        for span in spans:
            wanted, found = frame_numbers(view, span), {}
            container.seek(origin + int(wanted[0] / view.fps / stream.time_base), stream=stream)
            for frame in container.decode(stream):
                number = round((frame.pts - origin) * stream.time_base * view.fps)
                if number in wanted:
                    small = scaler.reformat(frame, SPEC.size, SPEC.size, "rgb24", interpolation="BICUBIC", threads=1)
                    found[number] = small.to_ndarray()
                if number >= wanted[-1]:
                    break
            clips.append(np.stack([found[number] for number in wanted]))
    return clips


def with_torchcodec(view, spans):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    resize = [Resize((SPEC.size, SPEC.size))]
    decoder = VideoDecoder(
        view.uri, seek_mode="approximate", num_ffmpeg_threads=1, dimension_order="NHWC", transforms=resize
    )
    return [decoder.get_frames_at(frame_numbers(view, span)).data.numpy() for span in spans]


def frame_numbers(view, span, spec=SPEC):
    return [int((second + 0.0006) * view.fps) for second in spec.times(span)]


def _same_frames(our_clips, their_clips):
    """Scalers differ a little, so each of their frames must be near ours, and nearer than to our next one."""
    our, their = (np.stack(clips).astype(np.int16) for clips in (our_clips, their_clips))
    require(our.shape == their.shape, f"the shapes are {our.shape} and {their.shape}")
    apart = np.abs(our - their).mean(axis=(2, 3, 4))
    require(apart.max() < 4, f"a frame is {apart.max():.1f} levels from ours")
    require(apart.mean() < np.abs(our[:, 1:] - their[:, :-1]).mean(), "the frames are from other times")


def _over(work, way):
    return timed(lambda: [clip for view, spans in work for clip in way(view, spans)], time.process_time)


def _about(work):
    view, clips = work[0][0], sum(len(spans) for _, spans in work)
    return f"{clips} clip-views of 8 frames at 224 px, from {view.width}x{view.height} video of {view.duration:.0f} s"


@functools.cache
def _needs(module):
    try:
        __import__(module)
    except (ImportError, RuntimeError, OSError) as error:  # torchcodec needs FFmpeg's shared libraries
        raise Unavailable(f"{module} cannot be imported; pip install '.[benchmarks]', and FFmpeg") from error
