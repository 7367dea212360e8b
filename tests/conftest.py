import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from langview import runtime
from langview.runtime.environment import send_no_reports, use_threads

ROOT = Path(__file__).parent.parent

send_no_reports()
if not os.environ.get("LANGVIEW_TEST_GPU"):  # a GPU would change the preset, and with it the models that are fetched
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
if "PYTEST_XDIST_WORKER" in os.environ:  # the test processes share the cores, and must not starve each other's Ray
    use_threads(1)
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# Ray's workers and the programs that tests start import tests.support.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
# A shell ignores Ctrl-C for what it starts in the background, as CI may, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000)  # with torch and Ray imported, each full collection is slow
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "private_ray" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    # Quick files come last, so that the test processes end together.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session")
def private_ray():
    """One Ray for all tests that need one, started as the product starts it."""
    runtime.connect()


@pytest.fixture(scope="session")
def sample_data():
    """The folder of real sample data, which is not part of the project."""
    folder = Path(os.environ.get("LANGVIEW_SAMPLE_DATA") or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        message = f"the sample data is not at {folder}; set LANGVIEW_SAMPLE_DATA"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
    return folder
