"""Running stages over a workspace's clips: only what is missing, as one Ray Data pipeline per pass."""

import contextlib
import dataclasses
from collections.abc import Sequence

from langview import runtime
from langview.inference.dataset import build_dataset, input_blocks, manifests_of
from langview.inference.parcel import unpack
from langview.inference.placement import fit_together, plan_pass, schedule_passes
from langview.inference.stage import Stage
from langview.inference.tally import ExecutionResult, Tally
from langview.inference.timing import PassTimer
from langview.inference.units import Survey, survey
from langview.inference.workers import StageWorker, decode_units
from langview.parallel import thread_map
from langview.runtime import capacity
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.workspace import Picked, Workspace


def run_stages(workspace: Workspace, stages: Sequence[Stage], picked: Picked, decoder: str = "auto") -> ExecutionResult:
    """Bring the outputs of every stage up to date. Ray starts, and a cluster grows, only if something is missing."""
    result = ExecutionResult({stage.name: 0 for stage in stages})
    stages = list({(stage.key, stage.queries): stage for stage in reversed(stages)}.values())[::-1]
    found = survey(workspace, stages, picked)
    result.problems = {take: list(problems) for take, problems in found.problems.items()}
    unfinished = [stage for stage in stages if found.left[stage.name]]
    if unfinished:
        groups = schedule_passes(unfinished, capacity.wait_for(*_request(unfinished)))
        if len(groups) > 1:
            log.info("The models take turns, in %d passes.", len(groups))
        for group in groups:
            todo = found if group == stages else survey(workspace, group, picked)
            _run_group(workspace, group, todo, picked, decoder, result)
    _compact(workspace, stages, picked)
    return result


def run_here(workspace: Workspace, stage: Stage, picked: Picked, decoder: str = "auto") -> ExecutionResult:
    """Bring one stage up to date in this process. A single take is done sooner that way than Ray would start."""
    todo = survey(workspace, [stage], picked)
    result = ExecutionResult({stage.name: 0}, todo.problems)
    if todo.units:
        blocks = input_blocks(todo, picked, 1)
        parcels = (parcel for block in blocks for parcel in decode_units(block, workspace, [stage], decoder))
        with contextlib.closing(StageWorker(workspace, stage)) as worker:
            manifests = (unpack(worker(parcel))[0] for parcel in parcels)
            Tally([stage.name], todo, result).follow(manifests, todo, {stage.name: 1})
    _compact(workspace, [stage], picked)
    return result


def _compact(workspace: Workspace, stages: Sequence[Stage], picked: Picked) -> None:
    def compact(name: str) -> None:
        for view in workspace.take(name).views:
            for stage in stages:
                workspace.outputs(stage.key).compact(view)

    for _ in thread_map(compact, picked, workspace.threads):
        pass


def _request(stages: Sequence[Stage]) -> tuple[str, capacity.Bundle]:
    """Give the least that lets the largest of these stages begin, and what it is for."""
    largest = max(stages, key=lambda stage: stage.resources.gpus)
    return f"for {largest.name}", capacity.Bundle(largest.resources.gpus)


def _run_group(
    workspace: Workspace, group: Sequence[Stage], todo: Survey, picked: Picked, decoder: str, result: ExecutionResult
) -> None:
    names = [stage.name for stage in group]
    tally = Tally(names, todo, result, runtime.current_hardware().can_grow)
    while todo.units:
        hardware = capacity.wait_for(*_request(group))
        usable = _without(hardware, tally.bad_nodes, group)
        plan = plan_pass(group, usable, todo.unit_count)
        log.info("Running %s on %s clip-views.", ", ".join(names), f"{todo.left.total():,}")
        clock, patience = PassTimer(plan), capacity.Patience(*_request(group))
        runtime.connect()
        avoided = [node.id for node in hardware.nodes if node not in usable.nodes]
        dataset = build_dataset(workspace, plan, todo, picked, decoder, avoided)
        watch = patience.watch if hardware.can_grow else lambda: None
        with contextlib.closing(manifests_of(dataset, ", ".join(names), watch)) as manifests:
            replicas = {pool.stage.name: pool.replicas for pool in plan.pools}
            todo = tally.follow(map(clock.see, manifests), todo, replicas)
        clock.stop()


def _without(hardware: Hardware, bad_nodes: set[str], group: Sequence[Stage]) -> Hardware:
    """Leave out the nodes on which a model failed to load, if the others can do the work."""
    rest = dataclasses.replace(hardware, nodes=tuple(node for node in hardware.nodes if node.id not in bad_nodes))
    return rest if fit_together(group, rest) else hardware
