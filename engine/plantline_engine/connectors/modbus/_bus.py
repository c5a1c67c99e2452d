"""One Modbus line, on pymodbus: a request at a time, with each answer checked against it."""

import asyncio
import errno
import logging
import struct
import termios
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pymodbus import FramerType
from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient
from pymodbus.exceptions import ModbusException

from plantline_engine.connectors.modbus.tags import BIT_TABLES, ModbusTag
from plantline_engine.connectors.plc.blocks import BlockReader, Span, Unreadable
from plantline_engine.connectors.plc.connection import Loss, cause_of
from plantline_engine.model.units import format_duration
from plantline_engine.sdk import Broke, Down, Json, Refused, Unanswered

if TYPE_CHECKING:
    from plantline_engine.connectors.modbus.connection import Modbus

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # we report each failure ourselves

_READS = {
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
    "input": "read_input_registers",
    "holding": "read_holding_registers",
}
_LONGEST_REST = 10
"""In timeouts: a silent unit takes about a tenth of the line's time."""


class _Exception(NamedTuple):
    meaning: str
    quality: str
    of_a_write: type[Down | Refused]


_EXCEPTIONS = {
    1: _Exception("illegal function", "BadIllegalFunction", Refused),
    2: _Exception("illegal data address", "BadIllegalAddress", Refused),
    3: _Exception("illegal data value", "BadIllegalValue", Refused),
    4: _Exception("the device failed while doing it", "BadDeviceFailure", Broke),
    5: _Exception("accepted, but not done yet", "BadDeviceBusy", Unanswered),
    6: _Exception("the device is busy", "BadDeviceBusy", Down),
    10: _Exception("the gateway has no path to it", "BadNoAnswer", Down),
    11: _Exception("the gateway got no answer", "BadNoAnswer", Unanswered),
}
_OTHER = _Exception("refused", "BadRefused", Refused)
_GATEWAY = (10, 11)


class Bus(BlockReader):
    def __init__(self, settings: "Modbus") -> None:
        super().__init__(settings.max_gap)
        self._settings, self._loss = settings, Loss()
        self.until_lost = self._loss.wait
        self._turn = asyncio.Lock()
        self._silent: dict[int, tuple[int, float]] = {}
        """For each unit that did not answer: how many times, and when to ask it again."""
        self._asking, self._free_at = False, 0.0
        self._confirm_wanted: Callable[[], None] | None = None
        # RTU frames are told apart by a silence of 3.5 characters.
        silence = max(3.5 * 11 / settings.baud, 0.00175) if settings.serial else 0
        self._pause = max(settings.pause, silence)

    async def __aenter__(self) -> Self:
        await self._connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loss.note("the connection was closed")
        self._client.close()

    async def _connect(self) -> None:
        to = self._settings
        options: dict[str, Any] = {"timeout": to.timeout, "retries": 0, "reconnect_delay": 0}
        options["trace_pdu"] = self._on_frame
        self._client: Any
        if to.serial:
            line: dict[str, Any] = {"baudrate": to.baud, "parity": to.parity[0].upper()}
            client: Any = AsyncModbusSerialClient(
                to.serial, stopbits=to.stop_bits, **line, **options
            )
        else:
            framer = FramerType.RTU if to.framing == "rtu" else FramerType.SOCKET
            client = AsyncModbusTcpClient(str(to.host), port=to.port, framer=framer, **options)
        try:
            async with asyncio.timeout(to.timeout):  # `connect` would hide the cause
                client.ctx.transport, _ = await client.ctx.call_create()
        except (OSError, termios.error) as error:
            locked = to.serial and error.args[:1] == (errno.EAGAIN,)
            cause = "a running connection or another program has it" if locked else cause_of(error)
            raise Down(f"cannot open {to.address}: {cause}") from None
        client.ctx.trace_connect = self._on_link
        self._client = client

    def _on_link(self, up: bool) -> None:
        if not up:
            self._loss.note(f"{self._settings.address} closed the connection")
            if self._asking and not (answer := self._client.ctx.response_future).done():
                answer.set_exception(ModbusException("closed"))

    def _on_frame(self, sending: bool, frame: Any) -> Any:
        """The last moment to hold a write back: pymodbus may itself wait before it sends."""
        if sending and self._confirm_wanted:
            self._confirm_wanted()
        return frame

    async def _ask(
        self,
        unit: int,
        request: Callable[..., Awaitable[Any]],
        answers: Callable[[Any], bool],
        confirm_wanted: Callable[[], None] | None = None,
    ) -> Any:
        """The reply, which may be an exception. `request` is given the client and the unit."""
        async with self._turn:
            if self._pause:
                await asyncio.sleep(self._free_at - monotonic())
            self._loss.check()
            if unit in self._silent and (rest := self._silent[unit][1] - monotonic()) > 0:
                raise Down(f"{self._name(unit)} does not answer", retry_after=rest)
            try:
                self._asking, self._confirm_wanted = True, confirm_wanted
                reply = await request(self._client, device_id=unit)
            except ModbusException:
                self._loss.check(Broke)
                reply = None
            finally:
                self._asking, self._free_at = False, monotonic() + self._pause
            if reply is None or not self._belongs(reply, answers):
                self._rest(unit)
                await self._reset()
                waited = format_duration(self._settings.timeout)
                what = "sent a wrong answer" if reply else f"did not answer within {waited}"
                raise Unanswered(f"{self._name(unit)} {what}")
            if reply.isError() and reply.exception_code in _GATEWAY:
                self._rest(unit)
            else:
                self._silent.pop(unit, None)
            return reply

    def _belongs(self, reply: Any, answers: Callable[[Any], bool]) -> bool:
        """pymodbus has checked the unit and the function, but lets a transaction id of 0 pass."""
        asked = self._client.ctx.request_transaction_id
        return reply.transaction_id == asked and (reply.isError() or answers(reply))

    def _rest(self, unit: int) -> None:
        """RTU has no transaction ids, so this is also what lets a late answer pass unheard."""
        times = self._silent.get(unit, (0, 0))[0] + 1
        self._silent[unit] = times, monotonic() + min(times, _LONGEST_REST) * self._settings.timeout

    async def _reset(self) -> None:
        """A new socket carries no late answer. If there is none to be had, the link is lost."""
        if not self._settings.serial and not self._loss.why:
            self._client.ctx.trace_connect = lambda _: None
            self._client.close()
            try:
                await self._connect()
            except BaseException as error:
                self._loss.note(str(error) or "the connection was reset")
                if not isinstance(error, Down):
                    raise
            if self._loss.why:
                self._client.close()

    def _name(self, unit: int) -> str:
        return f"unit {unit} at {self._settings.address}"

    def _unit(self, tag: ModbusTag) -> int:
        return self._settings.unit if tag.unit_id is None else tag.unit_id

    # Reading

    def span(self, tag: ModbusTag) -> Span:
        table, address, _ = tag.location
        return Span((self._unit(tag), table), address, address + tag.size)

    def longest(self, space: tuple[int, str]) -> int:
        return self._settings.max_bits if space[1] in BIT_TABLES else self._settings.max_registers

    def decoder(self, tag: ModbusTag) -> Callable[[bytes], Json]:
        return tag.decoder(self._settings.order)

    async def fetch(self, span: Span) -> bytes:
        (unit, table), count = span.space, span.end - span.start
        bits = table in BIT_TABLES

        def whole(reply: Any) -> bool:  # bits come in whole bytes
            return count <= len(reply.bits) < count + 8 if bits else len(reply.registers) == count

        try:
            reply = await self._ask(unit, _call(_READS[table], span.start, count=count), whole)
        except Down:
            self._loss.check()
            raise Unreadable("BadNoAnswer") from None
        if reply.isError():
            quality = _EXCEPTIONS.get(reply.exception_code, _OTHER).quality
            raise Unreadable(quality, by_address=reply.exception_code in (2, 3))
        return bytes(reply.bits[:count]) if bits else struct.pack(f">{count}H", *reply.registers)

    async def words_at(self, tag: ModbusTag) -> bytes:
        """The tag's registers; with no data type given, the next one too if the device has it."""
        span = self.span(tag)
        wider = [] if tag.datatype or span.end > 0xFFFF else [span._replace(end=span.end + 1)]
        for one in (*wider, span):
            try:
                return await self.fetch(one)
            except Unreadable:
                pass
        return b""

    async def probe(self) -> None:
        """Any answer shows that the unit is there, even that it has no such register."""
        unit = self._settings.unit
        reply = await self._ask(unit, _call(_READS["holding"], 0), lambda _: True)
        if unit in self._silent:
            raise Down(f"{self._name(unit)}: {_EXCEPTIONS[reply.exception_code].meaning}")

    # Writing

    async def write(self, tag: ModbusTag, value: Json, confirm_wanted: Callable[[], None]) -> None:
        (table, address, bit), unit = tag.location, self._unit(tag)
        data = tag.encode(value, self._settings.order)
        single = tag.size == 1 and not self._settings.multiple_writes
        values = [*map(bool, data)] if table == "coil" else [*struct.unpack(f">{tag.size}H", data)]
        if bit is not None:
            # Reading the register and writing it back would undo what the PLC did in between.
            mask = int.from_bytes(tag.encode(True, self._settings.order))
            request = _call(
                "mask_write_register", address=address, and_mask=mask ^ 0xFFFF, or_mask=values[0]
            )
        else:
            name = "write_coil" if table == "coil" else "write_register"
            request = (
                _call(name, address, values[0]) if single else _call(name + "s", address, values)
            )
        reply = await self._ask(
            unit, request, lambda reply: reply.address == address, confirm_wanted
        )
        if reply.isError():
            meaning, _, failure = _EXCEPTIONS.get(code := reply.exception_code, _OTHER)
            raise failure(f"{self._name(unit)}, {tag.location}: {meaning} (exception {code})")


def _call(method: str, *given: Any, **named: Any) -> Callable[..., Awaitable[Any]]:
    """A request that has yet to be given its client, which a reset replaces."""
    return lambda client, device_id: getattr(client, method)(*given, device_id=device_id, **named)
