"""CIDEr for the plain scripts."""

import re

from pycocoevalcap.cider.cider import Cider


def with_scores(rows):
    def words(text):
        return " ".join(re.findall(r"[a-z0-9]+", text.lower()))

    for view in {row["view"] for row in rows}:
        clips = dict(enumerate(row for row in rows if row["view"] == view))
        references = {at: [words(text) for text in row["narrations"]] for at, row in clips.items()}
        _, scores = Cider().compute_score(references, {at: [words(row["caption"])] for at, row in clips.items()})
        for row, score in zip(clips.values(), scores, strict=True):
            row["score"] = float(score)
    return rows
