"""Promise 5, with the learner interrupted between any two of its trips to Redis."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rfrec.errors import Refused, Unavailable
from rfrec.learning.weights.fitting import fit_weights
from rfrec.store import models, presence
from rfrec.store.models import installing
from rfrec.store.models.lease import Held, Lease, Overtaken
from rfrec.store.snapshot import snapshot
from rfrec_worker.learner import NothingToShip
from testbed.polling import eventually


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def small_calls(monkeypatch):
    monkeypatch.setattr(installing, "USERS_PER_CALL", 6)
    monkeypatch.setattr(installing, "PIECE_BYTES", 4096)


def each_trip(site, interruption, failures=()):
    """Interrupt one run at each trip in turn. Yields its version, or None if it failed."""
    for chosen in itertools.count():
        trips = itertools.count()

        def before_call(commands, chosen=chosen, trips=trips):
            if threading.current_thread() is threading.main_thread() and next(trips) == chosen:
                interruption()

        version = None
        with suppress(*failures):
            version = site.learn(before_call)
        if next(trips) <= chosen:
            assert chosen > 20
            return
        yield version


def expected_weights(site):
    ratings = snapshot(site.store).interactions.ratings
    users, items = fit_weights(ratings)
    return dict(zip(ratings.user_ids, users.tolist(), strict=True)), items.tolist()


def test_a_run_publishes_what_it_learned(site):
    version = site.learn()
    assert site.served() == (version, *expected_weights(site))
    report = models.versions(site.store).current
    assert (report.users, report.items, report.shipped) == (30, 12, ["weights", "factors", "neighbours"])
    assert not site.run("EXISTS", site.keys.lease)


def test_the_last_three_versions_are_kept_and_nothing_else(site):
    made = [site.learn()]
    site.rate(("u3", item, None) for item in list(site.ratings["u3"]))
    made += [site.learn() for _ in range(5)]
    assert site.kept == made[-3:] and site.lasting_versions() == set(made[-3:])
    assert site.run("HLEN", site.keys.models) == 5
    assert site.weight_tags() == set(map(models.tag, made[-4:])) and "u3" not in site.fields()
    assert models.load(site.store, made[0]) is None


def test_a_learner_killed_at_any_step_leaves_one_whole_version(site):
    site.learn(sweeps=1)
    before, outcomes = site.served(), set()
    for last_trip in itertools.count():
        trips = itertools.count()

        def before_call(commands, last_trip=last_trip, trips=trips):
            if next(trips) >= last_trip:
                raise Killed

        with suppress(Killed):
            site.learn(before_call)
            break
        outcomes.add(published := site.current != before[0])
        assert site.served() == ((site.current, *expected_weights(site)) if published else before)
        assert site.lasting_versions() == set(site.kept)
        assert site.run("TTL", site.keys.lease) != -1
        assert max(map(len, site.fields().values())) <= 4 * models.WEIGHT_ENTRY.size
        site.run("DEL", site.keys.lease)
        before = site.served()
    assert outcomes == {False, True}
    assert site.weight_tags() == set(map(models.tag, site.kept))


def test_a_learner_overtaken_at_any_step_spoils_nothing(site):
    winners = []

    def overtake():
        site.run("DEL", site.keys.lease)
        site.learn(sweeps=1)
        winners.append(site.served())

    outcomes = set()
    for version in each_trip(site, overtake, [Overtaken]):
        outcomes.add(version is None)
        winner = winners[-1]
        assert site.weights(winner[0]) == winner[1]
        assert site.served() == winner or site.served() == (version, *expected_weights(site))
        assert site.lasting_versions() == set(site.kept)
    assert outcomes == {False, True}


def test_a_late_fence_from_an_overtaken_learner_never_gives_half_a_model(site):
    def fence():
        site.run("SET", site.shards[-1].fence, "late 0", "EX", 60)

    site.learn()
    versions = []
    for version in each_trip(site, fence, [Unavailable]):
        assert site.served()[1:] == expected_weights(site)
        versions.append(version)
    assert sum(version is None for version in versions) < 8


def test_weights_lost_in_a_failover_are_written_again_or_not_published(site):
    shard, saved = site.shards[-1], []

    def lose_a_write(commands):
        if commands[0][0] == "EVALSHA" and shard.weights in commands[0]:
            saved.append([(key, site.run("DUMP", key)) for key in (shard.weights, shard.fence)])
            if len(saved) == 2:
                for key, dump in saved[0]:
                    site.run("RESTORE", key, 0, dump, "REPLACE")

    site.learn(sweeps=1)
    assert site.learn(lose_a_write) == site.current and len(saved) > 2
    assert site.served()[1:] == expected_weights(site)


def test_expired_pieces_are_not_published(site):
    before = site.learn()

    def expire(commands):
        if commands[0][-3:-1] == (installing.PIECE_SECONDS, 1):
            site.run("DEL", commands[0][4])

    with pytest.raises(Unavailable, match="lost part"):
        site.learn(expire)
    assert site.kept == [before] and site.lasting_versions() == {before}


def test_racing_learners_take_turns(site):
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda _: site.learn(), range(3)))
    assert sorted(site.kept) == sorted(made)
    assert all(site.weights(version) == expected_weights(site)[0] for version in made)


def test_a_lease_lasts_while_it_is_renewed_and_runs_out_when_not(site):
    dead, living = Lease(site.store, seconds=0.2), Lease(site.store, seconds=1)
    assert dead.take()
    eventually(living.take)
    with pytest.raises(Overtaken):
        dead.confirm()
    with living:
        site.run("PERSIST", site.keys.lease)
        eventually(lambda: site.run("PTTL", site.keys.lease) > 0)
        assert not Lease(site.store).take()
    assert Lease(site.store).take()


def test_a_user_forgotten_at_any_step_has_no_weight(site):
    def restore():
        site.rate([("leaver", "i1", 4), ("leaver", "i2", 4)])
        site.learn()
        assert "leaver" in site.fields()

    restore()
    for version in each_trip(site, lambda: site.forget("leaver")):
        assert "leaver" not in site.fields() and len(site.weights(version)) == 30
        restore()


def test_a_rollback_brings_back_the_old_weights_but_no_forgotten_user(site):
    site.learn(sweeps=1)
    first = site.served()
    site.learn()
    site.forget("u7")
    del first[1]["u7"]
    assert installing.rollback(site.store) == first[0]
    assert site.served() == first


def test_a_rollback_holds_until_it_is_resumed(site):
    first, second, _ = (site.learn() for _ in range(3))
    assert [installing.rollback(site.store) for _ in range(2)] == [second, first]
    with pytest.raises(Refused, match="No earlier version"):
        installing.rollback(site.store)
    with pytest.raises(Held, match="--resume"):
        site.learn()
    assert site.current == first
    assert installing.resume(site.store) and not installing.resume(site.store)
    fourth = site.learn()
    assert site.kept == [first, fourth] and site.lasting_versions() == {first, fourth}


@pytest.mark.parametrize("resumed_at_once", [False, True])
def test_a_rollback_at_any_step_of_a_run_wins(site, resumed_at_once):
    seen = []

    def roll_back():
        had_turn = site.run("EXISTS", site.keys.lease)
        installing.rollback(site.store)
        seen.append((had_turn, site.served()))
        if resumed_at_once:
            installing.resume(site.store)

    site.learn(sweeps=1), site.learn(sweeps=2)
    for _ in each_trip(site, roll_back, [Held, Overtaken]):
        had_turn, served = seen[-1]
        if had_turn or not resumed_at_once:
            assert site.served() == served
        installing.resume(site.store)
        site.learn(sweeps=len(seen))


def test_diverged_weights_leave_the_last_good_ones_in_service(site):
    good = site.learn()
    _, users, items = site.served()
    site.forget("u7")
    del users["u7"]
    site.rate([("newcomer", "new item", 3)])
    for _ in range(5):
        before, version = site.current, site.learn(gamma=100)
        assert site.served() == (version, users, [*items, 0.5])
        report = models.versions(site.store).current
        assert report.shipped == ["factors", "neighbours"] and report.parts["weights"].kept_from == before
    assert good not in site.kept


def test_a_run_with_no_good_part_publishes_nothing(site):
    site.learn()
    before = site.served()
    with pytest.raises(NothingToShip, match=r"diverged.*--gamma"):
        site.learn(gamma=100, weights_only=True)
    assert site.served() == before and not site.run("EXISTS", site.keys.lease)


def test_a_learner_waits_for_a_rebuild_unless_no_consumer_could_end_it(site):
    rebuild, looks = site.shards[-1].rebuild, itertools.count()
    site.run("HSET", rebuild, 0, 10**6)
    with pytest.raises(Unavailable, match="rfrec consume"):
        site.learn()

    def finish_rebuild_later(commands):
        presence.beat(site.store, "consumer", "token")
        if ("EXISTS", rebuild) in commands and next(looks) == 2:
            assert not site.run("EXISTS", site.keys.lease)
            site.run("DEL", rebuild)

    assert site.learn(finish_rebuild_later) == site.current
    assert next(looks) > 2


def test_a_rebuild_that_starts_while_fitting_stops_the_publishing(site):
    def start_rebuild(commands):
        if commands[0][0] == "SET":
            site.run("HSET", site.shards[-1].rebuild, 0, 10**6)

    with pytest.raises(Unavailable, match="rebuilding"):
        site.learn(start_rebuild)
    assert site.current is None
