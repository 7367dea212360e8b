"""Agreement with the views that a dataset's annotators judged."""

import numpy as np

from langview.evaluation.ranking import Array
from langview.records import Take

PEOPLE = {"best_exo": "Best exo", "ego_hidden": "Avoids ego"}


def agreement(take: Take) -> dict[str, Array]:
    """Give, by key of PEOPLE, clips x views: how far people agree with taking the view. NaN where they do not say."""
    ego = np.array([view.ego for view in take.views])
    best_exo, ego_hidden = np.full((2, len(take.clips), len(take.views)), np.nan)
    for row, clip in enumerate(take.clips):
        votes = np.array([clip.best_exo.count(view.name) for view in take.views])
        if votes[~ego].any():
            best_exo[row, ~ego] = votes[~ego] / votes[~ego].sum()
        if clip.ego_visible is False and ego.any():
            ego_hidden[row] = ~ego
    return {"best_exo": best_exo, "ego_hidden": ego_hidden}
