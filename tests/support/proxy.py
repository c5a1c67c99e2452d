"""A network link that a test can break."""

import socket
import threading
from contextlib import suppress
from typing import Self

from tests.support.servers import HOST, free_port


class Proxy:
    """Forwards `port` to the loopback port `target`, inside a `with` block."""

    def __init__(self, target: int) -> None:
        self.target, self.port = target, free_port()
        self._flowing = threading.Event()
        self._listener: socket.socket | None = None
        self._links: list[_Link] = []

    def cut(self) -> None:
        """Close every connection and refuse new ones. What `hang` held back is lost."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)  # wakes accept(), as close() would not
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        for link in self._links:
            link.sever()
        self._flowing.set()  # held links wake to find themselves severed
        while self._links:
            self._links.pop().join()

    def hang(self) -> None:
        """Pass nothing on, not even a close. New connections are accepted and hear nothing."""
        self._flowing.clear()
        self._listen()

    def restore(self) -> None:
        """Forward again, starting with what `hang` held back."""
        self._flowing.set()
        self._listen()

    def __enter__(self) -> Self:
        self.restore()
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()

    def _listen(self) -> None:
        if not self._listener:
            self._listener = socket.create_server((HOST, self.port))
            self._acceptor = threading.Thread(
                target=self._accept, args=[self._listener], daemon=True
            )
            self._acceptor.start()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                link = _Link(listener.accept()[0], self.target, self._flowing)
                self._links.append(link)
                link.start()


class _Link(threading.Thread):
    """One client's connection, and the one made for it to the server."""

    def __init__(self, client: socket.socket, target: int, flowing: threading.Event) -> None:
        super().__init__(daemon=True)
        self._client, self._server = client, socket.socket()
        self._server_port, self._flowing, self._severed = target, flowing, False
        for end in (self._client, self._server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self) -> None:
        with self._client, self._server:
            if self._passes() and self._server.connect_ex((HOST, self._server_port)) == 0:
                replies = threading.Thread(
                    target=self._forward, args=(self._server, self._client), daemon=True
                )
                replies.start()
                self._forward(self._client, self._server)
                replies.join()

    def sever(self) -> None:
        self._severed = True
        for end in (self._client, self._server):
            with suppress(OSError):  # closed already, or never connected
                end.shutdown(socket.SHUT_RDWR)

    def _passes(self) -> bool:
        """Wait out a hang, then say whether the link is still there."""
        self._flowing.wait()
        return not self._severed

    def _forward(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self._passes():
                sink.sendall(data)
            if self._passes():
                sink.shutdown(socket.SHUT_WR)  # the other direction may have more to say
                return
        self._flowing.wait()
        self.sever()
