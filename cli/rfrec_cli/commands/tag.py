import click

from rfrec.files.options import FileOptions
from rfrec.settings import Settings
from rfrec_cli.arguments import DashedArguments
from rfrec_cli.file_options import separator_option, table_options
from rfrec_cli.options import KAFKA, REDIS, event_options, json_option, with_settings
from rfrec_cli.output import print_json


@click.command(cls=DashedArguments)
@click.argument("item", required=False)
@click.argument("tags", nargs=-1)
@click.option("--file", metavar="FILE", help="A catalogue of items and their tags, or - for standard input.")
@separator_option
@event_options
@json_option
@table_options
@with_settings(*KAFKA, *REDIS, "scale")
def tag(
    settings: Settings,
    reading: FileOptions,
    item: str | None,
    tags: tuple[str, ...],
    file: str | None,
    timestamp: str | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Replace an item's tags, or those of every item in a file. With no tags, it clears them.

    The groups of tags that `rfrec describe` sets stay as they are.

    \b
    Examples:
      rfrec tag I3 fantasy in-stock
      rfrec tag --file movies.csv --wait
    """
    if file is not None and item is None:
        from rfrec_cli.publishing import publish_catalogue

        items, skipped = publish_catalogue(file, "tag", settings, reading, timestamp=timestamp, wait=wait)
    elif item is not None and file is None:
        from rfrec.client.client import Client

        with Client(settings) as client:
            client.tag(item, list(tags), timestamp=timestamp, wait=wait)
        items, skipped = 1, 0
    else:
        raise click.UsageError("Give either an ITEM and its TAGS, or --file.")
    if as_json:
        print_json({"items": items, "skipped": skipped, "applied": wait})
    elif file is not None:
        rest = f", and skipped {skipped:,} rows" if skipped else ""
        click.echo(f"{'Applied' if wait else 'Sent'} the tags of {items:,} item{'s' * (items != 1)}{rest}.")
