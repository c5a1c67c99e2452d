"""pymodbus's, snap7's and asyncua's servers, each on a thread of the test's process."""

import asyncio
import os
import select
import threading
import tty
from contextlib import contextmanager, suppress

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from tests.support.servers import HOST, free_port


async def _cancel_the_rest():
    rest = asyncio.all_tasks() - {asyncio.current_task()}
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)


class OnAThread:
    """Calls may come from any thread, and block until they are done."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._start())
        return self

    def __exit__(self, *_):
        self.run(self._stop())
        self.run(_cancel_the_rest())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(100)

    def restart(self):
        self.run(self._stop())
        self.run(self._start())


class ModbusDevice(OnAThread):
    """Units 1 and 2, each with addresses 0 to 399 in all four tables. Other units are silent."""

    def __init__(self, *, serial=None, framer=FramerType.SOCKET):
        self.port, self._serial, self._framer = free_port(), serial, framer
        self.requests = []
        """(unit, function, address, count)"""
        self.writes = []
        """The first register of each write."""
        self.before_answer = None
        """Awaited with the request's address; it may give an exception code."""
        self.garble = None
        """Given each answer's bytes, it gives those to send."""
        self._preset = {}

    def set(self, table, address, values, unit=1):
        """Of `holding` or `input` registers. Reads get these from then on."""
        function = {"holding": 3, "input": 4}[table]
        self._preset |= {(unit, function, address + n): value for n, value in enumerate(values)}

    def _device(self, unit):
        async def act(function, first, address, count, registers, written):
            for (of_unit, read_by, at), value in list(self._preset.items()):
                if (of_unit, read_by) == (unit, function):
                    registers[at - first] = value
            return await self.before_answer(address) if self.before_answer else None

        def bits():
            return [SimData(0, values=[True, False] * 200, datatype=DataType.BITS)]

        def words():
            return [SimData(0, count=400, values=0, datatype=DataType.REGISTERS)]

        return SimDevice(unit, (bits(), bits(), words(), words()), action=act)

    def _note(self, sending, pdu):
        if not sending:
            self.requests.append((pdu.dev_id, pdu.function_code, pdu.address, pdu.count))
            if pdu.function_code in (6, 16):
                self.writes.append(pdu.registers[0])
        return pdu

    async def _start(self):
        devices = [self._device(1), self._device(2)]
        options = {
            "ignore_missing_devices": True,
            "trace_pdu": self._note,
            "trace_packet": lambda out, data: self.garble(data) if out and self.garble else data,
        }
        if self._serial:
            self._server = ModbusSerialServer(devices, port=self._serial, **options)
        else:
            address = HOST, self.port
            self._server = ModbusTcpServer(devices, address=address, framer=self._framer, **options)
        await self._server.serve_forever(background=True)

    async def _stop(self):
        await self._server.shutdown()


@contextmanager
def serial_cable():
    """The paths of two pseudo-terminals that are joined to each other."""
    (one, near), (other, far), (stopped, stop) = os.openpty(), os.openpty(), os.pipe()
    for end in (near, far):
        tty.setraw(end)

    def carry():
        while stopped not in (ready := select.select([one, other, stopped], [], [])[0]):
            for source in ready:
                with suppress(OSError):
                    os.write(other if source == one else one, os.read(source, 4096))

    (thread := threading.Thread(target=carry, daemon=True)).start()
    try:
        yield os.ttyname(near), os.ttyname(far)
    finally:
        os.write(stop, b".")
        thread.join()
        for descriptor in (one, near, other, far, stopped, stop):
            os.close(descriptor)


class S7Device:
    """snap7's server with DB1 and the flags, inputs and outputs.

    That server stores a bit as a whole byte, so bit writes are checked in `writes`, not in memory.
    """

    def __init__(self):
        self.port, self.writes, self.reads = free_port(), [], []
        self.memory = {
            "DB": bytearray(1000),
            **{area: bytearray(20) for area in ("MK", "PE", "PA")},
        }

    def __enter__(self):
        import snap7

        device = self

        class Recording(snap7.Server):
            def _parse_address_specification(self, given):
                self.asked = {"bits": given[3] == 1, "at": int.from_bytes(given[-3:])}
                return super()._parse_address_specification(given)

            def _read_from_memory_area(self, area, block, start, count):
                device.reads.append((area.name, start, count))
                return super()._read_from_memory_area(area, block, start, count)

            def _write_to_memory_area(self, area, block, start, data):
                if written := super()._write_to_memory_area(area, block, start, data):
                    device.writes.append(self.asked | {"data": bytes(data)})
                return written

        self._server = Recording(log=False)
        for area, data in self.memory.items():
            self._server.register_area(snap7.SrvArea[area], int(area == "DB"), data)
        self._server.start_to(HOST, self.port)
        return self

    def __exit__(self, *_):
        self._server.stop()

    def restart(self):
        self.__exit__()
        self.__enter__()


class AsyncuaServer(OnAThread):
    """Its tags are in ns=2."""

    def __init__(self):
        self.port = free_port()

    async def _start(self):
        from asyncua import Server, ua

        self.server = server = Server()
        await server.init()
        server.set_endpoint(f"opc.tcp://{HOST}:{self.port}")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        await server.register_namespace("urn:press")
        await server.start()

    async def _stop(self):
        await self.server.stop()

    def add(self, name, value, kind=None, datatype=None):
        async def adding():
            objects = self.server.nodes.objects
            node = await objects.add_variable(f"ns=2;s={name}", f"2:{name}", value, kind, datatype)
            await node.set_writable()
            return node

        return self.run(adding())
