"""kafka-python's network layer, made to read in large pieces, and to report a refused login as one."""

from contextlib import suppress
from ssl import SSLSocket
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

REFUSED_LOGINS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
READ_BYTES = 256 << 10


def network(**config: Any) -> Any:
    selector = NetworkSelector(**config)
    return KafkaNetClient(selector, _Manager(selector, **config))


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    _refusal: Exception | None = None

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        if not self.cluster.is_bootstrap(node_id):
            return super().get_connection(node_id, *arguments, **options)
        if self._refusal is not None:
            refusal, self._refusal = self._refusal, None
            raise refusal
        link = super().get_connection(node_id, *arguments, **options)
        link.close_future.add_errback(self._note)
        return link

    def _note(self, error: Exception) -> None:
        if isinstance(error, REFUSED_LOGINS):
            self._refusal = error

    async def _build_transport(self, *arguments: Any, **options: Any) -> Any:
        """A broker refuses and hangs up. When both arrive at once, the client would drop the refusal."""
        transport = await super()._build_transport(*arguments, **options)
        # TLS yields one small record to each read, and may hold more that no event would announce.
        receive, is_tls = transport._sock_recv, isinstance(transport._sock, SSLSocket)

        def data_before_the_end() -> tuple[bytes, Exception | None]:
            # The client reads 4 KB at a time, and after each read waits for any busy thread to give way.
            with suppress(OSError):
                if transport._sock is not None and not is_tls and (data := transport._sock.recv(READ_BYTES)):
                    return data, None
            data, end = receive()
            return data, None if data else end

        transport._sock_recv = data_before_the_end
        return transport
