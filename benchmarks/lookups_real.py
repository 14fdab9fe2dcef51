"""Lists on real ratings with a learned model: speed and quality beside the last release and implicit's ALS.

    python -m benchmarks.lookups_real [ml-1m/ratings.dat]

The latest twentieth of the ratings is held out. Quality is that of the lists that are timed: nDCG@10 against
the item that a user rated next, and against all that they went on to rate.
The release has a store of its own.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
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


def split(rows: Interactions) -> tuple[Interactions, dict[str, list[str]]]:
    """The earlier ratings, and the later items of each user who has both."""
    is_later = rows.times > np.quantile(rows.times, 0.95)
    known, later = rows.take(~is_later), defaultdict(list)
    kept = rows.take(is_later & np.isin(rows.users, known.users))
    for user, item in zip(kept.users.tolist(), kept.items.tolist(), strict=True):
        later[rows.user_ids[user]].append(rows.item_ids[item])
    return known, later


def quality(lists: dict[str, list[str]], later: dict[str, list[str]], most: int | None = None) -> float:
    gains, later = 1 / np.log2(np.arange(10) + 2), {user: items[:most] for user, items in later.items()}
    return np.mean(
        [gains @ np.isin(lists[user], items) / gains[: len(items)].sum() for user, items in later.items()]
    )


def als(known: Interactions, **options: float) -> Callable[[str], list[str]]:
    """It holds everything in memory, and reads no store."""
    shape = len(known.user_ids), len(known.item_ids)
    matrix = csr_matrix((np.ones(len(known), np.float32), (known.users, known.items)), shape)
    model = AlternatingLeastSquares(factors=64, random_state=0, **options)
    model.fit(matrix, show_progress=False)
    asked = {user: (row, matrix[row]) for row, user in enumerate(known.user_ids)}
    return lambda user: [known.item_ids[item] for item in model.recommend(*asked[user])[0]]


def tuned_als(known: Interactions) -> Callable[[str], list[str]]:
    earlier, later = split(known)

    def score(options: dict[str, float]) -> float:
        return quality(dict(zip(later, map(als(earlier, **options), later), strict=True)), later)

    grid = [{"alpha": alpha, "regularization": ridge} for alpha in (1, 4, 16) for ridge in (1, 30, 150)]
    return als(known, **max(grid, key=score))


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
        calm = waits(recommender, users, lambda: time.sleep(6))
        busy = waits(recommender, users, lambda: [work["command"]() for _ in range(3)])
    harness.compare("Top 10, p99, beside `recommend --all`", [busy], "With nothing beside it", [calm], "ms")
    name = f"`recommend --all`, {len(users):,} users"
    harness.compare(name, figures["all"], "A loop over `Recommender.recommend`", figures["loop"], "s", 4)
    harness.report(f"{name}, with start-up", figures["command"], "s")


def main(source: str = "ml-1m/ratings.dat") -> None:
    rows, name = read_interactions(harness.data(source)), Path(source).parent
    known, later = split(rows)
    everyone = [rows.user_ids[user] for user in np.unique(known.users)]
    users = list(dict.fromkeys([*later, *np.random.default_rng(0).permutation(everyone).tolist()]))[:USERS]

    def rated(name: str, lists: list[list[str]]) -> str:
        first, every = (quality(dict(zip(users, lists, strict=True)), later, most) for most in (1, None))
        return f"{name}, nDCG {first:.3f} next and {every:.3f} later"

    with TemporaryDirectory() as temporary, threadpool_limits(1, "blas"):
        folder = Path(temporary)
        write_csv(known, ratings := folder / "ratings.csv")
        release = checked_out(folder)
        with learned(ratings, {}) as settings, learned(ratings, release) as old_settings:
            rounds = [(timed(settings, {}, users), timed(old_settings, release, users)) for _ in range(3)]
            new, old = zip(*rounds, strict=True)
            ours, before = ([run["list"] * 1e3 for run in runs] for runs in (new, old))
            work = rated(f"Top 10 in process on {name}", new[0]["lists"])
            harness.compare(work, ours, rated(RELEASE, old[0]["lists"]), before, "ms", 1.5)
            ask = tuned_als(known)
            theirs = [milliseconds(lambda number: ask(users[number]), len(users))() for _ in range(3)]
            harness.compare(work, ours, rated(ALS, list(map(ask, users))), theirs, "ms")
            ours, before = ([run["prediction"] * 1e6 for run in runs] for runs in (new, old))
            harness.compare(f"A prediction alone, in process, on {name}", ours, RELEASE, before, "µs", 1)
            every_list(settings, everyone, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
