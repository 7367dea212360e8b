"""CIDEr-D, from text to scores, with the counting of document frequencies."""

import itertools
import time

import numpy as np
from pycocoevalcap.cider.cider import Cider

from benchmarks.peers.inputs import Inputs
from benchmarks.peers.race import Race, require, timed
from langview.metrics import cider as langview_cider
from langview.metrics.words import words

_CAPTIONS = 100_000
_VIEWS = 5


def cider(inputs: Inputs) -> Race:
    """Each clip has five captions, as from five views: the narrations of the clips that follow it.

    Both sides get words that are already split, since pycocoevalcap's tokenizer is a Java program.
    """
    clips = [[" ".join(words(text)) for text in texts] for _, texts in inputs.references]
    pairs = [(clips[(at + view) % len(clips)][0], clips[at]) for at in range(len(clips)) for view in range(_VIEWS)]
    captions, references = zip(*itertools.islice(itertools.cycle(pairs), _CAPTIONS), strict=True)
    by_number = dict(enumerate(references)), {number: [caption] for number, caption in enumerate(captions)}

    def ours():
        frequencies = langview_cider.DocumentFrequencies.count(references, str.split)
        return langview_cider.cider(captions, references, frequencies, str.split)

    return Race(
        f"{_CAPTIONS:,} captions for {min(len(clips), _CAPTIONS // _VIEWS):,} clips",
        timed(ours, time.process_time),
        {"pycocoevalcap": timed(lambda: Cider().compute_score(*by_number)[1], time.process_time)},
        lambda our, their: require(np.abs(our - their).max() < 1e-9, "the scores differ"),
        repeats=3,
    )
