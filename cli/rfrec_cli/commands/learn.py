"""`rfrec learn`."""

from __future__ import annotations

from contextlib import closing
from typing import TYPE_CHECKING

import click

from rfrec.errors import BadRequest
from rfrec.learning.options import Options, usable_cores
from rfrec.pacing import run_as_batch_work
from rfrec.settings import Settings, variable
from rfrec_cli.options import REDIS, SERVICE, json_option, with_settings
from rfrec_cli.output import note, print_json, print_table
from rfrec_cli.periods import period_seconds

if TYPE_CHECKING:
    from rfrec.learning.report import Report
    from rfrec.store.store import Store


@click.command()
@click.option("--every", metavar="PERIOD", help="Keep running, and learn on this period: 30s, 10m, 2h or 1d.")
@click.option("--rollback", is_flag=True, help="Return to the version before, and hold it until --resume.")
@click.option("--resume", is_flag=True, help="End the hold of a rollback, so that learners go on.")
@click.option(
    "--force", is_flag=True, help="Learn even if no event or option has changed since the last run."
)
@click.option(
    "--weights-only",
    is_flag=True,
    envvar=variable("weights_only"),
    show_envvar=True,
    help="Learn the paper's weights alone, and nothing for lists or for latent.",
)
@click.option(
    "--sweeps",
    default=Options.sweeps,
    envvar=variable("sweeps"),
    show_default=True,
    show_envvar=True,
    help="Passes of the weights' gradient descent.",
)
@click.option(
    "--gamma",
    default=Options.gamma,
    envvar=variable("gamma"),
    show_default=True,
    show_envvar=True,
    help="Its step size.",
)
@click.option(
    "--lambda",
    "lambda_",
    default=Options.lambda_,
    envvar=variable("lambda"),
    show_default=True,
    show_envvar=True,
    help="Its regularisation.",
)
@click.option(
    "--threads",
    type=int,
    default=usable_cores,
    envvar=variable("threads"),
    show_default="the cores that this process may use",
    show_envvar=True,
    help="Any number gives the same model.",
)
@json_option
@with_settings(*REDIS, *SERVICE)
def learn(
    settings: Settings,
    every: str | None,
    rollback: bool,
    resume: bool,
    force: bool,
    weights_only: bool,
    sweeps: int,
    gamma: float,
    lambda_: float,
    threads: int,
    as_json: bool,
) -> None:
    """Learn a model from the stored ratings and actions, once or on a period.

    A run first scores the model in service on the events that came after it; `rfrec status` shows how it
    did. Each new part is then scored on held-out events, and left out if it is worse than having none. New
    events count at once without a run, and with none a run does nothing.

    \b
    Examples:
      rfrec learn
      rfrec learn --every 10m
      rfrec learn --rollback
    """
    if (every is not None) + rollback + resume + force > 1:
        raise BadRequest("Give only one of --every, --rollback, --resume and --force.")
    if every is not None and as_json:
        raise BadRequest("--every prints no result. For a log in JSON, use --log-format json.")
    options = Options(sweeps, gamma, lambda_, weights_only, threads=threads)
    period = None if every is None else period_seconds(every)

    run_as_batch_work()
    from rfrec.store.store import Store

    with closing(Store(settings)) as store:
        if rollback or resume:
            _move_hold(store, rollback, as_json)
        elif period is not None:
            from rfrec_worker import periodic

            periodic.run(store, options, period)
        else:
            _learn_once(store, options, force, as_json)


def _learn_once(store: Store, options: Options, force: bool, as_json: bool) -> None:
    from rfrec_worker.learner import UpToDate, learn_once

    try:
        report = learn_once(store, options, only_if_changed=not force)
    except UpToDate as unchanged:
        note(f"{unchanged} To learn anyway, add --force.")
        report = unchanged.report
    (print_json if as_json else _print_report)(report)


def _move_hold(store: Store, rollback: bool, as_json: bool) -> None:
    from rfrec.store import models
    from rfrec.store.models import installing

    store.require_meta()
    if rollback:
        message = f"Model {installing.rollback(store)} is in service, and stays until `rfrec learn --resume`."
    elif installing.resume(store):
        message = "Learners may install models again."
    else:
        message = "No rollback was holding the learners."
    if as_json:
        versions = models.versions(store)
        print_json({"version": versions.current and versions.current.version, "held": versions.held})
    else:
        click.echo(message)


def _print_report(report: Report) -> None:
    def figure(score: float | None) -> str:
        return "-" if score is None else f"{score:.4f}"

    click.echo(
        f"Model {report.version} is in service. It was learned in {report.seconds:.1f} s from "
        f"{report.events} by {report.users:,} users of {report.items:,} items."
    )
    rows = [
        (part, each.metric, figure(each.score), figure(each.baseline), each.stand_in, each.outcome)
        for part, each in report.parts.items()
    ]
    print_table(rows, ("part", "metric", "held out", "baseline", "stand-in", "outcome"))
