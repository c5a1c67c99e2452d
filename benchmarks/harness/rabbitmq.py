"""RabbitMQ, and a client that stands for the rest of the plant."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import proton
from proton.reactor import LinkOption
from proton.utils import BlockingConnection

from benchmarks.harness.servers import HOST, HarnessError, Server, find_program, free_port

USER, PASSWORD = "plantline", "rabbit-password"


class RabbitMq(Server):
    """`settings` are further lines of rabbitmq.conf."""

    start_timeout = 150.0
    stop_timeout = 60.0

    def __init__(self, folder: Path, settings: str = "") -> None:
        program, port, names_port = find_program("rabbitmq-server"), free_port(), free_port()
        environment = {
            "PATH": os.pathsep.join([str(Path(program).parent), *os.get_exec_path()]),
            "HOME": str(folder),
            "RUNNING_UNDER_SYSTEMD": "true",  # its script then becomes the server, not its parent
            "RABBITMQ_NODENAME": "plantline@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none "
            "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_EPMD_PORT": str(names_port),
            "ERL_EPMD_ADDRESS": HOST,
        }
        super().__init__(folder, port, [program], environment)
        # Erlang's name server would otherwise be started as a daemon, and stay.
        self._names = Server(folder, names_port, [find_program("epmd")], environment)
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{port}\ndefault_user = {USER}\ndefault_pass = {PASSWORD}\n"
            + settings
        )

    def __enter__(self) -> Self:
        self._names.start()
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._names.kill()

    @contextmanager
    def connect(self) -> Iterator[Any]:
        connection = BlockingConnection(
            f"{HOST}:{self.port}",
            timeout=60,
            user=USER,
            password=PASSWORD,
            allowed_mechs="PLAIN",
            allow_insecure_mechs=True,
        )
        try:
            yield connection
        finally:
            connection.close()

    def queue(self, address: str = "", **arguments: object) -> str:
        """Make a durable queue, and give its address. `max_length=1` is `x-max-length`."""
        address = address or f"/queues/q{uuid.uuid4().hex[:12]}"
        named = {proton.symbol(f"x-{k.replace('_', '-')}"): v for k, v in arguments.items()}
        self._manage("PUT", address, {"durable": True, "arguments": named})
        return address

    def delete(self, address: str) -> None:
        self._manage("DELETE", address)

    def describe(self, address: str) -> Any:
        return self._manage("GET", address)

    def waiting(self, address: str) -> int:
        """How many messages are ready, which leaves out those that a consumer holds unsettled."""
        return int(self.describe(address)["message_count"])

    def _manage(self, verb: str, path: str, body: Any = None) -> Any:
        """RabbitMQ's management over AMQP: HTTP's verbs, on a pair of links with one name."""
        with self.connect() as connection:
            sender = connection.create_sender("/management", name="pair", options=_Paired())
            receiver = connection.create_receiver("/management", 1, name="pair", options=_Paired())
            request = proton.Message(body, id="1", address=path, subject=verb, reply_to="$me")
            # Proton writes no section for a body of None, and RabbitMQ wants one that is null.
            sender.link.delivery("1")
            sender.link.stream(bytes(request.encode()) + (b"" if body else b"\0\x53\x77\x40"))
            sender.link.current.settle()
            reply = receiver.receive()
        if not reply.subject.startswith("2"):
            raise HarnessError(
                f"RabbitMQ answered {verb} {path} with {reply.subject}: {reply.body}"
            )
        return reply.body

    def send(self, address: str, messages: Iterable[proton.Message | bytes]) -> None:
        """Returns once the broker has them. Bytes are a message that is encoded already."""
        with self.connect() as connection:
            link = connection.create_sender(address).link
            deliveries = []
            for message in messages:
                deliveries.append(link.delivery(link.delivery_tag()))
                link.stream(message if isinstance(message, bytes) else message.encode())
                link.advance()
            for delivery in deliveries:
                if not delivery.settled:
                    connection.wait(lambda delivery=delivery: delivery.settled)
                if delivery.remote_state != proton.Delivery.ACCEPTED:
                    raise HarnessError(f"RabbitMQ did not accept a message for {address}")

    def take(self, address: str) -> list[proton.Message]:
        """Remove and give the messages that are ready."""
        messages = []
        if count := self.waiting(address):
            with self.connect() as connection, suppress(proton.Timeout):
                receiver = connection.create_receiver(address, credit=count)
                for _ in range(count):
                    messages.append(receiver.receive(timeout=10))
                    receiver.accept()
        return messages


def data_message(data: bytes, **fields: Any) -> proton.Message:
    return proton.Message(data, inferred=True, durable=True, **fields)


class _Paired(LinkOption):
    def apply(self, link: Any) -> None:
        link.properties = {proton.symbol("paired"): True}
        link.source.address = link.target.address = "/management"
        link.snd_settle_mode = proton.Link.SND_SETTLED
