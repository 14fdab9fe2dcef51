"""The rights that the manual lists are enough. They are read from the manual itself."""

import json
import re
from dataclasses import replace

import pytest
import redis
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from rfrec.events import Event
from rfrec.settings import Settings
from rfrec.stream.publisher import Publisher
from rfrec.stream.topics import Topics
from rfrec_cli.stack.kafka_server import KafkaServer
from rfrec_cli.stack.redis_server import RedisServer
from testbed.commands import Services, run_rfrec
from testbed.polling import eventually
from tests.bridge.mirroring import as_bytes, change
from tests.faults.brokers import add_listener
from tests.support.deploy import ROOT

MANUAL = (ROOT / "docs/operations.md").read_text()
# Kafka user → the Redis user that goes with it.
USERS = {"consumer": "service", "operator": "service", "bridge": "service", "application": "application"}
SOURCE = "shop.reviews"
LOGINS = " ".join(f'user_{user}="PASSWORD"' for user in USERS)
SECURED = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.login.plain.sasl.jaas.config": (
        f"org.apache.kafka.common.security.plain.PlainLoginModule required {LOGINS};"
    ),
}


def kafka_rights():
    for user, kind, name, operations in re.findall(
        r"\| `(\w+)` \| (Topic|Group) `(.+?)` \| (.+?) \|", MANUAL
    ):
        for operation in re.findall(r"\w+", operations.replace("Configs", "_Configs")):
            resource = ResourcePattern(ResourceType[kind.upper()], name)
            yield ACL(f"User:{user}", "*", ACLOperation[operation.upper()], ACLPermissionType.ALLOW, resource)


@pytest.fixture
def users(tmp_path):
    """User → settings."""
    broker = KafkaServer(tmp_path / "kafka", properties=SECURED)
    address = add_listener(broker, "LOGIN", "SASL_PLAINTEXT")
    with broker, RedisServer(tmp_path / "redis") as store, redis.Redis.from_url(store.url) as owner:
        with Topics(Settings(kafka=broker.address)) as topics:
            topics.ensure_events()
            topics.ensure_rejected()
            topics.ensure(SOURCE, 1, retention_ms=-1)
        admin = KafkaAdminClient(bootstrap_servers=[broker.address])
        assert not admin.create_acls(list(kafka_rights()))["failed"]
        admin.close()
        producer = KafkaProducer(bootstrap_servers=broker.address)
        for number, (user, stars) in enumerate([("dee", 5), ("eve", 2), ("dee", "many")]):
            row = {"id": number, "user_id": user, "item_id": f"i{number}", "stars": stars}
            producer.send(SOURCE, as_bytes(change("c", None, row)), as_bytes({"id": number})).get(30)
        producer.close()
        for line in re.findall(r"^ACL SETUSER .+", MANUAL, re.MULTILINE):
            owner.execute_command(*line.split())
        owner.execute_command("ACL", "SETUSER", "default", "off")
        login = Settings(kafka=address, kafka_security_protocol="SASL_PLAINTEXT", kafka_password="PASSWORD")
        yield {
            user: replace(login, kafka_username=user, redis=f"redis://{name}:PASSWORD@{store.address}")
            for user, name in USERS.items()
        }


def test_each_user_can_do_their_job_with_the_listed_rights(users, tmp_path):
    def run(user, *arguments, **options):
        return run_rfrec(*arguments, settings=users[user], **options)

    with Services(tmp_path / "logs", users["consumer"]) as start:
        consumer = start("consume")
        consumer.wait_for("Consuming")
        start("serve").wait_for("Answering")

        ratings = "user,item,rating\nann,Heat,5\nann,Alien,4\nbob,Heat,4\ncy,Heat,1\n"
        run("application", "publish", "-", "--wait", input=ratings)
        run("application", "tag", "Alien", "space", "--wait")
        run("application", "forget", "cy", "--wait")
        with Publisher(users["application"]) as publisher:
            publisher.send_all([Event("rate", "ann", is_timed=False)], publisher.scale)
        run("operator", "learn", "--weights-only")
        assert "Alien" in run("application", "recommend", "bob", "--tag", "space").stdout

        assert json.loads(run("operator", "status", "--wait", "--json").stdout)["ratings"] == 3
        assert eventually(lambda: "item" in run("operator", "rejects").stdout)
        assert "bob,Heat,4" in run("operator", "export", "-").stdout
        assert "Cannot check" not in run("operator", "check").stdout + consumer.output

        with Services(tmp_path / "bridge", users["bridge"]) as start_bridge:
            bridge = start_bridge("bridge", "--from", SOURCE, "--format", "debezium")
            eventually(lambda: "eve,i1,2" in run("operator", "export", "-").stdout)
            # Erasing rewrites its memory, and deletes the old records.
            run("application", "forget", "eve", "--wait")
            assert bridge.stop() == 0 and "denied" not in bridge.output
        assert json.loads(run("operator", "status", "--wait", "--json").stdout)["rejected"] == 2

        # The rights are in force: these two are not the user's to do.
        assert "denied access" in run("operator", "rate", "ann", "Heat", 1, check=False).stderr
        assert "refused a command" in run("application", "learn", check=False).stderr
