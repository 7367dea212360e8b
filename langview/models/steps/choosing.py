"""From a video's proposals to its steps."""

import numpy as np

from langview.models.steps.network import Proposals
from langview.models.steps.segments import Floats, iou


def choose(spans: Floats, logits: Floats, count_logits: Floats, max_overlap: float) -> list[int]:
    """Give the most confident queries, as many as the counter says and at least one, in order of start."""
    count, overlaps = 1 + int(count_logits[1:].argmax()), iou(spans, spans)
    kept: list[int] = []
    for query in np.argsort(-logits, kind="stable").tolist():
        if len(kept) < count and not (overlaps[query, kept] > max_overlap).any():
            kept.append(query)
    return sorted(kept, key=lambda query: spans[query, 0])


def chosen_queries(proposals: Proposals, max_overlap: float) -> list[tuple[list[int], Floats]]:
    """Give each video's queries, and their spans within the video."""
    arrays = (
        part.detach().cpu().double().numpy()
        for part in (proposals.spans.clamp(0, 1), proposals.logits, proposals.counts)
    )
    chosen = []
    for spans, logits, counts in zip(*arrays, strict=True):
        queries = choose(spans, logits, counts, max_overlap)
        chosen.append((queries, spans[queries]))
    return chosen
