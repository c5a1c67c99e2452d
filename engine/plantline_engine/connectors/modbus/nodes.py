"""The Modbus nodes."""

from collections.abc import Iterable
from typing import ClassVar, Self

from pydantic import model_validator

from plantline_engine.connectors.modbus.connection import Modbus
from plantline_engine.connectors.modbus.tags import ModbusTag
from plantline_engine.connectors.plc.nodes import TAGS, Poll, Read, TagNode, Write
from plantline_engine.sdk import fault

_MOST_WRITTEN = {"holding": 123, "coil": 1968}
_MANUAL_NUMBERS = {"holding": range(40001, 50000), "input": range(30001, 40000)}


class ModbusNode(ModbusTag, TagNode):
    connection_type = "modbus"
    tag_type = ModbusTag
    tested_against = Modbus.tested_against

    def doubts(self, tag: ModbusTag) -> Iterable[str]:
        table, address, _ = tag.location
        if tag.table and address in _MANUAL_NUMBERS.get(table, ()):
            yield (
                f"{address} goes on the wire as it is; write modicon:{address} if it is a "
                f"manual's number, or {table}:{address} with no table if it is meant"
            )


class ModbusRead(ModbusNode, Read):
    """Reads registers, coils or inputs, in as few requests as the device allows.

    A reading is `{value, quality}`. With `address` the result is one reading; with `tags` or
    `group` it is readings by name. The node fails only if nothing at all can be read.
    """

    type = "modbus.read"
    sample: ClassVar = {"supply": {"value": 6.5, "quality": "Good", "unit": "°C"}}
    example = """
        node:
          type: modbus.read
          connection: chiller
          tags:
            supply: {address: "holding:0", datatype: int16, scale: 0.1, unit: °C}
        input: null
        result: {supply: {value: 6.5, quality: Good, unit: °C}}
    """

    tags: dict[str, ModbusTag] = TAGS
    """Names, each with an address or with a tag's settings. The node's own are the defaults."""


class ModbusTrigger(ModbusNode, Poll):
    """Polls a device, and fires with what `modbus.read` would give.

    Polls that a slow line makes it miss are counted as skips.
    """

    type = "modbus.trigger"
    example = """
        node: {type: modbus.trigger, connection: chiller, interval: 1s, tags: {running: "coil:0"}}
        input: {running: {value: true, quality: Good}}
        result: {running: {value: true, quality: Good}}
    """

    tags: dict[str, ModbusTag] = TAGS
    """Names, each with an address or with a tag's settings. The node's own are the defaults."""


class ModbusWrite(ModbusNode, Write):
    """Writes to coils or holding registers in one request, and passes its input on."""

    type = "modbus.write"
    example = """
        node:
          type: modbus.write
          connection: chiller
          address: "holding:10"
          datatype: int16
          scale: 0.1
          minimum: 4
          maximum: 12
          value: "{{ $input.setpoint }}"
        input: {setpoint: 6.5}
        result: {setpoint: 6.5}
    """

    @model_validator(mode="after")
    def _table_takes_writes(self) -> Self:
        table = self.location.table
        if table not in _MOST_WRITTEN:
            raise fault(f"the {table} table cannot be written; holding and coil can", "address")
        if self.size > _MOST_WRITTEN[table]:
            raise fault(f"one write covers at most {_MOST_WRITTEN[table]} addresses", "count")
        return self
