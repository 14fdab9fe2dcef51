import json
import os
import signal
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from rfrec.serving.recommender import Recommender
from rfrec.store import models
from rfrec.store.keys import Keys
from rfrec.store.models import installing
from rfrec.store.redis.connection import Connection
from rfrec_cli.main import main
from rfrec_cli.stack.ports import free_port
from rfrec_cli.stack.redis_server import RedisServer
from testbed.commands import Services, run_rfrec
from testbed.filling import Filler
from testbed.polling import eventually
from tests.learning.samples import TABLE_ONE_TRIPLES, tasteful
from tests.learning.stores import Site


@pytest.fixture(autouse=True)
def usual_priority(monkeypatch):
    """Some tests call the command in this process, which could never raise its priority again."""
    monkeypatch.setattr("rfrec_cli.commands.learn.run_as_batch_work", lambda: None)


@pytest.fixture
def site(redis_settings):
    with closing(Site(redis_settings)) as filled:
        yield filled


@pytest.fixture
def learn(redis_settings):
    return partial(run_rfrec, "learn", settings=redis_settings)


@pytest.fixture
def start(redis_settings, tmp_path):
    with Services(tmp_path / "services", redis_settings) as services:
        yield partial(services, "learn")


def readiness(port):
    try:
        return urlopen(f"http://127.0.0.1:{port}/readyz").read().decode()
    except HTTPError as error:
        return error.read().decode()
    except URLError:
        return ""


def metrics(port):
    families = text_string_to_metric_families(urlopen(f"http://127.0.0.1:{port}/metrics").read().decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_learning_table_one_changes_the_served_prediction(redis_settings, learn):
    Filler(redis_settings).rate(TABLE_ONE_TRIPLES)
    with Recommender(redis_settings) as recommender:
        assert round(recommender.predict("Alice", "I3").rating, 6) == 2.722727
        assert "from 20 ratings by 6 users of 5 items" in learn().stdout
        assert round(recommender.predict("Alice", "I3").rating, 6) == 2.617785


def test_options_come_from_flags_and_the_environment(site, learn):
    site.learn(sweeps=3, gamma=0.01, lambda_=0.1)
    expected = site.served()[1:]
    environment = {"RFREC_WEIGHTS_ONLY": "1", "RFREC_SWEEPS": "3", "RFREC_GAMMA": "9"}
    report = json.loads(learn("--json", "--gamma", 0.01, "--lambda", 0.1, env=environment).stdout)
    assert site.served() == (report["version"], *expected)
    assert list(report["parts"]) == ["weights"] and models.load(site.store, site.current).factors is None


def test_a_run_happens_only_if_an_event_an_option_or_the_stored_model_has_changed(site):
    def learns(*flags):
        before = site.current
        result = CliRunner().invoke(main, ["learn", "--json", *flags], env=site.settings.environment())
        assert json.loads(result.stdout)["version"] == site.current
        assert ("--force" in result.stderr) == (site.current == before)
        return site.current != before

    assert [learns(), learns(), learns("--force"), learns("--sweeps", "3"), learns()] == [1, 0, 1, 1, 1]
    for change in (
        lambda: site.rate([("u1", "new", 4)]),
        lambda: site.forget("u2"),
        lambda: site.run("DEL", site.keys.model + site.current),
        lambda: site.run("DEL", site.shards[0].weights),
        lambda: models.discard(site.store),
    ):
        change()
        assert [learns(), learns()] == [True, False]


def test_rollback_and_resume(site, learn):
    first, _ = site.learn(), site.learn()
    assert json.loads(learn("--rollback", "--json").stdout) == {"version": first, "held": True}
    refused = learn(check=False)
    assert refused.returncode == 1 and "--resume" in refused.stderr
    assert json.loads(learn("--resume", "--json").stdout) == {"version": first, "held": False}


def test_an_empty_or_missing_store_is_explained(redis_settings, learn):
    assert "rfrec consume" in learn(check=False).stderr
    Filler(redis_settings)
    result = learn(check=False)
    assert result.returncode == 1 and "rfrec publish" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((["--every", period], "not a period") for period in ("0", "soon", "-5m", "", "nan", "10 m", "1m5")),
        (["--rollback", "--resume"], "only one"),
        (["--every", "1m", "--json"], "--log-format"),
        (["--gamma", "inf"], "gamma"),
        (["--threads", "0"], "threads"),
    ],
)
def test_bad_arguments_are_refused(redis_settings, arguments, message):
    result = CliRunner().invoke(main, ["learn", *arguments], env=redis_settings.environment())
    assert result.exit_code == 1 and message in result.output


def test_periodic_learners_go_on_after_a_kill_and_obey_a_rollback(site, start):
    site.rate(tasteful())
    port = free_port()
    doomed = start("--every", "0.01s")
    eventually(lambda: site.current)
    survivor = start("--every", "0.2s", "--metrics", f"127.0.0.1:{port}")

    def frozen_with_the_lease():
        site.rate([("u1", "i1", 4)])
        doomed.send(signal.SIGCONT)
        eventually(lambda: site.run("EXISTS", site.keys.lease), interval=0.001)
        doomed.send(signal.SIGSTOP)
        return site.run("EXISTS", site.keys.lease)

    eventually(frozen_with_the_lease)
    doomed.kill()
    site.run("PEXPIRE", site.keys.lease, 300)
    site.rate([("u1", "i1", 3)])
    survivor.wait_for("Installed model")
    eventually(lambda: metrics(port)["rfrec_learner_runs_total", "unchanged"])

    held = installing.rollback(site.store)
    eventually(lambda: metrics(port)["rfrec_learner_held",])
    assert site.current == held
    found = metrics(port)
    assert (
        found["rfrec_learner_runs_total", "published"] >= 1 and found["rfrec_learner_model_age_seconds",] > 0
    )
    score = models.versions(site.store).current.parts["factors"].score
    assert found["rfrec_learner_held_out_score", "factors"] == score

    installing.resume(site.store)
    eventually(lambda: site.current != held)
    site.rate([("u1", "i1", 2)])
    eventually(lambda: site.run("EXISTS", site.keys.lease), interval=0.001)
    assert survivor.stop() == 0 and "Traceback" not in survivor.output
    assert not site.run("EXISTS", site.keys.lease) and site.lasting_versions() == set(site.kept)


def test_a_periodic_learner_waits_out_an_outage_and_replaces_a_lost_model(redis_settings, start, tmp_path):
    port = free_port()
    with RedisServer(tmp_path / "redis") as server:
        settings = replace(redis_settings, redis=server.url)
        with closing(Site(settings)) as site:
            learner = start("--every", "1d", "--metrics", f"127.0.0.1:{port}", settings=settings)
            learner.wait_for("Installed model")
            assert sys.platform != "linux" or os.sched_getscheduler(learner.pid) == os.SCHED_BATCH
            assert os.getpriority(os.PRIO_PROCESS, learner.pid) > os.getpriority(os.PRIO_PROCESS, 0)
        server.kill()
        eventually(lambda: "Cannot reach" in readiness(port))

    with RedisServer(tmp_path / "empty", server.port):
        eventually(lambda: readiness(port) == "ok\n")
        rebuild = Keys(settings.prefix).first.rebuild
        with closing(Connection(settings)) as connection:
            connection.run("HSET", rebuild, 0, 10**6)
        with closing(Site(settings)) as site:
            eventually(lambda: "rebuilding" in readiness(port))
            assert site.current is None
            site.run("DEL", rebuild)
            eventually(lambda: site.current)
        assert learner.output.count("Cannot reach") == 1
