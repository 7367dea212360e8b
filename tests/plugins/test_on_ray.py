"""Workers import plug-ins themselves."""

import pytest

import langview
from langview.errors import LangViewError
from tests.support import standin
from tests.support.videos import write_take

MODULE = """
from langview.plugins import Scorer
from tests.support.standin import StandIn
class Mean(Scorer): pass
class Model(StandIn): pass
"""


@pytest.mark.timeout(100)
@pytest.mark.parametrize("setting", [{"captioners.0.engine": "unsent:Model"}, {"label.scorer": "unsent:Mean"}])
def test_a_plugin_that_the_workers_lack_stops_the_job_with_its_name(private_ray, tmp_path, monkeypatch, setting):
    (tmp_path / "unsent.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    langview.import_(write_take(tmp_path / "take"), tmp_path / "work")

    with pytest.raises(LangViewError, match=r"unsent:\w+ cannot be imported .* on every node"):
        langview.label(tmp_path / "work", config=standin.config(), overrides=setting)
