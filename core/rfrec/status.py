"""The store in a few figures."""

import msgspec

from rfrec.learning.report import LiveScore, drop
from rfrec.store import models, presence
from rfrec.store.meta import Meta
from rfrec.store.models import live_scores
from rfrec.store.positions import applied_offsets
from rfrec.store.snapshot import members
from rfrec.store.store import Store
from rfrec.stream.catching_up import Report, lag, wait_for_offsets, wait_for_pruning, wait_for_store


class Status(msgspec.Struct):
    ratings: int
    actions: int
    users: int
    """Those with a rating or an action, and likewise for `items`."""
    items: int | None
    rejected: int
    events: int
    """Events applied so far, of every kind."""
    lag: int | None
    """Records that Kafka has and the store lacks."""
    model: str | None
    held: bool
    """Whether a rollback keeps learners from installing a model."""
    rebuilding: bool
    stalled: str | None
    """Why a consumer that is running cannot work."""
    scale: str
    shards: int
    consumers: int
    workers: int
    live: list[LiveScore]
    """How each model did on the events that came after it, oldest first."""
    live_warning: str | None


def store_status(store: Store, meta: Meta, *, count_items: bool = True) -> Status:
    """What Redis alone can tell. The lag goes by the ends that a consumer last heard, or else is None.

    With several shards, counting the items reads all their ids; `count_items=False` then gives None.
    """
    shards, run_all = store.shard_keys(meta), store.connection.run_all
    totals = run_all(
        [("HMGET", shard.totals, "ratings", "actions", "rejected", "events") for shard in shards]
    )
    ratings, actions, rejected, events = (
        sum(int(count or 0) for count in column) for column in zip(*totals, strict=True)
    )
    flat_ends, (model, held), items, by_bridges = run_all(
        [
            ("HGETALL", store.keys.ends),
            ("HMGET", store.keys.models, models.POINTER, "held"),
            ("SCARD", shards[0].items),
            ("GET", store.keys.bridge_rejected),
        ]
    )
    ends = dict(zip(map(int, flat_ends[::2]), map(int, flat_ends[1::2]), strict=True))
    if len(shards) > 1:
        items = len(set().union(*(members(store, shard.items) for shard in shards))) if count_items else None
    live = live_scores.read(store)
    return Status(
        live=live,
        live_warning=drop(live),
        ratings=ratings,
        actions=actions,
        held=held is not None,
        stalled=presence.stall(store),
        users=sum(run_all([("SCARD", shard.users) for shard in shards])),
        items=items,
        rejected=rejected + int(by_bridges or 0),
        events=events,
        lag=lag(ends, applied_offsets(store, meta)) if ends else None,
        model=model and model.decode(),
        rebuilding=store.is_rebuilding(meta),
        scale=str(meta.scale),
        shards=meta.shards,
        consumers=presence.alive(store, "consumer"),
        workers=presence.alive(store, "worker"),
    )


def status(store: Store, *, wait: bool = False, progress: Report | None = None) -> Status:
    """With the lag as Kafka knows it. `wait` first lets the store catch up with what Kafka has now."""
    # Imported here so that a worker, which shows `store_status`, loads no Kafka client.
    from rfrec.stream.opening import committed_progress, furthest, recreated, require_same_topic
    from rfrec.stream.topics import Topics

    store.read_meta()
    with Topics(store.settings) as topics:
        if wait:
            wait_for_store(store)
        if stored := store.read_meta():
            require_same_topic(store, stored)
        topic = topics.require(store.settings.topic)
        memories = committed_progress(topics)
        ends = topics.end_offsets(topic)
    # After a flush, and until a consumer notices, only Kafka knows what the store was.
    meta = stored or (memories[0].meta if memories else store.require_meta())
    if not topic.could_be(meta.topic_id):
        raise recreated(topic)
    if wait:
        wait_for_offsets(store, ends, progress)
        wait_for_pruning(store)
    applied = applied_offsets(store, meta)
    found = store_status(store, meta)
    found.lag = lag(ends, applied)
    reached = {
        partition: min(offset, ends.get(partition, 0))
        for partition, offset in furthest(memories, topic.id).items()
    }
    found.rebuilding |= lag(reached, applied) > 0
    return found
