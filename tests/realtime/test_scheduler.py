from functools import partial

import pytest

from ft2tf.realtime import scheduler


def test_the_earliest_deadline_runs_first_and_errors_reach_the_future(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_THREADS", 1)
    render_scheduler, order = scheduler.RenderScheduler(), []
    with render_scheduler.slots:  # so that all are queued before one starts
        futures = [render_scheduler.submit_task(partial(order.append, slack), slack) for slack in (30, 10, 20)]
        failing = render_scheduler.submit_task(lambda: 1 / 0, 0)
    with pytest.raises(ZeroDivisionError):
        failing.result(10)
    assert [future.result(10) for future in futures] == [None] * 3 and order == [10, 20, 30]
