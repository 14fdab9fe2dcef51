import random
from collections import defaultdict

import pytest

from rfrec import trend
from rfrec.store import feed as change_feed
from rfrec.store.keys import shard_of
from rfrec.store.reader import StoreReader
from rfrec.store.snapshot import snapshot, trend_epochs
from rfrec.store.snapshot import trend as stored_trend
from rfrec.store.store import Store
from rfrec.store.writing.writer import Moved
from testbed.feeding import batch_of, feed, open_writer
from tests.support.replay import EPOCH, Replay, assert_store_matches, random_events


def rating(user, item, value, time=0):
    return {"user": user, "item": item, "rating": value, "timestamp": EPOCH + time}


def everything(store):
    keys = store.connection.run("KEYS", f"{store.settings.prefix}:*")
    return {key: store.connection.run("DUMP", key) for key in keys}


def test_a_second_owner_of_the_same_batch_writes_nothing(store):
    first, second = open_writer(store), open_writer(store)
    records = {0: [(0, [rating(f"u{number}", "i", 3) for number in range(20)])]}
    first.submit(batch_of(first, records))
    first.finish()
    before = everything(store)

    second.submit(batch_of(second, records))

    with pytest.raises(Moved):
        second.finish()
    assert everything(store) == before


def test_a_writer_with_another_meta_writes_nothing(store):
    writer = open_writer(store)
    store.connection.run_all([("DEL", shard.meta) for shard in store.shard_keys(writer.meta)])

    writer.submit(batch_of(writer, {0: [(0, rating("u", "i", 3))]}))

    with pytest.raises(Moved):
        writer.finish()
    assert everything(store) == {}


def test_ids_with_braces_colons_and_any_script_stay_apart(store):
    ids = ["007", "7", "{0}", "a:b", "a", "}{", "two words", "日本語", "\0", "*", "\r\nDEL x", "é" * 128]
    events = [
        rating(user, item, 1 + (row + column) % 5)
        for row, user in enumerate(ids)
        for column, item in enumerate(ids)
    ]
    replay = Replay()
    for event in events:
        replay.add(event)

    feed(store, events)

    assert_store_matches(store, replay)


def test_after_forget_only_the_marker_mentions_the_user(store):
    user = "erased-person"
    feed(
        store,
        [rating(user, f"i{number}", 1 + number % 5) for number in range(7000)] + [rating("other", "i1", 2)],
    )
    feed(store, [{"op": "retract", "user": user, "item": "never rated", "timestamp": EPOCH}])
    shard = store.shard_keys(store.require_meta())[shard_of(user, store.settings.shards)]
    store.connection.run("HSET", shard.weights, user, "a weight")
    assert store.connection.run("ZCARD", shard.recency) == 7000

    feed(store, [{"op": "forget", "user": user, "timestamp": EPOCH}, rating(user, "late", 5, time=-1)])

    mentions = [key for key, dump in everything(store).items() if user.encode() in key + dump]
    assert mentions == [shard.forgotten.encode()]
    assert store.connection.run("EXISTS", shard.recency) == 0
    assert (snapshot(store).interactions.ratings.user_ids, snapshot(store).interactions.ratings.item_ids) == (
        ["other"],
        ["i1"],
    )


def test_a_forget_that_redis_lost_halfway_is_not_passed(store):
    feed(store, [rating("u", "i", 3)])
    before = everything(store)
    writer = open_writer(store)
    really_send = store.connection.send

    def lose_writes_after_the_marker(commands, **options):
        if commands[0][0] == "HSCAN":
            store.connection.send = really_send
            store.connection.run_all([("DEL", key) for key in everything(store)])
            store.connection.run_all([("RESTORE", key, 0, dump) for key, dump in before.items()])
        return really_send(commands, **options)

    store.connection.send = lose_writes_after_the_marker
    with pytest.raises(Moved):
        writer.submit(batch_of(writer, {0: [(1, {"op": "forget", "user": "u", "timestamp": EPOCH})]}))
        writer.finish()

    assert open_writer(store).offsets() == {0: 1}


def test_the_tally_tells_stale_and_rejected_events_from_applied_ones(store):
    feed(store, [rating("u", "i", 3, time=10)])

    tally = feed(store, [rating("u", "i", 4, time=5), rating("u", "j", 4), rating("u", "k", 9)])

    assert tally == (3, 1, 1)


def test_the_feed_states_new_counts_and_stays_bounded(redis_settings):
    store = Store(redis_settings)
    for round_number in range(70):
        feed(store, [rating("u", f"i{n}", 1 + round_number % 2, time=round_number) for n in range(1000)])

    entries = store.connection.run("XRANGE", store.keys.first.feed, "-", "+")
    changes = [change_feed.decode(fields[3]) for _, fields in entries]
    assert 65_536 <= sum(one.size for one in changes) <= 75_000
    counts = [part for one in changes for part in one.counts]
    latest = [counts[at + 1 : at + 3] for at, part in enumerate(counts) if part == "i0"][-2:]
    assert sorted(latest) == [[0, 0], [1, 1]]


def test_calls_are_smaller_while_they_bring_new_ids(redis_settings):
    store = Store(redis_settings)
    writer = open_writer(store)

    def calls(offset, user):
        before = store.connection.run("XLEN", store.keys.first.feed)
        events = [rating(f"{user}{n}", "i", 1 + offset % 5, time=offset) for n in range(3000)]
        writer.submit(batch_of(writer, {0: [(offset, events)]}))
        writer.finish()
        return store.connection.run("XLEN", store.keys.first.feed) - before

    first, _, known, _, new = (calls(*turn) for turn in enumerate("aaabc"))

    assert first == new >= 2 * known


def feed_bytes(store):
    entries = store.connection.run("XRANGE", store.keys.first.feed, "-", "+")
    return sum(len(fields[3]) for _, fields in entries)


def test_unchanged_tags_add_nothing_to_the_feed_and_changed_ones_stay_within_its_bytes(redis_settings):
    store = Store(redis_settings)

    def tag_all(version):
        tags = [f"{version}-{number:0250}" for number in range(100)]
        feed(store, [{"op": "tag", "item": item, "tags": tags} for item in range(30)])

    tag_all(0)
    once = feed_bytes(store)
    tag_all(0)
    assert feed_bytes(store) == once > 750_000
    for version in range(1, 12):
        tag_all(version)
    assert feed_bytes(store) < 32 * 65_536 + 2 * once


def test_the_feed_leads_to_the_stored_trend(store):
    rng, tables = random.Random(0), defaultdict(dict)
    events = list(random_events(rng, 600, moments=10**10))
    for first in range(0, len(events), 20):
        feed(store, events[first : first + 20])

    assert len(store.keys.first.trend) == trend.SLOTS
    for shard in store.shard_keys(store.require_meta()):
        epochs = [-1] * trend.SLOTS
        tables.clear()
        for _, fields in store.connection.run("XRANGE", shard.feed, "-", "+"):
            changes = change_feed.decode(fields[3])
            for slot, epoch in enumerate(changes.epochs):
                if epoch != epochs[slot]:
                    epochs[slot], tables[slot] = epoch, {}
            for slot, items, sums in changes.trend_sums():
                tables[slot] |= zip(items, sums, strict=True)
        followed = {(slot, item): total for slot in tables for item, total in tables[slot].items() if total}
        assert epochs == trend_epochs(store, shard)[0]
        assert followed == {
            (slot, item): total
            for slot, *page in stored_trend(store, shard)
            for item, total in zip(*page, strict=True)
        }


def test_a_long_history_gives_its_latest_ratings_beside_its_latest_actions(redis_settings):
    store = Store(redis_settings)
    views = [{"op": "view", "user": "u", "item": n, "timestamp": EPOCH + 10 + n} for n in range(3500)]
    feed(store, [rating("u", "old", 2), *views])
    reader = StoreReader(store)

    items, kinds, _, is_partial = reader.read(reader.meta, histories=["u"]).histories["u"]

    assert is_partial
    assert dict(zip(items, kinds.tolist(), strict=True)) == {"old": 1} | {
        str(n): 101 for n in range(2500, 3500)
    }
    assert reader.has_met(reader.meta, "u", ["old", "7", "3500"]).tolist() == [True, True, False]
