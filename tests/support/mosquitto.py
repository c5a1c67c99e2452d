"""A real MQTT broker, and a client that stands for the rest of the plant."""

import json
import subprocess
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import trustme
from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from benchmarks.harness.broker import Broker
from tests.support.servers import HOST, program
from tests.support.waiting import wait_for

PROTOCOLS = {"3.1.1": mqtt.MQTTv311, "5": mqtt.MQTTv5}
BATCH = 500  # publishes sent before their acknowledgements are awaited


class Mosquitto(Broker):
    """Mosquitto on a free port, with an unbounded queue and a window of 1,000 messages.

    persistence: sessions and their backlogs survive `stop` and `restart`, but not `kill`.
    users: passwords by name; nobody else may connect.
    tls: the port speaks TLS only, as 127.0.0.1 or localhost, certified by `ca_file`.
    acl: the text of an ACL file.
    settings: further lines of mosquitto.conf, which win over ours.
    """

    def __init__(
        self,
        folder: Path,
        *,
        persistence: bool = False,
        users: dict[str, str] | None = None,
        tls: bool = False,
        acl: str | None = None,
        settings: dict[str, object] | None = None,
    ) -> None:
        program("mosquitto")  # skips the test when it is missing
        folder.mkdir(parents=True, exist_ok=True)
        self.ca_file = folder / "ca.pem" if tls else None
        self._peers: list[Peer] = []
        lines: dict[str, object] = {"persistence": persistence}
        if users is not None:
            passwords = _private_file(
                folder / "passwords", "".join(f"{name}:{word}\n" for name, word in users.items())
            )
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
            lines |= {"allow_anonymous": False, "password_file": passwords.name}
        if tls:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(self.ca_file)
            identity = authority.issue_cert(HOST, "localhost").private_key_and_cert_chain_pem
            pem = _private_file(folder / "server.pem", identity.bytes().decode())
            lines |= {"certfile": pem.name, "keyfile": pem.name}
        if acl is not None:
            lines["acl_file"] = _private_file(folder / "acl", acl).name
        super().__init__(folder, lines | (settings or {}))

    def peer(self, **options: Any) -> "Peer":
        """A connected `Peer` that trusts this broker, and is closed when the `with` block ends."""
        self._peers.append(Peer(self.port, ca_file=self.ca_file, **options))
        return self._peers[-1]

    def __exit__(self, *_: object) -> None:
        while self._peers:
            self._peers.pop().close()
        self.stop()


def _private_file(path: Path, text: str) -> Path:
    path.touch(mode=0o600)  # Mosquitto objects to secrets that others can read
    path.write_text(text)
    return path


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    qos: int
    retain: bool
    headers: dict[str, str]  # MQTT 5 user properties

    def json(self) -> Any:
        return json.loads(self.payload)


class Peer:
    """A connected client whose calls return once the broker has answered.

    A `persistent` one keeps its session, reconnects by itself and sends again what the broker had
    not acknowledged. Any other stays disconnected once its link breaks. Whatever the broker
    refuses raises ConnectionRefusedError.
    """

    def __init__(
        self,
        port: int,
        *,
        version: str = "3.1.1",
        persistent: bool = False,
        client_id: str | None = None,
        login: tuple[str, str] | None = None,
        ca_file: Path | None = None,
    ) -> None:
        self.messages: list[Message] = []
        self._persistent = persistent
        self._answers: dict[int | str, ReasonCode] = {}
        self._client = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2,
            client_id or f"peer-{uuid.uuid4().hex[:12]}",
            clean_session=None if version == "5" else not persistent,
            protocol=PROTOCOLS[version],
            reconnect_on_failure=persistent,
        )
        client.on_connect = lambda _c, _u, _flags, code, _p: self._answered("connect", code)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._answered(mid, codes[0])
        client.on_publish = lambda _c, _u, mid, code, _p: self._answered(mid, code)
        client.on_message = lambda _c, _u, message: self._received(message)
        client.max_inflight_messages = BATCH
        client.reconnect_delay_set(0.05, 0.2)
        if login:
            client.username_pw_set(*login)
        if ca_file:
            client.tls_set(str(ca_file))
        session = {}
        if version == "5" and persistent:
            session = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}
            session["properties"].SessionExpiryInterval = 3600
        client.connect(HOST, port, **session)
        client.loop_start()
        try:
            self._await_answer("connect", "the connection")
        except BaseException:
            self.close()
            raise

    @property
    def connected(self) -> bool:
        return self._client.is_connected()

    def publish(self, topic: str, payload: Any, qos: int = 1, retain: bool = False) -> None:
        """Bytes and text are sent as they are, and anything else as JSON."""
        self.publish_many([(topic, payload)], qos, retain)

    def publish_many(
        self, messages: Iterable[tuple[str, Any]], qos: int = 1, retain: bool = False
    ) -> None:
        """Publish (topic, payload) pairs in order, without a round trip for each."""
        remaining = iter(messages)
        while batch := list(islice(remaining, BATCH)):
            self._await_link()
            sent = [
                (self._client.publish(topic, _encoded(payload), qos, retain).mid, topic)
                for topic, payload in batch
            ]
            for mid, topic in sent:
                self._await_answer(mid, f"a message to {topic}")

    def subscribe(self, topic_filter: str, qos: int = 1) -> Self:
        self._await_link()
        _, mid = self._client.subscribe(topic_filter, qos)
        self._await_answer(mid, f"the subscription to {topic_filter}")
        return self

    def wait(self, count: int, timeout: float = 20) -> list[Message]:
        """All the messages so far, once there are at least `count`."""
        try:
            wait_for(lambda: len(self.messages) >= count, timeout)
        except AssertionError:
            raise AssertionError(
                f"{len(self.messages)} of {count} messages came in {timeout:g} s; "
                f"the last were {self.messages[-3:]}"
            ) from None
        return list(self.messages)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_link(self) -> None:
        if not (self.connected or self._persistent):
            raise ConnectionError("the peer lost its link; only a persistent one reconnects")
        wait_for(lambda: self.connected, what="the peer to reconnect")

    def _await_answer(self, key: int | str, request: str) -> None:
        wait_for(lambda: key in self._answers, what=f"the broker to acknowledge {request}")
        if (code := self._answers.pop(key)).is_failure:
            raise ConnectionRefusedError(f"the broker refused {request}: {code}")

    def _answered(self, key: int | str, code: ReasonCode) -> None:
        self._answers[key] = code

    def _received(self, message: mqtt.MQTTMessage) -> None:
        headers = dict(getattr(message.properties, "UserProperty", ()))
        self.messages.append(
            Message(message.topic, bytes(message.payload), message.qos, message.retain, headers)
        )


def _encoded(payload: Any) -> bytes | str:
    return payload if isinstance(payload, bytes | str) else json.dumps(payload)
