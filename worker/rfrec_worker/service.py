"""One lookup worker process: the Redis list, its upkeep, and HTTP if asked for."""

import gc
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import REGISTRY

from rfrec.api.recommender import Recommender
from rfrec.service.monitor import Monitor, stop_on_signals
from rfrec.settings import Settings
from rfrec_worker.list_server import ListServer
from rfrec_worker.metrics import RequestMetrics
from rfrec_worker.upkeep import Upkeep

log = logging.getLogger("rfrec")

Job = Callable[[threading.Event], None]


def run(settings: Settings, http: str | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. Call it from the main thread."""
    stop = stop_on_signals()
    with Recommender(settings) as recommender:
        metrics = RequestMetrics()
        lists = ListServer(recommender, metrics.redis)
        upkeep = Upkeep(recommender, lambda: lists.obstacle)
        jobs: list[Job] = [lists.run, upkeep.beat, upkeep.follow]
        if http is not None:
            from rfrec_worker.http_server import HttpServer

            jobs.append(HttpServer(http, recommender, metrics.http, upkeep.obstacle).run)
        REGISTRY.register(metrics)
        REGISTRY.register(upkeep)
        gc.freeze()  # Collections need not rescan what start-up made.
        with Monitor(settings, upkeep.obstacle):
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
