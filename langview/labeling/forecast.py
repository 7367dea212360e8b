"""How long the work that is left would take, by the rates that workspaces have measured."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from langview.config.captioners import CaptionerSettings
from langview.inference.placement import fit_together, plan_pass, schedule_passes
from langview.inference.stage import Stage
from langview.models.captioners.engines import captioner_stage, output_key
from langview.runtime.hardware import Hardware
from langview.workspace import Workspace
from langview.workspace.runs import PassTime, PoolTime

Rates = dict[str, tuple[PassTime, PoolTime]]


def measured_rates(workspaces: Iterable[Workspace], scorer: str) -> Rates:
    """Give, by a model's key, the largest pass in which any run asked it this scorer's questions."""
    timings = [each.run(name).timings().get("label") for each in workspaces for name in each.run_names()]
    passes = [found for timing in timings if timing and timing.asked == scorer for found in timing.passes]
    pools = [(found, pool) for found in passes for pool in found.pools if pool.clip_views]
    return {pool.key: (found, pool) for found, pool in sorted(pools, key=lambda pair: pair[1].clip_views)}


def with_costs(stages: Sequence[Stage], rates: Rates) -> list[Stage]:
    """Tell each stage that has a measured rate what a clip-view costs it."""

    def cost(stage: Stage) -> float:
        pool = rates[stage.key][1]
        return (pool.model_seconds + pool.write_seconds) / pool.clip_views / stage.resources.concurrency

    return [dataclasses.replace(stage, cost=cost(stage)) if stage.key in rates else stage for stage in stages]


def captioning_seconds(
    captioners: Sequence[CaptionerSettings],
    left: Mapping[str, int],
    units: int,
    rates: Rates,
    hardware: Hardware,
    workspace: Workspace,
) -> float | None:
    """Give the time for the clip-views that resolved captioners have `left`, or None where one has no rate yet."""
    busy = [captioner for captioner in captioners if left[captioner.name]]
    if not all(output_key(captioner, workspace) in rates for captioner in busy):
        return None
    stages = [captioner_stage(captioner, hardware, lambda take: (), workspace) for captioner in busy]
    return seconds_left(stages, left, units, rates, hardware)


def seconds_left(
    stages: Sequence[Stage], left: Mapping[str, int], units: int, rates: Rates, hardware: Hardware
) -> float:
    """Scale each worker's rate to this hardware. A pass lasts as long as its slowest pool, the decoders included."""
    if hardware.can_grow and not all(fit_together([stage], hardware) for stage in stages):
        # Its nodes are yet to start, so it is taken to grow as large as it was.
        measured = [(left[stage.name], *rates[stage.key]) for stage in stages]
        return sum(found.start_up_seconds + found.working_seconds * n / pool.clip_views for n, found, pool in measured)
    total = 0.0
    for group in schedule_passes(with_costs(stages, rates), hardware):
        plan = plan_pass(group, hardware, units, left)
        lengths = []
        for pool in plan.pools:
            found, before = rates[pool.stage.key]
            scale = left[pool.stage.name] / before.clip_views
            asking = (before.model_seconds + before.write_seconds) / min(pool.slots, units)
            decoding = found.decode_seconds / min(plan.decoders, units)
            lengths.append(found.start_up_seconds + scale * max(asking, decoding))
        total += max(lengths)
    return total
