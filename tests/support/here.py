"""Running the verbs' models and training in the test's own process, with no Ray."""

from langview.streaming.pipeline import StreamResult, run_here


def run_stages(workspace, stages, picked, decoder="auto"):
    whole = StreamResult({})
    for stage in stages:
        result = run_here(workspace, stage, picked, decoder)
        whole.computed |= result.computed
        for problems in result.problems.values():
            whole.add_problems(problems)
    return whole


def without_ray(monkeypatch):
    for module in ("labeling.relabel", "selector.preparing", "selector.selecting"):
        monkeypatch.setattr(f"langview.{module}.run_stages", run_stages)
