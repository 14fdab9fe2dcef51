"""The learner: against Surprise on MovieLens 1M, and its threads, memory and model on generated events.

    python -m benchmarks.learning [EVENTS ...]

The generated events are ratings, 40 for each user and 50 for each item, whose popularity falls as 1/rank.
Give sizes such as 1000000 10000000 50000000 to run only that part, and see how the cost of an event grows.
At 10000000 the last release runs too.
"""

import os
import pickle
import subprocess
import sys
from array import array
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from surprise import SVD, BaselineOnly
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks.peers import surprise_trainset
from benchmarks.release import RELEASE, ROOT, checked_out
from rfrec.interactions import Interactions
from rfrec.learning.factors.fitting import fit_factors
from rfrec.learning.options import Options
from rfrec.learning.run import learn
from rfrec.learning.weights.fitting import fit_weights
from rfrec.scale import DEFAULT_SCALE
from testbed.memory import peak_bytes
from testbed.ratings import read_ratings

RELEASE_SIZE = 10_000_000


def generated(size):
    """Built in place, so that the peak memory is the learner's."""
    random, users, items = np.random.default_rng(0), size // 40, size // 50
    by_rank, columns = random.permutation(items).astype(np.int32), [array(code) for code in "iiBq"]
    for first in range(0, users, 10_000):
        own = np.arange(first, min(first + 10_000, users)).repeat(50)
        pairs = np.unique(own * items + by_rank[(items ** random.random(len(own))).astype(np.intp) - 1])
        pairs = pairs[np.lexsort((random.random(len(pairs)), pairs // items))]
        user = pairs // items
        times = user * 10_000 + (np.arange(len(user)) - np.searchsorted(user, user)) * 60_000
        levels = random.integers(0, 5, len(user), dtype=np.uint8)
        for column, part in zip(columns, (user, pairs % items, levels, times), strict=True):
            column.frombytes(part.astype(column.typecode).tobytes())
    ids = ([f"{number:08}" for number in range(count)] for count in (users, items))
    return Interactions(DEFAULT_SCALE, *ids, *map(np.asarray, columns))


def one_run(size, threads):
    """Seconds, events, the peak bytes beyond those of a tiny run, the model's bytes and its items."""
    learn(generated(10_000))  # Loads the compiled code.
    before = peak_bytes()
    events, models = generated(size), []
    seconds = harness.seconds(lambda: models.append(learn(events, Options(threads=threads))[0].model))
    peak = peak_bytes() - before
    return seconds, len(events), peak, len(models[0].to_bytes()), len(models[0].item_ids)


def at_scale(size):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the new processes, as `rfrec learn` sets it.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        (alone, *_), (seconds, events, peak, stored, items) = fresh.map(one_run, [size] * 2, [1, 2])
    work = f"{events:,} generated events"
    harness.compare(f"A run on two threads, {work}", [seconds], "One thread", [alone], "s", 1.6)
    harness.report(f"Time for each event, {work}", [1e6 * seconds / events], "µs")
    harness.report(f"Peak memory for each event, {work}", [peak / events], "bytes")
    harness.report(f"Stored model for each item, {work}", [stored / items], "bytes")
    if size == RELEASE_SIZE:
        before = by_release(generated(size))
        harness.compare(f"A run on two threads, {work}", [seconds], RELEASE, [before], "s", 1)


def by_release(events):
    columns = events.user_ids, events.item_ids, events.users, events.items, events.kinds, events.times
    command = [sys.executable, "-P", ROOT / "benchmarks/learning_timer.py"]
    with TemporaryDirectory() as folder:
        env = os.environ | checked_out(Path(folder))
        return float(subprocess.check_output(command, input=pickle.dumps(columns), env=env))


def against_surprise():
    ratings = read_ratings(harness.data("ml-1m/ratings.dat"))
    trainset = surprise_trainset(ratings)
    learn(generated(10_000))  # Loads the compiled code.
    contestants = {
        "weights": lambda: fit_weights(ratings),
        "BaselineOnly": lambda: BaselineOnly(verbose=False).fit(trainset),
        "factors": lambda: fit_factors(ratings, Options(threads=1)),
        "SVD": lambda: SVD(random_state=0).fit(trainset),
    }
    found = harness.in_turn(
        {name: lambda work=work: 1000 * harness.seconds(work) for name, work in contestants.items()}
    )
    weights, baseline = found["weights"], found["BaselineOnly"]
    harness.compare(
        "Counting and 15 sweeps on ML-1M", weights, "Surprise `BaselineOnly.fit`", baseline, "ms", 20
    )
    harness.compare(
        "Fitting `latent` on ML-1M", found["factors"], "Surprise `SVD.fit`", found["SVD"], "ms", 2
    )
    harness.report("Checking and fitting all parts on ML-1M", [harness.seconds(lambda: learn(ratings))], "s")


def main():
    with threadpool_limits(1, "blas"):
        against_surprise()
    at_scale(1_000_000)


if __name__ == "__main__":
    for given in sys.argv[1:]:
        at_scale(int(given))
    if not sys.argv[1:]:
        main()
