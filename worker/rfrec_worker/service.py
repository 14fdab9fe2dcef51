"""One lookup worker process: the Redis queue, its background tasks, and HTTP if asked for."""

import gc
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import REGISTRY

from rfrec.service.monitor import Monitor, stop_on_signals
from rfrec.serving.recommender import Recommender
from rfrec.settings import Settings
from rfrec_worker.background import BackgroundTasks
from rfrec_worker.live_metrics import LiveMetrics
from rfrec_worker.metrics import RequestMetrics
from rfrec_worker.queue_server import QueueServer

log = logging.getLogger("rfrec")

Job = Callable[[threading.Event], None]


def run(settings: Settings, http: str | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. Call it from the main thread."""
    stop = stop_on_signals()
    with Recommender(settings) as recommender:
        metrics = RequestMetrics()
        # One computes while the other waits for Redis.
        first, second = (QueueServer(recommender, metrics.redis) for _ in range(2))
        background = BackgroundTasks(recommender, lambda: first.not_ready_reason or second.not_ready_reason)
        jobs: list[Job] = [first.run, second.run, background.beat, background.follow]
        if http is not None:
            from rfrec_worker.http_server import HttpServer

            server = HttpServer(http, recommender, metrics.http, background.not_ready_reason)
            REGISTRY.register(server)
            jobs.append(server.run)
        REGISTRY.register(metrics)
        REGISTRY.register(background)
        REGISTRY.register(LiveMetrics(recommender.store))
        gc.freeze()  # Collections need not rescan what start-up made.
        with Monitor(settings, background.not_ready_reason):
            log.info("Answering the requests in %s.", recommender.store.keys.requests)
            _run_together(jobs, stop)
    log.info("Stopped.")


def _run_together(jobs: list[Job], stop: threading.Event) -> None:
    """If one job ends the rest do too, since half a worker would look healthy and answer nothing."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(job, stop) for job in jobs]
        for job in running:
            job.add_done_callback(lambda _: stop.set())
        # Waking now and then lets a signal be handled even if it reached another thread.
        while not stop.wait(0.5):
            pass
    for job in running:
        job.result()
