"""The connection to a broker."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Annotated

from pydantic import model_validator

from plantline_engine.sdk import Connection, Duration, Host, HostName, Port, Secret, between
from plantline_engine.sdk.login import login_is_whole
from plantline_engine.sdk.tls import Tls

if TYPE_CHECKING:
    from plantline_engine.connectors.amqp._client import Client

NEEDS = "proton", "amqp"
TESTED_AGAINST = "a real server (RabbitMQ 4)"


def check_address(address: str) -> str:
    if not 0 < len(address) <= 1000 or not address.isprintable():
        raise ValueError("an address is 1 to 1,000 printable characters, like /queues/orders")
    return address


class Amqp(Connection):
    """An AMQP 1.0 broker.

    Each trigger has a connection of its own, and the other nodes share another.
    """

    type = "amqp"
    needs = NEEDS
    tested_against = TESTED_AGAINST
    example = """
        host: broker.example.com
        tls: true
        username: plantline
        password: ${secret:broker}
        functions:
          orders: {type: amqp.trigger, address: /queues/orders, prefetch: 10}
    """

    host: HostName
    """The broker's name or address."""
    port: Port | None = None
    """5672, or 5671 with TLS, unless set."""
    username: str | None = None
    """The login. With none, our TLS certificate is the login, or else we are anonymous."""
    password: Secret | None = None
    """Its password."""
    tls: Tls = None
    """`true`, or the certificate files to use."""
    virtual_host: str | None = None
    """The host to ask the broker for. RabbitMQ wants `vhost:NAME`."""
    keepalive: Annotated[Duration, between("1s", "1h")] = 15
    """A link that is silent for twice this long counts as lost."""

    _login_is_whole = model_validator(mode="after")(login_is_whole)

    @property
    def endpoint(self) -> tuple[str, int]:
        return self.host, self.port or (5671 if self.tls else 5672)

    @property
    def address(self) -> str:
        return "{}:{}".format(*self.endpoint)

    def open(self, host: Host) -> AbstractAsyncContextManager["Client"]:
        from plantline_engine.connectors.amqp._client import open_client

        return open_client(self, host)

    async def watch(self, client: "Client") -> None:
        await client.wire.until(lambda: False)
