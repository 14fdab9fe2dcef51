import click

from rfrec.columns import tag_list
from rfrec.files.options import FileOptions
from rfrec.settings import Settings
from rfrec_cli.arguments import DashedArguments
from rfrec_cli.file_options import separator_option, table_options
from rfrec_cli.options import KAFKA, REDIS, event_options, json_option, with_settings
from rfrec_cli.output import print_json


@click.command(cls=DashedArguments)
@click.argument("item", required=False)
@click.option("--title", metavar="TEXT", help="The item's title. An empty one clears it.")
@click.option(
    "--group",
    "own_groups",
    metavar="NAME=TAG|TAG",
    multiple=True,
    help="Replace one group of the item's tags. With no tags, clear it. May be repeated.",
)
@click.option("--file", metavar="FILE", help="A catalogue of items, or - for standard input.")
@click.option(
    "--groups",
    metavar="[NAME=]COLUMN,...",
    help="The file's columns that hold tags [those called genres, categories, tags and the like].",
)
@separator_option
@event_options
@json_option
@table_options
@with_settings(*KAFKA, *REDIS, "scale")
def describe(
    settings: Settings,
    reading: FileOptions,
    item: str | None,
    title: str | None,
    own_groups: tuple[str, ...],
    file: str | None,
    timestamp: str | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Set the title or groups of tags of an item, or of every item in a file. What is not named stays.

    \b
    Examples:
      rfrec describe I3 --title "The Lost Valley" --group genre=fantasy --group genre=adventure
      rfrec describe I3 --group stock=in-stock
      rfrec describe --file movies.csv --wait
    """
    is_described = title is not None or bool(own_groups)
    if file is not None and item is None and not is_described:
        from rfrec_cli.publishing import publish_catalogue

        items, skipped = publish_catalogue(
            file, "describe", settings, reading, timestamp=timestamp, wait=wait
        )
    elif item is not None and file is None and is_described and reading.groups is None:
        from rfrec.client.client import Client

        groups: dict[str, list[str]] = {}
        for name, equals, tags in (entry.partition("=") for entry in own_groups):
            if not equals:
                raise click.UsageError(f"--group {name!r} has no '='. Write it as in genre=drama.")
            groups.setdefault(name, []).extend(tag_list(tags, reading.tag_separator))
        with Client(settings) as client:
            client.describe(item, title=title, groups=groups, timestamp=timestamp, wait=wait)
        items, skipped = 1, 0
    else:
        raise click.UsageError("Give either an ITEM with --title or --group, or --file.")
    if as_json:
        print_json({"items": items, "skipped": skipped, "applied": wait})
    elif file is not None:
        rest = f", and skipped {skipped:,} rows" if skipped else ""
        click.echo(
            f"{'Applied' if wait else 'Sent'} the descriptions of {items:,} item{'s' * (items != 1)}{rest}."
        )
