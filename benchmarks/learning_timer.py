"""For `benchmarks.learning`: prints the seconds that the last release's learner takes."""

import pickle
import sys
import time

from rfrec.learning.run import learn
from rfrec.ratings import Ratings
from rfrec.scale import DEFAULT_SCALE

if __name__ == "__main__":
    ratings = Ratings.build(DEFAULT_SCALE, *pickle.load(sys.stdin.buffer))
    for _ in range(2):  # The first run compiles.
        started = time.perf_counter()
        learn(ratings)
        seconds = time.perf_counter() - started
    print(seconds)
