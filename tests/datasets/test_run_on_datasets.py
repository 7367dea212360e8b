from safetensors.torch import save_file

import langview
from langview.models.encoders.egovlp import SpaceTimeTransformer
from langview.workspace import Workspace
from tests.support import standin
from tests.support.datasets import write_ego_exo4d, write_lemma
from tests.support.program import exported


def test_ego_exo4d_and_lemma_go_through_run(private_ray, tmp_path):
    """Both share one workspace, so that videos and folders of frames are trained on together, and only once."""
    work, weights = tmp_path / "work", tmp_path / "encoder.safetensors"
    save_file(SpaceTimeTransformer(2, 32, width=64, depth=1).state_dict(), weights)
    encoder = {"model": "egovlpv2", "checkpoint": str(weights), "frames": 2, "size": 32, "precision": "float32"}
    config = standin.config() | {"train": {"encoder": encoder, "epochs": 1, "min_epoch_steps": 2, "workers": 1}}
    langview.import_(write_lemma(tmp_path / "lemma"), work)
    result = langview.run(write_ego_exo4d(tmp_path / "ego_exo4d"), work, config=config)

    clips = {(take.name, *clip.span) for take in Workspace.open(work).takes() for clip in take.clips}
    assert len(clips) == 8 + 6
    for table in ("labels", "selections"):
        assert {(row["take"], row["start"], row["end"]) for row in exported(work, table)} == clips
    assert result.problems == result.import_.problems == 3
