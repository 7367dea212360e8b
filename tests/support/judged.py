"""A small labelled workspace with no real footage, whose scores are known."""

import langview
from tests.support.workspaces import paper_take, workspace_of

VIEWS = ("ego", "left", "right")
SCORES = {
    "main": {"soup": [(3, 2, 1), (1, 3, 2), (1, 1, 1)], "tea": [(1, 2, 3)]},
    "other": {"soup": [(3, 1, 2), (3, 2, 1), (1, 2, 3)], "tea": [(2, 3, 1)]},
}
"""By run and take, each clip's scores of the views. The second clip of `tea` has none."""


def label(work, run="main", scores=None):
    rows = [
        f"{take},{clip},{clip + 1},{view},{score}\n"
        for take, clips in (scores or SCORES[run]).items()
        for clip, own in enumerate(clips)
        for view, score in zip(VIEWS, own, strict=True)
    ]
    file = work.parent / f"{run}.csv"
    file.write_text("take,start,end,view,score\n" + "".join(rows))
    langview.label(work, scores=file, name=run, overwrite=True)


def labelled(work, runs=("main",)):
    workspace_of(work, paper_take("soup", ["chop", "stir", "pour"], VIEWS), paper_take("tea", ["boil", "sip"], VIEWS))
    for run in runs:
        label(work, run)
    return work


def saved(work, text, name="typed.csv"):
    (work.parent / name).write_text(text)
    return work.parent / name
