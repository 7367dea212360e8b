import pytest
import torch

from tests.support.selectors import lamp_workspace


@pytest.fixture(autouse=True)
def one_thread():
    """These networks are too small to gain from more, and sums then run in the same order as in a worker."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def lamps(tmp_path_factory):
    """A workspace and its settings, shared by the tests that change no take and no label."""
    return lamp_workspace(tmp_path_factory.mktemp("lamps"))
