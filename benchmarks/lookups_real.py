"""Lists on real ratings with a learned model: speed and quality beside the last release and implicit's ALS.

    python -m benchmarks.lookups_real [ml-1m/ratings.dat]

Each user's last rating is held out. Quality is that of the lists that are timed: whether the top 10 holds the
held-out item. The release has a store of its own.
"""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks.lookups import ALS, milliseconds
from benchmarks.release import RELEASE, ROOT, checked_out
from rfrec import Recommender, Settings
from rfrec.files.interactions import read_interactions
from rfrec.files.lists import ListFile
from rfrec.interactions import Interactions
from rfrec.queries import Recommend
from rfrec.serving.all_lists import AllLists
from testbed.commands import Services, environment, run_rfrec

USERS = 2_000


def write_csv(rows: Interactions, path: Path) -> None:
    columns = rows.users.tolist(), rows.items.tolist(), rows.kinds.tolist(), rows.times.tolist()
    lines = (
        f"{rows.user_ids[user]},{rows.item_ids[item]},{rows.scale.labels[kind]},{time}\n"
        for user, item, kind, time in zip(*columns, strict=True)
    )
    path.write_text("user,item,rating,timestamp\n" + "".join(lines))


@contextmanager
def learned(ratings: Path, env: dict[str, str]) -> Iterator[Settings]:
    with harness.fresh() as settings:
        with redirect_stdout(None), Services(ratings.parent / settings.prefix, settings) as start:
            start("consume", env=env).wait_for("Consuming")
            run_rfrec("publish", ratings, "--wait", settings=settings, env=env, timeout=900)
        run_rfrec("learn", settings=settings, env=env, timeout=900)
        yield settings


def timed(settings: Settings, env: dict[str, str], users: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-P", ROOT / "benchmarks/lookups_timer.py"]
    variables = environment(settings, env | {"OPENBLAS_NUM_THREADS": "1"})
    return json.loads(subprocess.check_output(command, input=json.dumps(users).encode(), env=variables))


def als(known: Interactions, users: np.ndarray) -> tuple[list[float], list[list[str]]]:
    """Milliseconds for a list, and the lists. It holds everything in memory, and reads no store."""
    shape = len(known.user_ids), len(known.item_ids)
    matrix = csr_matrix((np.ones(len(known), np.float32), (known.users, known.items)), shape)
    model = AlternatingLeastSquares(factors=64, random_state=0)
    model.fit(matrix, show_progress=False)
    histories = [matrix[user] for user in users]

    def ask(number: int) -> list[str]:
        return [known.item_ids[item] for item in model.recommend(users[number], histories[number])[0]]

    return [milliseconds(ask, len(users))() for _ in range(3)], list(map(ask, range(len(users))))


def quality(lists: list[list[str]], held_out: list[str]) -> str:
    places = [items.index(item) for items, item in zip(lists, held_out, strict=True) if item in items]
    return f"nDCG {sum(1 / math.log2(place + 2) for place in places) / len(lists):.3f}"


def waits(recommender: Recommender, users: list[str], job: Callable[[], object]) -> float:
    """The p99 in milliseconds of a list every 5 ms, for as long as the job runs."""
    seconds = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while not wait([running], 0.005).done:
            seconds.append(harness.seconds(partial(recommender.recommend, users[len(seconds) % len(users)])))
    running.result()
    return float(np.percentile(seconds, 99)) * 1000


def every_list(settings: Settings, users: list[str], folder: Path) -> None:
    """The first two contestants are timed with the model and the table already loaded."""
    with Recommender(settings) as recommender, closing(AllLists(recommender.store, Recommend())) as lists:
        recommender.refresh()
        work = {
            "all": lambda: list(lists.run(ListFile("-").lines)),
            "loop": lambda: [recommender.recommend(user) for user in users],
            "command": lambda: run_rfrec("recommend", "--all", folder / "lists.csv", settings=settings),
        }
        figures = harness.in_turn({name: partial(harness.seconds, job) for name, job in work.items()})
        calm = waits(recommender, users, lambda: time.sleep(2))
        busy = waits(recommender, users, work["command"])
    harness.compare("Top 10, p99, beside `recommend --all`", [busy], "With nothing beside it", [calm], "ms")
    name = f"`recommend --all`, {len(users):,} users"
    harness.compare(name, figures["all"], "A loop over `Recommender.recommend`", figures["loop"], "s", 4)
    harness.report(f"{name}, with start-up", figures["command"], "s")


def main(source: str = "ml-1m/ratings.dat") -> None:
    rows, name = read_interactions(harness.data(source)), Path(source).parent
    is_last = np.append(rows.users[1:] != rows.users[:-1], True)
    known, sample = rows.take(~is_last), np.random.default_rng(0).permutation(len(rows.user_ids))[:USERS]
    users = [rows.user_ids[user] for user in sample]
    held_out = [rows.item_ids[item] for item in rows.items[is_last][sample]]
    with TemporaryDirectory() as temporary, threadpool_limits(1, "blas"):
        folder = Path(temporary)
        write_csv(known, ratings := folder / "ratings.csv")
        release = checked_out(folder)
        with learned(ratings, {}) as settings, learned(ratings, release) as old_settings:
            rounds = [(timed(settings, {}, users), timed(old_settings, release, users)) for _ in range(3)]
            new, old = zip(*rounds, strict=True)
            ours, before = ([run["list"] * 1e3 for run in runs] for runs in (new, old))
            work = f"Top 10 in process on {name}, {quality(new[0]['lists'], held_out)}"
            harness.compare(work, ours, f"{RELEASE}, {quality(old[0]['lists'], held_out)}", before, "ms", 1.5)
            theirs, lists = als(known, sample)
            harness.compare(work, ours, f"{ALS}, untuned, {quality(lists, held_out)}", theirs, "ms")
            ours, before = ([run["prediction"] * 1e6 for run in runs] for runs in (new, old))
            harness.compare(f"A prediction alone, in process, on {name}", ours, RELEASE, before, "µs", 1)
            every_list(settings, rows.user_ids, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
