"""Faults that are common in recommenders, each tried on a real store with a model that was really fitted."""

import math

import numpy as np
import pytest

from rfrec.learning.fit import fit
from rfrec.learning.parts import PARTS
from rfrec.serving.recommender import Recommender
from rfrec.store.snapshot import snapshot
from testbed.filling import names

RANKS = ["personal", "predicted", "popular"]
SCHEMES = ["parameterized", "weighted", "basic", "latent"]
GENRES = ["noir", "opera", "western"]
ITEMS = [f"{genre}{number:02}" for genre in GENRES for number in range(30)]


def learn(filler, parts=PARTS, version="1-0badcafe"):
    ratings = snapshot(filler.store).interactions.ratings
    fitted = fit(ratings, parts, version=version)
    filler.install(fitted.model, dict(zip(ratings.user_ids, fitted.user_weights.tolist(), strict=True)))


@pytest.fixture
def learned(filler):
    """Sixty fans of each genre, who like it and have tried two other films and disliked them."""
    rng = np.random.default_rng(0)
    ratings = []
    for genre in GENRES:
        own, others = [i for i in ITEMS if genre in i], [i for i in ITEMS if genre not in i]
        for fan in (f"{genre} fan {number}" for number in range(60)):
            ratings += [
                (fan, item, rng.integers(2, 5)) for item in rng.choice(own, 14, replace=False).tolist()
            ]
            ratings += [
                (fan, item, rng.integers(2)) for item in rng.choice(others, 2, replace=False).tolist()
            ]
    filler.rate(ratings)
    learn(filler)
    return filler


def test_fans_of_different_genres_get_different_lists(learned, recommender):
    for genre in GENRES:
        assert all(genre in item for item in names(recommender.recommend(f"{genre} fan 0")))
        assert all(genre in item for item in names(recommender.similar(f"{genre}00")))


def test_a_new_user_gets_a_full_list_and_their_first_rating_changes_it(learned, recommender):
    for rank in RANKS:
        assert len(recommender.recommend("new", rank=rank).items) == 10
        assert len(recommender.recommend(ratings={}, rank=rank).items) == 10
    before = [
        recommender.predict("new", "opera01", scheme=scheme).rating for scheme in ("weighted", "latent")
    ]
    learned.rate([("new", "opera00", 4)])
    after = [recommender.predict("new", "opera01", scheme=scheme).rating for scheme in ("weighted", "latent")]
    assert after[0] > before[0] and after[1] > before[1]
    assert all("opera" in item for item in names(recommender.recommend("new")))


@pytest.mark.parametrize("with_model", [True, False])
def test_one_top_rating_does_not_top_a_mediocre_catalogue_but_many_do_at_once(
    filler, recommender, with_model
):
    filler.rate(
        (f"u{user}", item, 1 + (user + n) % 3) for user in range(9) for n, item in enumerate(ITEMS[:20])
    )
    filler.rate((f"v{user}", item, 3) for user in range(2) for item in ITEMS[:20])
    if with_model:
        learn(filler)
    filler.rate([("lone", "!lucky", 4)])
    for rank in RANKS:
        for scheme in SCHEMES:
            assert names(recommender.recommend("nobody", 30, rank=rank, scheme=scheme))[-1] == "!lucky"
    filler.rate((f"crowd{number}", "!lucky", 4) for number in range(40))
    for rank in ("predicted", "popular"):
        for scheme in SCHEMES:
            assert names(recommender.recommend("nobody", rank=rank, scheme=scheme))[0] == "!lucky"


def test_an_item_just_rated_or_hidden_is_not_recommended(learned, recommender):
    for rank in RANKS:
        first, second = names(recommender.recommend("noir fan 0", 2, rank=rank))
        learned.rate([("noir fan 0", first, 4)])
        learned.hide(second)
        assert not {first, second} & set(names(recommender.recommend("noir fan 0", 100, rank=rank)))
        assert all(second not in names(recommender.similar(item, 100)) for item in ITEMS[::5])
        assert recommender.predict("noir fan 0", second).item_ratings > 0
        learned.rate([("noir fan 0", first, None)])
        learned.hide(second, hidden=False)
        assert names(recommender.recommend("noir fan 0", 2, rank=rank)) == [first, second]


def test_filters_never_leave_a_list_short_while_items_remain(learned, recommender):
    unrated = [item for item in ITEMS if item not in learned.ratings["noir fan 0"]]
    learned.tag({item: ["rare"] for item in [*unrated[-9:], "never rated"]})
    for rank in RANKS:
        left = names(recommender.recommend("noir fan 0", rank=rank, exclude=unrated[:-10]))
        assert len(left) == 10 and set(left) <= {*unrated[-10:], "never rated"}
        assert {*names(recommender.recommend("noir fan 0", rank=rank, tags=["rare"]))} == {
            *unrated[-9:],
            "never rated",
        }
        assert recommender.recommend("noir fan 0", rank=rank, tags=["rare", "absent"]).items == []


@pytest.mark.parametrize("with_blend", [True, False])
def test_a_user_who_disliked_everything_does_not_get_more_of_the_same(learned, recommender, with_blend):
    if not with_blend:
        learn(learned, [part for part in PARTS if part != "blend"], version="2-0badcafe")
    learned.rate((f"crowd{number}", item, 4) for number in range(30) for item in ITEMS[:30])
    # The blend decides for itself how much popularity counts.
    newcomers = recommender.recommend("nobody", rank="popular" if with_blend else "personal")
    assert all("noir" in item for item in names(newcomers))
    learned.rate(("grump", item, 0) for item in ITEMS[:8])
    reply = recommender.recommend("grump")
    assert len(reply.items) == 10
    assert {entry.source for entry in reply.items} <= ({"popular", "trending"} if with_blend else {"popular"})
    assert [item for item in names(reply) if "noir" in item] == []
    assert len(recommender.recommend("grump", 100).items) == len(ITEMS) - 8


def test_equal_scores_come_in_the_order_of_their_ids_from_every_worker(filler, recommender, redis_settings):
    recommender.refresh()
    items = ["b", "é", "10", "Z", "9", "a", "𝄞", "\uffff", "a\0", "aa"]
    for item in items:
        filler.rate((f"u{number}", item, 4) for number in range(3))
        recommender.refresh()
    with Recommender(redis_settings) as newcomer:
        for worker in (recommender, newcomer):
            for rank in RANKS:
                assert names(worker.recommend("nobody", rank=rank)) == sorted(items, key=str.encode)


@pytest.mark.parametrize(
    "ratings",
    [
        [("a", "x", 4)],
        [("a", "x", 0), ("a", "y", 0), ("b", "x", 0)],
        [(user, item, 4) for user in "abc" for item in "xyz" if user + item != "az"],
    ],
    ids=["one rating", "all lowest", "all highest"],
)
def test_no_number_is_nan_on_tiny_or_constant_data(filler, recommender, ratings):
    filler.rate(ratings)
    learn(filler)
    numbers = [entry.score for entry in recommender.similar("x").items]
    for user in ("a", "b", "nobody"):
        for scheme in SCHEMES:
            predicted = recommender.predict_items(user, ["x", "z", "new"], scheme=scheme, explain=True).items
            assert all(1 <= entry.rating <= 5 for entry in predicted)
            for rank in RANKS:
                listed = recommender.recommend(user, rank=rank, scheme=scheme, explain=True).items
                numbers += [number for entry in listed for number in (entry.score, entry.rating)]
    assert numbers and all(map(math.isfinite, numbers))
