import time

import pytest

from langview.inference import pace


@pytest.mark.parametrize(("silence", "wait"), [(0, 0.1), (4, 0.1), (20, 0.5), (3600, 1)])
def test_the_wait_grows_with_the_silence_between_its_limits(silence, wait):
    assert pace.wait_after(silence) == pytest.approx(wait)


@pytest.mark.slow
@pytest.mark.timeout(120)
def test_the_scheduler_slows_down_until_a_result_comes_and_is_left_as_it_was(monkeypatch):
    from ray.data._internal.execution import streaming_executor_state as scheduler

    name = "WAIT_FOR_TASK_COMPLETION_TIMEOUT_S"
    assert name in scheduler.process_completed_tasks.__code__.co_names, "Ray no longer reads this"
    usual = getattr(scheduler, name)
    monkeypatch.setattr(pace, "_SECONDS_BETWEEN_CHANGES", 0.01)
    monkeypatch.setattr(pace, "_SHARE_OF_THE_SILENCE", 0.5)

    def wait_until(holds):
        while not holds(getattr(scheduler, name)):
            time.sleep(0.001)

    with pace.paced() as stir:
        wait_until(lambda wait: wait > 0.2)
        while getattr(scheduler, name) != usual:
            stir()
        wait_until(lambda wait: wait > usual)

    assert getattr(scheduler, name) == usual
