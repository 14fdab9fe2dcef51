"""The flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from rfrec.service.logs import configure
from rfrec.settings import Settings, variable

Command = Callable[..., Any]

# Setting → its placeholder and help. Passwords have no flag, because other users can read a command line.
FLAGS = {
    "kafka": ("HOST:PORT", "Bootstrap servers"),
    "kafka_security_protocol": ("NAME", "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
    "kafka_sasl_mechanism": ("NAME", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"),
    "kafka_username": ("NAME", "SASL user, or OAuth client id"),
    "kafka_oauth_url": ("URL", "Token endpoint for OAUTHBEARER"),
    "kafka_oauth_scope": ("TEXT", "Scope to ask for"),
    "kafka_oauth_extensions": ("NAME=VALUE,...", "SASL extensions to send with the token"),
    "kafka_aws_region": ("NAME", "Region of the cluster, for AWS_MSK_IAM"),
    "kafka_compression": ("NAME", "lz4, zstd, gzip, snappy or none"),
    "kafka_ca_file": ("FILE", "Authority that signed the brokers' certificates"),
    "kafka_cert_file": ("FILE", "Client certificate"),
    "kafka_key_file": ("FILE", "Client key"),
    "redis": ("URL", "redis://, rediss://, redis+cluster:// or redis+sentinel://"),
    "redis_ca_file": ("FILE", "Authority that signed the servers' certificates"),
    "redis_cert_file": ("FILE", "Client certificate"),
    "redis_key_file": ("FILE", "Client key"),
    "topic": ("NAME", "Topic of events"),
    "prefix": ("NAME", "Starts every Redis key, and names the consumer group"),
    "scale": ("LOW:HIGH[:STEP]", "Rating scale, if not the store's"),
    "shards": ("N", "Shards of a new store"),
    "metrics": ("HOST:PORT", "Serve /metrics, /healthz and /readyz here"),
    "log_format": ("text|json", "Form of the log"),
}
REDIS = (*(name for name in FLAGS if name.startswith("redis")), "prefix")
KAFKA = (*(name for name in FLAGS if name.startswith("kafka")), "topic")
SERVICE = ("metrics", "log_format")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def event_options(command: Command) -> Command:
    click.option("--wait", is_flag=True, help="Return once a consumer has applied it.")(command)
    when = "When it happened, in Unix time or ISO 8601 [now]."
    return click.option("--timestamp", metavar="TIME", help=when)(command)


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Add these settings' flags, and call the command with `settings`. Put it last among the decorators."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> Any:
            settings = Settings.load(**{name: arguments.pop(name) for name in names})
            configure(settings)
            return command(settings=settings, **arguments)

        for name in reversed(names):
            metavar, meaning = FLAGS[name]
            default = getattr(Settings, name)
            source = variable(name) if default is None else f"{variable(name)}, or {default}"
            click.option(f"--{name.replace('_', '-')}", name, metavar=metavar, help=f"{meaning} [{source}].")(
                run
            )
        return run

    return decorate
