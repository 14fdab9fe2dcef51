import click

from rfrec.settings import Settings
from rfrec_cli.options import KAFKA, REDIS, SERVICE, with_settings


@click.command()
@click.option(
    "--accept-loss",
    is_flag=True,
    help="Go on although the topic was recreated or has dropped unapplied records.",
)
@with_settings(*KAFKA, *REDIS, "scale", "shards", *SERVICE)
def consume(settings: Settings, accept_loss: bool) -> None:
    """Apply events from Kafka to Redis. Run more to scale.

    \b
    Example:
      rfrec consume --scale 0.5:5:0.5 --metrics 127.0.0.1:9100
    """
    import gc

    from rfrec.service.monitor import stop_on_signals

    stop = stop_on_signals()
    from rfrec_consumer.consumer import Consumer

    gc.freeze()  # Collections need not rescan what the imports made.
    Consumer(settings, stop, accept_loss=accept_loss).run()
