"""Java, WordNet, spaCy's model and MediaPipe, which `make metrics` installs."""

import os

import pytest

from langview.metrics.resources import MissingResource


def need_resources(*finders):
    """Skip without them, except in CI."""
    for find in finders:
        try:
            find()
        except MissingResource as missing:
            pytest.fail(str(missing)) if os.environ.get("CI") else pytest.skip(str(missing))


def hide_resources(monkeypatch, empty):
    """Make this a machine that has none of them."""
    monkeypatch.setenv("PATH", str(empty))
    monkeypatch.setenv("LANGVIEW_CACHE", str(empty))
    monkeypatch.setattr("nltk.data.path", [])
    monkeypatch.setattr("langview.metrics.resources._DEBIANS_WORDNET", empty)
    monkeypatch.setattr("langview.metrics.resources.SPACY_MODEL", "no_such_model")
