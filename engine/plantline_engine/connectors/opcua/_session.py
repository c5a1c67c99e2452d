"""One OPC UA session, on asyncua's services.

The runtime reconnects; asyncua's own supervisor never runs. What makes a short cut harmless is
`Memory`: the next link takes up the same session, whose subscriptions the server has kept going.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast
from weakref import WeakKeyDictionary

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.ua_utils import data_type_to_variant_type
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.ua_binary import struct_from_binary
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from plantline_engine.connectors.opcua._security import OWN_CERTIFICATE, secure
from plantline_engine.connectors.opcua._structures import Structures
from plantline_engine.connectors.opcua._subscriptions import Subscription, Subscriptions
from plantline_engine.connectors.opcua._values import reading_of, status_name, variant_of
from plantline_engine.connectors.opcua.tags import Address, OpcUaTag
from plantline_engine.connectors.plc.connection import Loss, cause_of
from plantline_engine.connectors.plc.tags import Reading, Selection
from plantline_engine.sdk import Broke, Down, Host, Json, Refused, Unanswered

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua.connection import OpcUa

T = TypeVar("T")

log = logging.getLogger(__name__)
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # we report each failure ourselves

_MOST_AT_ONCE = 1000
_ABOUT_THE_SERVER = (
    ObjectIds.Server_NamespaceArray,
    ObjectIds.Server_ServerStatus_StartTime,
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
    ObjectIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
)
_SESSION_GONE = ("BadSession", "BadSecureChannel", "BadShutdown", "BadServerHalted", "BadTcp")
# Only these, and `_NOT_REACHED`, prove that a write changed nothing.
_TURNED_DOWN = (
    "BadAttributeIdInvalid",
    "BadIndexRangeInvalid",
    "BadIndexRangeNoData",
    "BadLocked",
    "BadNodeIdInvalid",
    "BadNodeIdUnknown",
    "BadNotWritable",
    "BadOutOfRange",
    "BadRequestTooLarge",
    "BadRequiresLock",
    "BadSecurityModeInsufficient",
    "BadServiceUnsupported",
    "BadTooManyOperations",
    "BadTypeMismatch",
    "BadUserAccessDenied",
    "BadWriteNotSupported",
)
_NOT_REACHED = ("BadNoCommunication", "BadNotConnected", "BadServerNotConnected")
_DISTRUSTED = ("BadSecurityChecksFailed", "BadCertificate")


@dataclass
class Memory:
    """What outlasts a link."""

    left: Client | None = None
    """The client whose session the server may still hold."""
    namespaces: list[str] = field(default_factory=list)
    subscriptions: dict[str, Subscription] = field(default_factory=dict)


class Session:
    def __init__(self, settings: "OpcUa", host: Host) -> None:
        self.settings, self._host, self.loss = settings, host, Loss()
        self.client = client = Client(settings.url, timeout=settings.timeout)
        client.name = client.description = "Plantline"
        client.application_uri = client.product_uri = "urn:plantline"
        client.session_timeout = round(settings.session_timeout * 1000)
        self.services: Any = client.uaclient.session
        self.subscriptions = Subscriptions(self, settings.memory.subscriptions)
        self.structures = Structures(self)
        self.namespaces: list[str] = []
        self.started = ""
        """When the server started. Its subscription ids mean something only until it restarts."""
        self._most = _MOST_AT_ONCE
        self._types: dict[Address, ua.VariantType] = {}
        self._plans: WeakKeyDictionary[Selection, list[Any]] = WeakKeyDictionary()

    # Opening and closing

    async def __aenter__(self) -> Self:
        try:
            await self._open()
        except BaseException as error:
            self.client.disconnect_socket()
            if isinstance(error, OSError | UaError):
                raise Down(f"cannot open {self.settings.url}: {self._why_not(error)}") from None
            raise
        return self

    async def _open(self) -> None:
        client, settings = self.client, self.settings
        password = self._host.secret(settings.password) if settings.password else None
        await secure(client, settings, self._host)
        await client.connect_socket()
        await client.send_hello()
        await client.open_secure_channel()
        if not await self._resume(password):
            await client.create_session()
            try:
                await client.activate_session(settings.username, password)
            except UaError:
                await self._close_session()
                raise
        settings.memory.left = client
        self._wire = cast(Any, client.uaclient.protocol)
        self._wire.on_connection_lost = lambda _: self.loss.note(f"{settings.url} closed the link")
        await self._learn_about_the_server()

    async def _resume(self, password: str | None) -> bool:
        client, memory = self.client, self.settings.memory
        if left := memory.left:
            client._server_nonce, client._policy_ids = left._server_nonce, left._policy_ids
            client.session_timeout = left.session_timeout
            if not client.security_policy.peer_certificate:
                client.security_policy.peer_certificate = left.security_policy.peer_certificate
            self.services.restore_authentication_token(left.uaclient.session.authentication_token)
            with suppress(UaStatusCodeError):
                await client.activate_session(self.settings.username, password)
                return True
            self.services.reset_authentication_token()
        memory.left = None
        memory.subscriptions.clear()
        return False

    async def _learn_about_the_server(self) -> None:
        answers = await self.attribute([ua.NodeId(ua.Int32(i)) for i in _ABOUT_THE_SERVER])
        uris, started, *limits = (answer.Value.Value for answer in answers)
        self.namespaces, self.started = uris or [], str(started or "")
        self._most = min([_MOST_AT_ONCE, *filter(None, limits)])
        memory = self.settings.memory
        for index, (was, now) in enumerate(zip(memory.namespaces, self.namespaces, strict=False)):
            if was != now:
                log.warning(
                    "connection '%s': ns=%d was %s and is now %s; write its tags with nsu=",
                    *(self.settings.name, index, was, now),
                )
        memory.namespaces = self.namespaces

    def _why_not(self, error: Exception) -> str:
        if not isinstance(error, UaStatusCodeError):
            return cause_of(error)
        name = status_name(error.code)
        if name.startswith(_DISTRUSTED):
            ours = self._host.folder / (self.settings.cert_file or OWN_CERTIFICATE)
            return f"{name}; have the server trust our certificate, {ours}"
        return (
            f"the login was refused ({name})"
            if name.startswith(("BadUser", "BadIdentity"))
            else name
        )

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """A link that failed leaves its session for the next. One that was stopped closes it."""
        try:
            if not self.loss.why and not (kind and issubclass(kind, Exception)):
                self.settings.memory.left = None
                await self._close_session()
        finally:
            self.loss.note("the connection was closed")
            self.client.disconnect_socket()

    async def _close_session(self) -> None:
        request = ua.CloseSessionRequest()
        request.DeleteSubscriptions = False  # a restarted engine takes them up again
        with suppress(OSError, UaError):
            await self.services._send_request(request, timeout=1)
            await self.client.close_secure_channel()

    async def until_lost(self) -> None:
        works = self.loss.wait(), self._probe(), self._renew(), self.subscriptions.publish()
        try:
            async with asyncio.TaskGroup() as group:
                for work in works:
                    group.create_task(work)
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            self.loss.note(f"{self.settings.url}: {first}")
            raise Down(str(self.loss.why)) from first

    async def _probe(self) -> None:
        state = ua.NodeId(ua.Int32(ObjectIds.Server_ServerStatus_State))
        while True:
            await asyncio.sleep(min(self.settings.timeout, self.client.session_timeout / 3000))
            with suppress(Refused):
                await self.attribute([state])
                await self.subscriptions.drop_abandoned()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.client.secure_channel_timeout / 1000 * 0.75)
            with self.asking():
                await self.client.open_secure_channel(renew=True)
            self.client.uaclient.revolve_security_token()

    # Asking

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around a request. `Refused` if the server turns it down and the session goes on."""
        url = self.settings.url
        self.loss.check()
        try:
            yield
        except TimeoutError:
            self.loss.note(f"{url} stopped answering")
            self.loss.check(Unanswered)
        except UaStatusCodeError as error:
            # An error that closes the socket fails every pending request, whichever one it meant.
            closed = not self._wire.transport or self._wire.transport.is_closing()
            if not (name := status_name(error.code)).startswith(_SESSION_GONE) and not closed:
                raise _Declined(name) from None
            self.loss.note(f"{url} ended the session ({name})")
            self.loss.check(Broke)
        except OSError:
            self.loss.note(f"{url} closed the link")
            self.loss.check(Broke)

    async def in_parts(
        self, items: Sequence[T], ask: Callable[[list[T]], Awaitable[list[Any]]]
    ) -> list[Any]:
        answers = []
        for start in range(0, len(items), self._most):
            with self.asking():
                answers += await ask(list(items[start : start + self._most]))
        return answers

    def node_id(self, address: Address) -> ua.NodeId:
        """A namespace that the server lacks gives an id that it does not know either."""
        namespace, identifier = address
        if isinstance(namespace, str):
            namespace = self.namespaces.index(namespace) if namespace in self.namespaces else 0xFFFF
        return ua.NodeId(identifier, namespace)  # type: ignore[arg-type]

    def wanted(self, node: ua.NodeId, attribute: int = AttributeIds.Value) -> ua.ReadValueId:
        return ua.ReadValueId(NodeId=node, AttributeId=ua.UInt32(attribute))

    async def attribute(self, nodes: list[ua.NodeId], which: int = AttributeIds.Value) -> list[Any]:
        return await self.in_parts([self.wanted(node, which) for node in nodes], self._read)

    async def _read(self, wanted: list[ua.ReadValueId]) -> list[Any]:
        both = ua.TimestampsToReturn.Both
        answers: list[Any] = await self.services.read(
            ua.ReadParameters(TimestampsToReturn=both, NodesToRead=wanted)
        )
        return answers

    async def read(self, selection: Selection) -> dict[str, Reading]:
        tags = selection.tags
        if selection not in self._plans:
            self._plans[selection] = [self.wanted(self.node_id(t.location)) for t in tags.values()]
        answers = await self.in_parts(self._plans[selection], self._read)
        await self.structures.decode(answers)
        named = zip(tags.items(), answers, strict=True)
        return {name: reading_of(tag, answer) for (name, tag), answer in named}

    async def write(self, tag: OpcUaTag, value: Json, confirm_wanted: Callable[[], None]) -> None:
        node = self.node_id(tag.location)
        if tag.location not in self._types:
            try:
                self._types[tag.location] = await self._type_of(node)
            except Unanswered as error:
                raise Down(str(error)) from None  # the write itself has not been sent
        # Many servers refuse a write that carries a status or a time.
        data = ua.DataValue(variant_of(tag, value, self._types[tag.location]), StatusCode=None)
        what = ua.WriteValue(NodeId=node, AttributeId=ua.UInt32(AttributeIds.Value), Value=data)
        request = ua.WriteRequest(Parameters=ua.WriteParameters(NodesToWrite=[what]))
        try:
            with self.asking():
                confirm_wanted()
                # `services.write` could first wait in asyncua's queue of requests.
                name = _outcome_of_write(await self._wire.send_request(request))
        except _Declined as declined:
            name = declined.status
        if not name.startswith("Good"):
            self._types.pop(tag.location, None)
            failure = (
                Refused if name in _TURNED_DOWN else Down if name in _NOT_REACHED else Unanswered
            )
            raise failure(f"{tag.place}: {name}")

    async def _type_of(self, node: ua.NodeId) -> ua.VariantType:
        (declared,) = await self.attribute([node], AttributeIds.DataType)
        if declared.StatusCode and declared.StatusCode.is_bad():
            raise ValueError(status_name(declared.StatusCode.value))
        with self.asking():
            kind = await data_type_to_variant_type(self.client.get_node(declared.Value.Value))
        if kind is ua.VariantType.Variant:  # it takes several types, so keep the one that it has
            kind = (await self.attribute([node]))[0].Value.VariantType
        return kind


def _outcome_of_write(answer: Any) -> str:
    try:
        response = struct_from_binary(ua.WriteResponse, answer)
        response.ResponseHeader.ServiceResult.check()
        (status,) = response.Results
    except ValueError:  # which would be taken for a fault of the value
        return "BadUnknownResponse"
    return status_name(status.value)


class _Declined(Refused):
    def __init__(self, status: str) -> None:
        super().__init__(f"the server refused the request: {status}")
        self.status = status
