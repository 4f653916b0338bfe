"""Options that the page's events share."""

from typing import Any

from ft2tf.demo.limits import WORKER_COUNT

EventOptions = dict[str, Any]

# Two queues, so that previews do not wait for video generation.
LIGHT_QUEUE: EventOptions = {"concurrency_id": "light", "concurrency_limit": WORKER_COUNT, "show_progress": "hidden"}
HEAVY_QUEUE: EventOptions = {"concurrency_id": "heavy", "concurrency_limit": WORKER_COUNT}
