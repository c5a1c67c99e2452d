"""Servers that stand in for controllers. The tests start theirs with this too.

`python -m benchmarks.harness.controllers modbus|s7 PORT` serves one in a process of its own.
"""

import asyncio
import struct
import sys
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness.servers import HOST, ROOT, HarnessError, Server, find_program, free_port

NODE_OPCUA = ROOT / ".servers/node-opcua"


class NodeOpcUa(Server):
    """node-opcua. Its tags are in the namespace urn:press, which is ns=2."""

    start_timeout = 120.0

    def __init__(self, folder: Path) -> None:
        if not (NODE_OPCUA / "installed").exists():
            raise HarnessError("node-opcua is not installed: run scripts/install-servers")
        self.opc_port, control = free_port(), free_port()
        script = Path(__file__).with_name("opcua_server.js")
        command = [find_program("node"), str(script), str(self.opc_port), str(control)]
        env = {"NODE_PATH": str(NODE_OPCUA / "node_modules"), "HOME": str(folder)}
        super().__init__(folder, control, command, env)
        self._http = httpx.Client(trust_env=False, timeout=120, verify=False)

    def do(self, command: str, *arguments: object) -> Any:
        """See `commands` in opcua_server.js."""
        url, closing = f"http://{HOST}:{self.port}/{command}", {"Connection": "close"}
        answer = self._http.post(url, json=arguments, headers=closing)
        if answer.is_error:
            raise HarnessError(answer.text)
        return answer.json()


def in_a_process(protocol: str, folder: Path) -> Server:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.harness.controllers", protocol, str(port)]
    return Server(folder, port, command, {"PYTHONPATH": str(ROOT)})


async def _serve(protocol: str, port: int) -> None:
    if protocol == "modbus":
        from pymodbus.server import ModbusTcpServer
        from pymodbus.simulator import DataType, SimData, SimDevice

        device = SimDevice(1, [SimData(0, values=[71.2] * 250, datatype=DataType.FLOAT32)])
        await ModbusTcpServer(device, address=(HOST, port)).serve_forever()
    else:
        import snap7

        server = snap7.Server(log=False)
        server.register_area(snap7.SrvArea.DB, 1, bytearray(struct.pack(">f", 71.2) * 250))
        server.start_to(HOST, port)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], int(sys.argv[2])))
