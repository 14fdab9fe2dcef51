"""The commands that publish one event."""

from typing import Any

import click

from rfrec.kinds import ACTIONS
from rfrec.settings import Settings
from rfrec_cli.arguments import DashedArguments
from rfrec_cli.options import KAFKA, REDIS, Command, event_options, with_settings


def event_command(function: Command) -> click.Command:
    """The command for the event that `function` is named after. Its arguments are the event's fields."""
    function = event_options(with_settings(*KAFKA, *REDIS, "scale")(function))
    return click.command(cls=DashedArguments)(function)


def _send(op: str, settings: Settings, **fields: Any) -> None:
    from rfrec.client.client import Client

    with Client(settings) as client:
        getattr(client, op)(**fields)


@event_command
@click.argument("user")
@click.argument("item")
@click.argument("rating")
def rate(**arguments: Any) -> None:
    """Publish one rating. It replaces the user's earlier rating of the item.

    \b
    Example:
      rfrec rate alice I3 4 --wait
    """
    _send("rate", **arguments)


@event_command
@click.argument("user")
@click.argument("item")
def retract(**arguments: Any) -> None:
    """Take back a user's rating of an item.

    \b
    Example:
      rfrec retract alice I3 --wait
    """
    _send("retract", **arguments)


@event_command
@click.argument("user")
@click.argument("item")
@click.argument("action", type=click.Choice(ACTIONS), metavar="ACTION")
@click.option("--undo", is_flag=True, help="Take the action back.")
def act(undo: bool, **arguments: Any) -> None:
    """Publish one action: view, like, cart, buy or dismiss.

    \b
    Examples:
      rfrec act alice I3 cart --wait
      rfrec act alice I3 cart --undo
    """
    _send("undo" if undo else "act", **arguments)


@event_command
@click.argument("user")
def forget(**arguments: Any) -> None:
    """Remove a user's ratings, actions and weight from the store.

    \b
    Example:
      rfrec forget alice --wait
    """
    _send("forget", **arguments)


@event_command
@click.argument("item")
def hide(**arguments: Any) -> None:
    """Keep an item out of every list. It can still be rated and predicted.

    \b
    Example:
      rfrec hide I3 --wait
    """
    _send("hide", **arguments)


@event_command
@click.argument("item")
def show(**arguments: Any) -> None:
    """Let a hidden item into the lists again.

    \b
    Example:
      rfrec show I3 --wait
    """
    _send("show", **arguments)
