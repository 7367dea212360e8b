"""From a run's timings to its slowest part, and what would relieve it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from langview.workspace.runs import PassTime, Timing

_START_UP = "start-up"
_ADVICE = {
    _START_UP: "This cost is fixed. Large jobs pay less of it with a Ray that keeps running, named by `RAY_ADDRESS`.",
    "decoding": "Add CPUs, read smaller videos (`import.prefer_videos=downscaled`), or lower `{frames}`.",
    "reading footage": "The decoders mostly waited. Bring the footage nearer to the workers, or add nodes.",
    "writing outputs": "Put the workspace on a faster store, or nearer to the workers.",
    "scheduling": "No pool was kept busy: there were too few units of work, or the cluster was shared.",
    "planning and scoring": "Planning runs in the driver. Share the takes among several jobs with `--takes`.",
    "fitting": "Raise `train.workers`, add a GPU, or lower `train.epochs`.",
    "tuning": "Raise `finetune.workers`, add a GPU, or lower `finetune.epochs`.",
    "selecting": "This runs in the driver. Share the takes among several jobs with `--takes`.",
}
_CAPTIONER_ADVICE = "Add GPUs or CPUs for more replicas (`captioners.{name}.replicas`), or lower `label.frames`."
_CUE_ADVICE = {"encoder": "Add GPUs or CPUs, or name a smaller `label.encoder`.", "motion": "Add CPUs."}
_ENCODER_ADVICE = "Add GPUs or CPUs, or lower `train.encoder.frames` or `train.encoder.size`."
_KEPT_BUSY = 0.5


@dataclass(frozen=True)
class StageTime:
    seconds: float
    parts: dict[str, float]
    """Seconds that add up to the whole. The time of a pass goes to its busiest pool, for which the others waited."""
    busy: dict[str, float]
    """The share of its pass for which each pool was at work, from 0 to 1."""


@dataclass(frozen=True)
class Bottleneck:
    stage: str
    part: str
    share: float
    """Of the time of all stages."""
    advice: str


def stage_time(timing: Timing) -> StageTime:
    parts, busy = defaultdict[str, float](float), dict[str, float]()
    for found in timing.passes:
        shares = dict(_busy_shares(found))
        busiest = max(shares, key=shares.__getitem__)
        limit = busiest if shares[busiest] >= _KEPT_BUSY else "scheduling"
        parts[_START_UP] += found.start_up_seconds
        parts[limit] += found.working_seconds
        busy |= shares
    parts[timing.rest] = max(0.0, timing.seconds - sum(parts.values()))
    return StageTime(timing.seconds, dict(sorted(parts.items(), key=lambda part: -part[1])), busy)


def bottleneck(times: Mapping[str, StageTime]) -> Bottleneck | None:
    parts = [(seconds, stage, part) for stage, time in times.items() for part, seconds in time.parts.items()]
    if not parts:
        return None
    seconds, stage, part = max(parts)
    labeling = stage == "label"
    advice = _ADVICE.get(part, _CUE_ADVICE.get(part, _CAPTIONER_ADVICE) if labeling else _ENCODER_ADVICE)
    advice = advice.format(name=part, frames="label.frames" if labeling else "train.encoder.frames")
    return Bottleneck(stage, part, seconds / sum(time.seconds for time in times.values()), advice)


def _busy_shares(found: PassTime) -> Iterator[tuple[str, float]]:
    def share(seconds: float, workers: int) -> float:
        return min(1.0, seconds / workers / max(found.working_seconds, 1e-9))

    # Sharing its core with a model, a decoder gets half of it. Much less than that means waiting for the store.
    waits = found.decode_cpu_seconds < found.decode_seconds / 4
    for pool in found.pools:
        name = pool.name if pool.model_seconds >= pool.write_seconds else "writing outputs"
        yield name, share(pool.model_seconds + pool.write_seconds, pool.slots)
    yield "reading footage" if waits else "decoding", share(found.decode_seconds, found.decoders)
