"""LangView's own engine, scorers and fine-tuning, all in this one process. Answers are kept in the workspaces."""

import functools
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.label_quality.parts import Part, Trial, view_frames
from langview import runtime
from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Request
from langview.keys import digest
from langview.labeling.scorers import make_scorer
from langview.models.captioners.engines import frame_spec, output_key, resolve
from langview.models.captioners.finetuning.card import read_card, with_tuning
from langview.models.captioners.finetuning.examples import frozen_examples
from langview.models.captioners.finetuning.spec import plan_specs, tune_and_adopt
from langview.models.captioners.transformers_model import TransformersCaptioner
from langview.runtime.progress import log, progress
from langview.training.worker import Report, Worker
from langview.workspace import Value, Workspace

_CACHE_BYTES = 4 << 30
_TIMED_CLIPS = 6

Captioners = tuple[CaptionerSettings, ...]


def captioners_of(settings: Settings, rig: Workspace) -> Captioners:
    """Resolve the captioners, and where the settings ask for it, fine-tune them on the rig's training takes."""
    hardware, run = runtime.current_hardware(), rig.run(digest(settings.finetune.recipe(), settings.label.prompt))
    if settings.finetune.enabled:
        for spec in plan_specs(rig, settings, hardware, *frozen_examples(rig, None, None, refresh=False)):
            if read_card(spec.folder) is None:
                spec(Worker(report=_log_epoch))  # in this process, with no Ray
            tune_and_adopt(spec, run, settings, hardware)
    untuned = [resolve(captioner, settings.label, rig, hardware) for captioner in settings.captioners]
    return with_tuning(untuned, settings, rig, run)


def ask(part: Part, captioner: CaptionerSettings, wants: Sequence[tuple[Settings, Sequence[Trial]]]) -> None:
    """Get the answers that any of the scorers lacks about its trials, looking at each clip-view once."""
    wanted: dict[tuple[str, str], dict[int, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for settings, trials in wants:
        scorer = make_scorer(part.workspace, settings.label)
        queries = {name: scorer.queries(take) for name, take in part.takes.items()}
        for trial in trials:
            for view_name in trial.views:
                wanted[trial.take, view_name][trial.clip] |= dict.fromkeys(queries[trial.take][trial.clip])
    outputs = part.workspace.outputs(output_key(captioner))
    with progress(f"Asking {captioner.name}", len(wanted), "views") as advance:
        for (take_name, view_name), by_clip in wanted.items():
            take = part.takes[take_name]
            view = next(view for view in take.views if view.name == view_name)
            known, spans = outputs.answered(view), [clip.span for clip in take.clips]
            left = {at: tuple(text for text in by_clip[at] if (*spans[at], text) not in known) for at in by_clip}
            if clips := [at for at in left if left[at]]:
                frames = view_frames(take, view, clips, frame_spec(captioner))
                requests = [
                    Request(seen, spans[at][1] - spans[at][0], left[at]) for at, seen in zip(clips, frames, strict=True)
                ]
                answers = zip(clips, answer(captioner, requests), strict=True)
                rows = {(*spans[at], text): value for at, found in answers for text, value in found.items()}
                outputs.write(outputs.part(view.key, 0, digest(sorted(rows))), rows)
            advance(1)


def answer(captioner: CaptionerSettings, requests: Sequence[Request]) -> list[dict[str, Value]]:
    answers = []
    for found in _engine(captioner.model_dump_json()).answer(requests):
        if isinstance(found, Exception):
            raise found
        answers.append(dict(found))
    return answers


def trial_scores(
    part: Part, settings: Settings, captioners: Captioners, trials: Sequence[Trial]
) -> dict[Trial, NDArray[np.float64]]:
    """Give each trial's scores, as captioners x its views."""
    scorer = make_scorer(part.workspace, settings.label)
    stores = [part.workspace.outputs(output_key(captioner)) for captioner in captioners]
    by_view = {
        (take.name, view.name): scorer.score(take, [outputs.read(view) for outputs in stores])[0]
        for take in part.takes.values()
        for view in take.views
    }
    return {trial: np.stack([by_view[trial.take, view][:, trial.clip] for view in trial.views], 1) for trial in trials}


def seconds_per_view(rig: Part, settings: Settings, captioner: CaptionerSettings) -> float:
    """Time one view of a take of the rig, with nothing cached, in CPU-seconds for each clip."""
    take = rig.takes[rig.groups["rig"][0].take]
    queries = make_scorer(rig.workspace, settings.label).queries(take)[:_TIMED_CLIPS]

    def measure() -> float:
        frames = view_frames(take, take.views[0], range(len(queries)), frame_spec(captioner))
        requests = [Request(seen, 1.0, asked) for seen, asked in zip(frames, queries, strict=True)]
        engine = TransformersCaptioner(captioner)
        engine.answer(requests[:1])
        began = time.process_time()
        engine.answer(requests)
        return (time.process_time() - began) / len(requests)

    work = output_key(captioner), settings.label.scorer, len(queries[0])
    return float(rig.workspace.frozen.value(f"seconds/{digest(work)}", measure))


@functools.lru_cache(maxsize=1)
def _engine(captioner: str) -> TransformersCaptioner:
    return TransformersCaptioner(CaptionerSettings.model_validate_json(captioner), _CACHE_BYTES)


def _log_epoch(report: Report) -> None:
    if "state" in report:
        epoch = report["state"].history[-1]
        log.info("Epoch %(epoch)d: loss %(train_loss).3f, in validation %(validation_loss).3f", epoch)
