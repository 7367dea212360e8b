"""Whether fine-tuning taught a captioner to look, or only how narrations are worded."""

import numpy as np

from benchmarks.label_quality.asking import answer, trial_scores
from benchmarks.label_quality.parts import Part
from langview.config import Settings, load_settings
from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Request
from langview.labeling.scorers import Cider
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.engines import frame_spec

HEADS = ["CIDEr-D on the rig's test takes", "Visible views", "Hidden views", "Blank frames"]


def cider_cells(rig: Part, captioner: CaptionerSettings) -> list[str]:
    """Give the mean CIDEr-D and its 95% margin, on pycocoevalcap's scale whatever the row's own."""
    settings: Settings = load_settings({"label": {"scorer": "cider"}})
    trials = rig.groups["rig"]
    scores = trial_scores(rig, settings, (captioner,), trials)
    visible = [scores[trial][0, np.isin(trial.views, trial.good)].mean() for trial in trials if trial.good]
    hidden = [scores[trial][0, np.isin(trial.views, trial.poor)].mean() for trial in trials if trial.poor]

    spec, scorer = frame_spec(captioner), Cider(rig.workspace, settings.label)
    black = np.zeros((spec.count, spec.size, spec.size, 3), np.uint8)
    caption = answer(captioner, [Request(black, 1.0, (CAPTION,))])[0][CAPTION]
    blank = [
        scorer.score_captions(take, np.full(len(take.clips), caption, object))[trial.clip]
        for trial in trials
        for take in [rig.takes[trial.take]]
    ]
    return [
        f"{np.mean(each):.2f} ± {1.96 * np.std(each, ddof=1) / len(each) ** 0.5:.2f}"
        for each in (visible, hidden, blank)
    ]
