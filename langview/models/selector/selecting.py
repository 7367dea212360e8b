"""Applying a run's selector to the takes of a workspace."""

import numpy as np

from langview.config.train import Device
from langview.inference.pipeline import run_stages
from langview.models.selector.card import Card
from langview.models.selector.inference import Selector, from_tokens, selection_stage, too_many_views
from langview.models.selector.state import selection_stamp
from langview.models.selector.tokens import read_tokens
from langview.parallel import thread_map
from langview.records import Problem
from langview.runtime.progress import progress
from langview.workspace import Picked, Run, TakeSelections, Workspace


def select_takes(workspace: Workspace, run: Run, card: Card, picked: Picked, decoder: str, device: Device) -> int:
    """Write the takes' selections, and count the clip-views that had to be encoded.

    The encoder runs on the cluster. What remains is light, and goes take by take in this process.
    """
    selector = Selector(run.selector, card)
    stage = selection_stage(run.selector, card, device)
    refusals = {name: too_many_views(card, workspace.take(name)) for name in picked}
    streamed = run_stages(workspace, [stage], {name: picked[name] for name in picked if not refusals[name]}, decoder)

    def select(name: str) -> None:
        take = workspace.take(name)
        spans = [clip.span for clip in take.clips[: picked[name]]]
        problems = streamed.problems.get(name, [])
        if refusal := refusals[name]:
            problems = [Problem(take=name, stage="select", reason=refusal)]
            shares = np.full((len(spans), len(take.views)), np.nan)
        else:
            shares = from_tokens(
                selector, read_tokens(workspace.outputs(stage.key), take.views, spans), len(take.views)
            )
        inputs = selection_stamp(card, take)
        stamp = inputs if not problems and len(spans) == len(take.clips) else ""
        run.problems.replace("select", name, problems)
        run.save_selections(TakeSelections(name, spans, [view.name for view in take.views], shares, stamp, inputs))

    with progress("Selecting", len(picked), "takes") as advance:
        for _ in thread_map(select, picked, min(workspace.threads, 4)):
            advance(1)
    return sum(streamed.computed.values())
